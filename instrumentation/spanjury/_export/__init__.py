"""The way from a finished span to the collector."""
