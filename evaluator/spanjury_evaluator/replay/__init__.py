"""Replaying cases against an agent."""
