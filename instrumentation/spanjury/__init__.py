"""Trace the modules of an AI agent with OpenTelemetry."""

from functools import cache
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
        found = globals().setdefault(name, getattr(home, name))
        if name != "Route":
            _join_replay()
        return found

    @cache
    def _join_replay() -> None:
        """A process that a replayed agent started needs no `init` to be traced and mocked."""
        if ticket := import_module("spanjury._replay.address").inherited_ticket():
            import_module("spanjury._replay.launching").join_inherited(ticket)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
