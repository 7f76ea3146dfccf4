"""Runs: the record, its storage and its summary."""
