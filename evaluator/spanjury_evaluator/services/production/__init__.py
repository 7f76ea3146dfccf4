"""Sampling, feedback and alerts on production sessions."""
