"""Spans and logs as the store returns them.

Attribute values are text, as in the stock ClickHouse tables: numbers in decimal, booleans as
`true` or `false`, bytes in base64, arrays and maps as JSON.
"""

from dataclasses import dataclass, field
from typing import Literal

Signal = Literal["traces", "logs"]


@dataclass(frozen=True, slots=True)
class Event:
    time_ns: int
    name: str
    attributes: dict[str, str]


@dataclass(slots=True)  # a frozen one takes five times as long to make
class Span:
    trace_id: str
    span_id: str
    parent_id: str  # empty on a root
    name: str
    start_ns: int
    duration_ns: int | None  # None where the span ends before it starts
    attributes: dict[str, str]
    status: str = "Unset"  # or "Ok" or "Error"
    status_message: str = ""
    events: tuple[Event, ...] = ()
    kind: str = "Internal"
    service: str = ""
    scope: str = ""
    dropped_attributes: int = 0  # lost to the sender's own attribute limit
    remote_parent: bool | None = (
        None  # whether the parent is in another process, if the sender says
    )


@dataclass(frozen=True, slots=True)
class Log:
    trace_id: str
    span_id: str
    time_ns: int  # the observed time where the record has none of its own
    event_name: str
    body: str
    attributes: dict[str, str]


@dataclass(frozen=True, slots=True)
class Telemetry:
    """Everything stored for one session."""

    spans: list[Span] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Receipt:
    """What became of the spans or log records of one OTLP request."""

    stored: int = 0
    rejected: int = 0
    reason: str = ""  # why some were rejected
