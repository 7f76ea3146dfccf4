"""Processes, HTTP clients and the user's own code."""
