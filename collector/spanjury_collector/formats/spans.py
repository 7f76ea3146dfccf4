"""The spans that a format's reader gives, and the OTLP request that holds them."""

from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from spanjury.values import well_formed
from spanjury_collector.records import Span

_KINDS = {"Internal": 1, "Server": 2, "Client": 3, "Producer": 4, "Consumer": 5}
_STATUSES = {"Ok": 1, "Error": 2}
_PARENT_FLAGS = {None: 0, False: 0x100, True: 0x300}


@dataclass(slots=True)
class ImportedSpan(Span):
    resource: dict[str, str] = field(default_factory=dict)


def as_request(span: ImportedSpan) -> bytes:
    """Protobuf messages can be joined, so several of these are one request too."""
    fields = {
        "trace_id": bytes.fromhex(span.trace_id),
        "span_id": bytes.fromhex(span.span_id),
        "parent_span_id": bytes.fromhex(span.parent_id),
        "flags": _PARENT_FLAGS[span.remote_parent],
        "name": well_formed(span.name),
        "kind": _KINDS.get(span.kind, 1),
        "start_time_unix_nano": span.start_ns,
        # The store reads an end before the start as an unknown duration.
        "end_time_unix_nano": 0 if span.duration_ns is None else span.start_ns + span.duration_ns,
        "attributes": _pairs(span.attributes),
        "events": [
            {"time_unix_nano": e.time_ns, "name": e.name, "attributes": _pairs(e.attributes)}
            for e in span.events
        ],
        "status": {
            "code": _STATUSES.get(span.status, 0),
            "message": well_formed(span.status_message),
        },
    }
    block: Any = {
        "resource": {"attributes": _pairs(span.resource)},
        "scope_spans": [{"scope": {"name": span.scope}, "spans": [fields]}],
    }
    return TracesData(resource_spans=[block]).SerializeToString()


def _pairs(attributes: dict[str, str]) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"string_value": well_formed(text)}}
        for key, text in attributes.items()
    ]
