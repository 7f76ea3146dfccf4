"""Metrics, scopes, the pass rule and the cause of a failure."""
