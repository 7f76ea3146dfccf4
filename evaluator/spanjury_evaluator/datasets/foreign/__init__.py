"""Datasets of other tools, put into the fields of a case."""
