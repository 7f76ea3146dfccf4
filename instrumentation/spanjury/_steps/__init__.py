"""Spans for the steps of an agent."""
