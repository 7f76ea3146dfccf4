"""Jaeger's own JSON, as its UI downloads it and `/api/traces` returns it."""

from collections.abc import Iterator

from spanjury_collector.formats.spans import ImportedSpan
from spanjury_collector.formats.values import Record, as_attributes, first, hex_id
from spanjury_collector.records import Event


def recognises(record: Record) -> bool:
    return "operationName" in record or ("processes" in record and "spans" in record)


def spans(record: Record) -> Iterator[ImportedSpan]:
    """Of a trace, or of one span that holds its own process."""
    processes = record.get("processes") or {}
    for span in record.get("spans", [record]) or ():
        yield _span(span, span.get("process") or processes.get(span.get("processID")) or {})


def _span(span: Record, process: Record) -> ImportedSpan:
    trace_id = hex_id(span["traceID"], 32)
    parents = (
        reference["spanID"]
        for reference in span.get("references") or ()
        if reference.get("refType", "CHILD_OF") == "CHILD_OF"
        and hex_id(reference.get("traceID") or trace_id, 32) == trace_id
    )
    parent = next(parents, span.get("parentSpanID"))
    # What OTLP has a field for, Jaeger keeps among the tags.
    tags = _tags(span.get("tags"))
    status = tags.pop("otel.status_code", "").capitalize()
    return ImportedSpan(
        trace_id=trace_id,
        span_id=hex_id(span["spanID"], 16),
        parent_id=hex_id(parent, 16) if parent else "",
        name=span["operationName"],
        start_ns=_nanoseconds(span["startTime"]),
        duration_ns=None if span.get("duration") is None else _nanoseconds(span["duration"]),
        kind=tags.pop("span.kind", "").capitalize(),
        status="Error" if tags.get("error", "").lower() == "true" else status,
        status_message=tags.pop("otel.status_description", ""),
        scope=first(tags, "otel.scope.name", "otel.library.name") or "",
        attributes=tags,
        events=tuple(map(_event, span.get("logs") or ())),
        resource=_tags(process.get("tags"))
        | as_attributes({"service.name": process.get("serviceName")}),
    )


def _event(log: Record) -> Event:
    fields = _tags(log.get("fields"))
    name = fields.pop("event", None) or fields.get("message", "")
    return Event(_nanoseconds(log["timestamp"]), name, fields)


def _tags(tags: list[Record] | None) -> dict[str, str]:
    return as_attributes({tag["key"]: tag.get("value") for tag in tags or ()})


def _nanoseconds(microseconds: str | float) -> int:
    return int(microseconds) * 1000
