"""Making a protobuf request fit for the store: valid ids and text, and flat attribute values.

Most requests are fit as they come, and a survey shows it without touching any span in Python.
"""

import base64
import json
import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError

from spanjury_collector.errors import BadRequest, PhrasedError, TooLarge
from spanjury_collector.otlp import messages
from spanjury_collector.records import Receipt, Signal

MAX_REQUEST_BYTES = 64 << 20
MAX_ITEMS = 500_000
MAX_DEPTH = 32
_END_OF_TIME = 2**32 * 10**9  # the year 2106, where ClickHouse's DateTime ends
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


class _Invalid(PhrasedError):
    """One span or log record cannot be stored."""


def prepare(signal: Signal, request: bytes) -> tuple[bytes, Receipt]:
    """The bytes to store, and the receipt to give once they are stored."""
    check_size(len(request))
    try:
        return _prepare(signal, request)
    except DecodeError:
        pass
    try:
        damaged = messages.untexted(signal).FromString(request)
        _mend_text(damaged, messages.STOCK[signal].DESCRIPTOR)
        return _prepare(signal, damaged.SerializeToString())
    except DecodeError:
        raise BadRequest("not an OTLP {signal} request in protobuf", signal=signal) from None


def check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLarge(
            "the request is over the limit of {limit} MiB", limit=MAX_REQUEST_BYTES >> 20
        )


def _prepare(signal: Signal, request: bytes) -> tuple[bytes, Receipt]:
    resources, scopes, items = messages.LEVELS[signal]
    count = len(
        attrgetter(f"{resources}.{scopes}.{items}")(messages.counted(signal).FromString(request))
    )
    if count > MAX_ITEMS:
        raise TooLarge(
            "the request holds more than {limit:,} spans or log records", limit=MAX_ITEMS
        )
    if signal == "traces" and _is_fit(request, count):
        return request, Receipt(count)
    return _rewrite(signal, request)


def _is_fit(request: bytes, count: int) -> bool:
    survey = messages.merged().FromString(request)
    size = survey.ByteSize()
    survey.DiscardUnknownFields()
    if survey.ByteSize() != size:  # a field of the wrong wire type could mislead ClickHouse
        return False
    resource = survey.resource_spans
    span = resource.scope_spans.spans
    for owner in (resource.resource, span, span.events, span.links):
        if any(getattr(owner.attributes.value, kind) for kind in messages.COMPOSITE):
            return False
    return (
        len(span.trace_id) == len(span.span_id) == count
        and _are_ids(span.trace_id, _NO_TRACE)
        and _are_ids(span.span_id, _NO_SPAN)
        and _are_ids(filter(None, span.parent_span_id), _NO_SPAN)
        and max(span.start_time_unix_nano, default=0) < _END_OF_TIME
    )


def _are_ids(ids: Iterable[bytes], zeros: bytes) -> bool:
    distinct = set(ids)
    return zeros not in distinct and set(map(len, distinct)) <= {len(zeros)}


def _rewrite(signal: Signal, request: bytes) -> tuple[bytes, Receipt]:
    message = messages.shallow(signal).FromString(request)
    resources, scopes, listed = map(attrgetter, messages.LEVELS[signal])
    check = _check_span if signal == "traces" else _check_log
    stored, reasons = 0, Counter[str]()
    for resource in resources(message):
        for scope in scopes(resource):
            items = listed(scope)
            valid = []
            for item in items:
                try:
                    check(item)
                    valid.append(item)
                except _Invalid as invalid:
                    reasons[str(invalid)] += 1
            if len(valid) < len(items):
                del items[:]
                items.extend(valid)
            stored += len(valid)
            _flatten_shared(scope.scope.attributes)
        _flatten_shared(resource.resource.attributes)
    message.DiscardUnknownFields()
    reason = "; ".join(f"{count} with {why}" for why, count in reasons.items())
    return message.SerializeToString(), Receipt(stored, reasons.total(), reason)


def _check_span(span: Any) -> None:
    if not _is_id(span.trace_id, _NO_TRACE):
        raise _Invalid("a trace id that is not 16 bytes, or all zeros")
    if not _is_id(span.span_id, _NO_SPAN):
        raise _Invalid("a span id that is not 8 bytes, or all zeros")
    if (parent := span.parent_span_id) and not _is_id(parent, _NO_SPAN):
        if any(parent):
            raise _Invalid("a parent id that is not 8 bytes")
        span.parent_span_id = b""  # some senders mark a root with zeros
    _check_time(span.start_time_unix_nano)
    _flatten(span.attributes)
    for event in span.events:
        _flatten(event.attributes)
    for link in span.links:
        _flatten(link.attributes)


def _check_log(log: Any) -> None:
    # OTLP asks that a log record with an invalid id be kept, as one that belongs to no trace.
    if not _is_id(log.trace_id, _NO_TRACE):
        log.trace_id = b""
    if not _is_id(log.span_id, _NO_SPAN):
        log.span_id = b""
    _check_time(log.time_unix_nano or log.observed_time_unix_nano)
    _flatten(log.attributes)
    if (kind := log.body.WhichOneof("value")) in messages.COMPOSITE:
        log.body.string_value = _as_text(kind, getattr(log.body, kind))


def _is_id(id: bytes, zeros: bytes) -> bool:
    return len(id) == len(zeros) and id != zeros


def _check_time(nanoseconds: int) -> None:
    if nanoseconds >= _END_OF_TIME:
        raise _Invalid("a time after the year 2105")


def _flatten(attributes: Iterable[Any]) -> None:
    for attribute in attributes:
        value = attribute.value
        if (kind := value.WhichOneof("value")) in messages.COMPOSITE:
            encoded = getattr(value, kind)
            value.string_value = (_remembered if len(encoded) < 200 else _as_text)(kind, encoded)


def _flatten_shared(attributes: Iterable[Any]) -> None:
    try:
        _flatten(attributes)
    except _Invalid as invalid:
        raise BadRequest("a resource or scope has {invalid}", invalid=invalid) from None


def _as_text(kind: str, encoded: bytes) -> str:
    if kind == "bytes_value":
        return base64.b64encode(encoded).decode()
    value = _plain(messages.shallow_part("AnyValue")(**{kind: encoded}), 0)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


_remembered = lru_cache(maxsize=1024)(_as_text)  # short arrays, such as finish reasons, recur


def _plain(value: Any, depth: int) -> object:
    kind = value.WhichOneof("value")
    if kind is None or kind.endswith("strindex"):
        return None
    inner = getattr(value, kind)
    if kind == "bytes_value":
        return _as_text(kind, inner)
    if kind == "double_value" and not math.isfinite(inner):
        return str(inner)  # JSON has no such number
    if kind not in messages.COMPOSITE:
        return inner
    if depth == MAX_DEPTH:
        raise _Invalid("a value nested more than {limit} deep", limit=MAX_DEPTH)
    if kind == "array_value":
        return [_plain(item, depth + 1) for item in _open("ArrayValue", inner)]
    return {item.key: _plain(item.value, depth + 1) for item in _open("KeyValueList", inner)}


def _open(name: str, encoded: bytes) -> Any:
    return messages.shallow_part(name).FromString(encoded).values


def _mend_text(message: Any, stock: Any) -> None:
    """Replace what is not UTF-8, in a message of the `untexted` variant."""
    for field, value in message.ListFields():
        original = stock.fields_by_number[field.number]
        if original.message_type:
            for part in value if messages.is_repeated(field) else [value]:
                _mend_text(part, original.message_type)
        elif original.type == original.TYPE_STRING:
            if messages.is_repeated(field):
                value[:] = [text.decode(errors="replace").encode() for text in value]
            else:
                setattr(message, field.name, value.decode(errors="replace").encode())
