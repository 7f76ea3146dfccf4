"""Comparisons, gates and reports over stored runs."""
