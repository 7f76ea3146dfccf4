"""Phoenix: a row of its spans dataframe, or a span from its REST API.

OpenTelemetry's console exporter for Python prints nearly the same shape, so that is read too.
"""

from collections.abc import Iterator
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_collector.formats.spans import ImportedSpan
from spanjury_collector.formats.values import (
    Record,
    as_attributes,
    decoded,
    duration_ns,
    first,
    hex_id,
    is_python,
    nanoseconds,
)
from spanjury_collector.records import Event

_TRACE_ID = "context.trace_id"
_OTLP_START = "start_time_unix_nano"
_KIND = "openinference.span.kind"
_OTHER_DIALECTS = {"gen_ai.operation.name", "traceloop.span.kind", "llm.request.type"}
# Phoenix opens these JSON texts, and nests or flattens them like any other attribute.
_JSON_KEYS = ("metadata", "tool.parameters", "llm.prompt_template.variables", "document.metadata")
# A dataframe has one cell for each of these lists, which CSV holds as text.
_LISTS = ("_messages", ".documents", "_documents", "llm.tools", ".embeddings")
_TEXTS = ("input.value", "output.value")


def recognises(record: Record) -> bool:
    if _is_trace(record):
        return True
    context = record.get("context")
    has_ids = _TRACE_ID in record or (isinstance(context, dict) and "trace_id" in context)
    return (has_ids and "start_time" in record) or {"trace_id", _OTLP_START} <= record.keys()


def _is_trace(record: Record) -> bool:
    """As `px trace get` prints it."""
    listed = record.get("spans") if "traceId" in record else None
    span = listed[0] if isinstance(listed, list) and listed else None
    return isinstance(span, dict) and {"context", "start_time"} <= span.keys()


def spans(record: Record) -> Iterator[ImportedSpan]:
    if _is_trace(record):
        yield from (_span({_TRACE_ID: record["traceId"]} | span) for span in record["spans"])
    elif isinstance(ids := record.get(_TRACE_ID), dict):  # `to_json()` writes a column at a time
        for row in ids:
            yield _span({name: column.get(row) for name, column in record.items()})
    else:
        yield _span(_from_otlp(record) if _OTLP_START in record else record)


def _from_otlp(span: Record) -> Record:
    """The `otlpv1` endpoint's span, in the shape of the plain endpoint's."""

    def pairs(owner: Record) -> Record:
        return {pair["key"]: plain(pair["value"]) for pair in owner.get("attributes") or ()}

    def plain(value: Record) -> Any:
        if value.get("array_value"):
            return list(map(plain, value["array_value"].get("values") or ()))
        return next((each for each in value.values() if each is not None), None)

    status = span.get("status") or {}
    return {
        "name": span.get("name"),
        "context": span,
        "parent_id": span.get("parent_span_id"),
        "start_time": span[_OTLP_START],
        "end_time": span.get("end_time_unix_nano"),
        "status_code": "ERROR" if status.get("code") in (2, "STATUS_CODE_ERROR") else None,
        "status_message": status.get("message"),
        "attributes": pairs(span),
        "events": [
            event | {"timestamp": event["time_unix_nano"], "attributes": pairs(event)}
            for event in span.get("events") or ()
        ],
    }


def _span(row: Record) -> ImportedSpan:
    context, status = row.get("context") or {}, row.get("status") or {}
    stated = decoded(row.get("attributes")) or {}
    for column, cell in row.items():
        if (key := column.removeprefix("attributes.")) != column:
            stated[key] = _opened(key, cell)
    attributes = _flattened(stated)
    if (kind := row.get("span_kind")) and kind != "UNKNOWN":
        attributes.setdefault(_KIND, kind)
    # Phoenix adds a partial translation to other libraries' spans. Their own words say more.
    if "input.value" not in attributes and attributes.keys() & _OTHER_DIALECTS:
        attributes.pop(_KIND, None)
        if "traceloop.entity.output" in attributes:
            attributes.pop("output.value", None)
    start, parent = nanoseconds(row["start_time"]), first(row, "parent_id")
    return ImportedSpan(
        trace_id=hex_id(row.get(_TRACE_ID) or context.get("trace_id"), 32),
        span_id=hex_id(row.get("context.span_id") or context.get("span_id"), 16),
        parent_id=hex_id(parent, 16) if isinstance(parent, str) else "",
        name=row.get("name") or "",
        start_ns=start,
        duration_ns=duration_ns(start, row.get("end_time")),
        attributes=as_attributes(attributes),
        scope=_library(attributes),
        kind=(row.get("kind") or "").removeprefix("SpanKind.").capitalize(),
        status=(row.get("status_code") or status.get("status_code") or "").capitalize(),
        status_message=row.get("status_message") or status.get("description") or "",
        events=tuple(map(_event, _opened("events", row.get("events")) or ())),
        resource=as_attributes((row.get("resource") or {}).get("attributes") or {}),
    )


def _library(attributes: Record) -> str:
    """Phoenix drops the scope, by which the reader sees that two libraries traced one call."""
    if "strands-agents" in (
        attributes.get("gen_ai.system"),
        attributes.get("gen_ai.provider.name"),
    ):
        return "strands"
    metadata = decoded(attributes.get("metadata"))
    names = metadata if isinstance(metadata, dict) else ()
    return "langchain" if any(name.startswith(("ls_", "langgraph_")) for name in names) else ""


def _event(event: Record) -> Event:
    attributes = as_attributes(_flattened(event.get("attributes") or {}))
    return Event(nanoseconds(event["timestamp"]), event["name"], attributes)


def _opened(key: str, cell: Any) -> Any:
    """A cell's list or object. Other JSON in a cell is an attribute's own text, and stays text."""
    if not isinstance(cell, str) or key in _TEXTS:
        return cell
    is_list = key == "events" or key.endswith(_LISTS)
    value = decoded(cell) if is_list or is_python(cell) else cell
    if is_list and isinstance(value, str):
        raise BadValue("{column} cannot be read from CSV; save the spans as JSON", column=key)
    return value


def _flattened(attributes: Record) -> Record:
    """As the instrumentor sent them, such as `llm.input_messages.0.message.role`."""
    flat: Record = {}
    for key, value in _leaves("", attributes):
        whole = next((name for name in _JSON_KEYS if f"{name}." in key), None)
        before, _, inner = key.partition(f"{whole}.")
        if whole and (not before or whole == "document.metadata"):
            *path, last = inner.split(".")
            target = flat.setdefault(before + whole, {})
            for name in path:
                target = target.setdefault(name, {}) if isinstance(target, dict) else None
            if isinstance(target, dict):
                target[last] = value
        else:
            flat[key] = value
    return flat


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    is_whole = key in _JSON_KEYS or key.endswith(".document.metadata")
    if isinstance(value, list) and any(isinstance(each, dict) for each in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and not is_whole:
        for name, each in value.items():
            yield from _leaves(f"{key}.{name}" if key else name, each)
    elif value is not None:
        yield key, value
