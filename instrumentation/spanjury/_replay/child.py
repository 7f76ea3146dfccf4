"""A process that a replayed agent started: its spans and its tools' calls go to the host."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

from opentelemetry import baggage
from opentelemetry.context import attach

from spanjury import mocks
from spanjury._context import context_from, using
from spanjury._export.pipeline import pipeline
from spanjury._frameworks import intercept_frameworks
from spanjury._replay import models
from spanjury._replay.address import Ticket
from spanjury._replay.reporter import Reporter
from spanjury._replay.wire import Channel, Frame, encode
from spanjury._setup import tracing_everything
from spanjury._steps.functions import replace_on_import
from spanjury.masking.masks import use_key
from spanjury.mock_wire import CASE
from spanjury.mocks import Halted, MockedError, NoMock
from spanjury.values import plain


class Parent:
    """The way to the host. If that has gone, a mocked case's tools still do not run."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self._lock = threading.RLock()
        self._channel: Channel | None = None

    def is_mocked(self, tool: str, is_handoff: bool = False) -> bool:
        was_mocked = self.ticket.mocked
        return bool(self._ask("is_mocked", tool, was_mocked=was_mocked, is_handoff=is_handoff))

    def must_halt(self, tool: str) -> bool:
        try:
            return bool(self._ask("must_halt", tool))
        except NoMock:
            return True

    def answer(
        self, tool: str, arguments: dict[str, Any], defaults: dict[str, Any] | None = None
    ) -> Any:
        return self._ask("answer", tool, arguments=plain(arguments), defaults=plain(defaults))

    def mask_key(self) -> bytes | None:
        reply = self._exchange(Frame.MESSAGE, encode({"ask": "mask_key"}))
        return bytes.fromhex(reply["value"]) if reply else None

    def functions(self) -> list[list[str]]:
        """Those that mocks name by import path."""
        reply = self._exchange(Frame.MESSAGE, encode({"ask": "functions"}))
        return list(reply["value"]) if reply else []

    def boundary(self) -> str | None:
        reply = self._exchange(Frame.MESSAGE, encode({"ask": "boundary"}))
        return reply["value"] if reply else None

    def send(self, kind: Frame, payload: bytes) -> None:
        self._exchange(kind, payload)

    def _ask(self, ask: str, tool: str, **call: object) -> Any:
        question = {"ask": ask, "session": baggage.get_baggage(CASE), "tool": tool, **call}
        reply = self._exchange(Frame.MESSAGE, encode(question))
        if reply is None:
            if self.ticket.mocked or ask == "answer":
                raise NoMock(f"{tool} was called in a process that cannot reach its case's mocks")
            return False
        if "error" in reply:
            raise (NoMock if reply["is_refusal"] else MockedError)(reply["error"])
        return reply["value"]

    def _exchange(self, kind: Frame, payload: bytes) -> dict[str, Any] | None:
        with self._lock, suppress(OSError):
            if self._channel is None:
                self._channel = Channel(socket.socket(socket.AF_UNIX))
                self._channel.socket.connect(self.ticket.address)
            self._channel.send(kind, payload)
            for _, reply in self._channel.frames():
                return dict(json.loads(reply))
        return None


def report_to(ticket: Ticket) -> Parent:
    mocks.parent = parent = Parent(ticket)
    pipeline().redirects[:] = [Reporter(parent.send, in_child=True)]
    return parent


def join(ticket: Ticket) -> None:
    """Make the rest of this process a part of the ticket's case."""
    _trace_everything()
    parent = report_to(ticket)
    if key := parent.mask_key():
        use_key(key)
    replace_on_import(parent.functions())
    models.watch(parent.boundary())
    attach(context_from(ticket.context))


def run_in_case(ticket: Ticket, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A pool's process may have been started by another case, so each task brings its own."""
    if isinstance(mocks.parent, Parent) and mocks.parent.ticket.address == ticket.address:
        mocks.parent.ticket = ticket
    else:
        join(ticket)
    try:
        with using(context_from(ticket.context)):
            return function(*args, **kwargs)
    except Halted as halt:  # which would end a pool's process, and leave its caller waiting
        raise NoMock(*halt.args) from None


@cache
def _trace_everything() -> ExitStack:
    """The stack is kept, and never closed."""
    from spanjury._replay.launching import follow_processes

    stack = ExitStack()
    stack.enter_context(tracing_everything())
    follow_processes()
    intercept_frameworks()
    return stack
