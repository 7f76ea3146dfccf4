"""pydantic-ai, which traces itself when asked to."""

from importlib import import_module


def trace() -> None:
    agent = import_module("pydantic_ai").Agent
    if not getattr(agent, "_instrument_default", False):
        agent.instrument_all()
