"""Detectors: each looks for one sort of fault, and returns findings."""
