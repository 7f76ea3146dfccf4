"""Readers of the formats that cases are kept in."""
