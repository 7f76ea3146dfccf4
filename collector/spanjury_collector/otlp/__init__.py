"""Decoding and checking OTLP requests."""
