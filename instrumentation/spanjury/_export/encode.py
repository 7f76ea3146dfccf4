"""Spans as an OTLP request. Filling messages in place is much faster than the stock encoder."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from spanjury.values import well_formed

# Receivers cap a request's size, so a few large spans must not sink a whole batch.
MAX_REQUEST_BYTES = 4 << 20


def requests(spans: Sequence[ReadableSpan]) -> Iterator[tuple[int, bytes]]:
    """Each request, with the number of spans in it."""
    request = _encode(spans)
    parts = min(len(spans), -(-len(request) // MAX_REQUEST_BYTES))
    if parts <= 1:
        yield len(spans), request
        return
    del request
    size = -(-len(spans) // parts)
    for start in range(0, len(spans), size):
        yield from requests(spans[start : start + size])


def _encode(spans: Sequence[ReadableSpan]) -> bytes:
    request = ExportTraceServiceRequest()
    groups: dict[tuple[int, int], Any] = {}
    for span in spans:
        origin = id(span.resource), id(span.instrumentation_scope)
        if origin not in groups:
            groups[origin] = _group(request, span)
        _add_span(groups[origin], span)
    return bytes(request.SerializeToString())


def _group(request: ExportTraceServiceRequest, span: ReadableSpan) -> Any:
    resource = request.resource_spans.add(schema_url=span.resource.schema_url)
    _fill(resource.resource.attributes, span.resource.attributes)
    group = resource.scope_spans.add()
    if scope := span.instrumentation_scope:
        group.schema_url = scope.schema_url or ""
        group.scope.name, group.scope.version = scope.name, scope.version or ""
        _fill(group.scope.attributes, scope.attributes)
    return group.spans


def _add_span(spans: Any, span: ReadableSpan) -> None:
    message = spans.add()
    _identify(message, span.context, span.parent)
    if parent := span.parent:
        message.parent_span_id = parent.span_id.to_bytes(8)
    message.name = span.name
    message.kind = span.kind.value + 1
    message.start_time_unix_nano = span.start_time
    message.end_time_unix_nano = span.end_time
    message.status.code = span.status.status_code.value
    if span.status.description:
        message.status.message = span.status.description
    if dropped := span.dropped_attributes:
        message.dropped_attributes_count = dropped
    _fill(message.attributes, span.attributes.copy())  # type: ignore[attr-defined]
    for event in span.events:
        added = message.events.add(name=event.name, time_unix_nano=event.timestamp)
        _fill(added.attributes, event.attributes)
    for link in span.links:
        added = message.links.add()
        _identify(added, link.context, link.context)
        _fill(added.attributes, link.attributes)


def _identify(message: Any, context: SpanContext, other: SpanContext | None) -> None:
    message.trace_id = context.trace_id.to_bytes(16)
    message.span_id = context.span_id.to_bytes(8)
    # Bit 8 says that bit 9 is known, and bit 9 that the parent or the linked span is remote.
    message.flags = context.trace_flags | (0x300 if other and other.is_remote else 0x100)
    if context.trace_state:
        message.trace_state = context.trace_state.to_header()


def _fill(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in (attributes or {}).items():
        pair = pairs.add()
        pair.key = key
        _set(pair.value, value)


def _set(target: Any, value: object) -> None:
    if isinstance(value, str):
        try:
            target.string_value = value
        except ValueError:  # resource attributes are not scrubbed
            target.string_value = well_formed(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        _fill(target.kvlist_value.values, value)
    elif isinstance(value, Sequence):
        target.array_value.SetInParent()
        for item in value:
            _set(target.array_value.values.add(), item)
    elif value is not None:
        target.string_value = str(value)
