"""Trace the modules of an AI agent with OpenTelemetry."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanjury._context import session
    from spanjury._setup import flush, init
    from spanjury._steps.api import (
        feedback,
        generation,
        load,
        memory,
        perception,
        planning,
        record,
        retrieval,
        tool,
        turn,
    )
    from spanjury.attributes import Route

__all__ = [
    "Route",
    "feedback",
    "flush",
    "generation",
    "init",
    "load",
    "memory",
    "perception",
    "planning",
    "record",
    "retrieval",
    "session",
    "tool",
    "turn",
]

if not TYPE_CHECKING:
    _HOMES = {"Route": "attributes", "session": "_context", "init": "_setup", "flush": "_setup"}

    # Loaded on first use, so that readers of `spanjury.attributes` do not import OpenTelemetry.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'spanjury' has no attribute {name!r}")
        home = import_module(f"spanjury.{_HOMES.get(name, '_steps.api')}")
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
