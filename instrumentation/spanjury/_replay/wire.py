"""What a run, its worker and the agent's child processes send each other over Unix sockets."""

import json
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

# A run and its worker are installed apart. Raise this with any change that both must know of.
PROTOCOL = 2

HEARTBEAT_SECONDS = 0.2

_HEADER = struct.Struct("!BI")


class Frame(IntEnum):
    MESSAGE = 0  # a JSON object
    SPAN_STARTED = 1  # the trace's and the span's id, then JSON
    SPAN_ENDED = 2  # the same ids, then an OTLP request
    LOG = 3  # an OTLP request


Send = Callable[[Frame, bytes], None]


class SetupError(Exception):
    """A fault in how the agent is named or set up. It stops the run and fails no case."""


class MissingModule(SetupError):
    """The agent imports something that this environment lacks."""


@dataclass
class Script:
    """One attempt at a case."""

    session_id: str
    turns: list[dict[str, Any]]  # each with `text`, and any of a `Message`'s other case fields
    name: str = ""  # the case's id
    history: list[dict[str, Any]] = field(default_factory=list)
    biz_code: str | None = None
    mocks: dict[str, Any] | None = None  # None where the real tools may run
    import_paths: list[str] = field(default_factory=list)  # that any case of the run mocks
    headers: dict[str, str] = field(default_factory=dict)  # for a remote agent
    # Where a simulated user goes on after the turns: the fields that go with each of its messages.
    later_turns: dict[str, Any] | None = None
    override: dict[str, Any] | None = None  # of a marked step's result, in its `turn`


Ending = Literal[
    "answered",
    "failed",
    "transport_error",
    "timed_out",
    "starved",  # another call blocked the event loop; the next attempt gets a loop of its own
    "disturbed",  # the worker died or stalled, and another case may have caused that
    "unsent",  # the worker had just died
]


@dataclass
class Attempt:
    """How a script went."""

    session_id: str
    ending: Ending = "answered"
    error: str | None = None
    asked: list[str] = field(default_factory=list)  # the user's messages, which the run fills in
    # One of each for every turn that began.
    answers: list[str] = field(default_factory=list)
    trace_ids: list[int] = field(default_factory=list)
    # Tools that ran in a child process meanwhile, for a case that could not be told.
    unplaced: list[str] = field(default_factory=list)
    # Tools that were refused for belonging to no case, and tools that no mock can replace.
    strays: list[str] = field(default_factory=list)
    undecorated: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)  # hand-offs, and others that mocks let through
    replaced: list[str] = field(default_factory=list)  # functions, for a script with no turn

    @property
    def was_lost(self) -> bool:
        """Whether the worker ended before it could say how the script went."""
        return not self.answers


def encode(message: object) -> bytes:
    return json.dumps(message, default=str).encode()


class Channel:
    """Frames over a socket. Any thread may send, and one may read."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)  # the agent may have set a default
        self.socket = connection
        self._sending = threading.RLock()  # collecting a generator may end a span in mid-send

    def send(self, kind: Frame, payload: bytes) -> None:
        """A peer that has gone is noticed by the reader."""
        with self._sending, suppress(OSError):
            self.socket.sendall(_HEADER.pack(kind, len(payload)) + payload)

    def tell(self, **message: object) -> None:
        self.send(Frame.MESSAGE, encode(message))

    def frames(self) -> Iterator[tuple[Frame, bytes]]:
        """Until the peer closes or dies."""
        # No buffered file: a fork would inherit its lock from the thread that waits on it.
        buffer = bytearray()
        with suppress(OSError):
            while chunk := self.socket.recv(1 << 16):
                buffer += chunk
                while len(buffer) >= _HEADER.size:
                    kind, length = _HEADER.unpack_from(buffer)
                    if len(buffer) < (end := _HEADER.size + length):
                        break
                    payload = bytes(buffer[_HEADER.size : end])
                    del buffer[:end]
                    yield Frame(kind), payload
