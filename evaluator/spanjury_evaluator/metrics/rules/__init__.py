"""The metrics that code decides."""
