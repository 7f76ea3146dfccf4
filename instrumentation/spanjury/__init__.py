"""Trace the modules of an AI agent with OpenTelemetry."""
