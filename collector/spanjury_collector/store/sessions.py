"""Reading whole sessions: first the traces that name them, then everything in those traces."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from spanjury_collector.records import Event, Log, Span, Telemetry
from spanjury_collector.sql.columns import first_filled
from spanjury_collector.sql.keys import SESSION_KEYS

if TYPE_CHECKING:
    from spanjury_collector.store import Store

_IDS_A_QUERY = 1000  # keeps a parameter under a server's limit of 128 KiB
_TRACE_ID = re.compile(r"[0-9a-fA-F]{32}")

_IN_TRACES = "TraceId IN {ids:Array(String)}"
# The fields of a Span follow the first three.
_SPANS = """
SELECT {session}, toUnixTimestamp64Milli(ReceivedAt), ResourceAttributes['service.version'],
    TraceId, SpanId, ParentSpanId, SpanName, toUnixTimestamp64Nano(Timestamp),
    if(Untimed, NULL, Duration), SpanAttributes, StatusCode, StatusMessage,
    arrayZip(arrayMap(toUnixTimestamp64Nano, Events.Timestamp), Events.Name, Events.Attributes),
    SpanKind, ServiceName, ScopeName, DroppedAttributes,
    if(bitTest(Flags, 8), toBool(bitTest(Flags, 9)), NULL), SessionId
FROM otel_traces PREWHERE {condition}
"""
_LOGS = """
SELECT {session}, toUnixTimestamp64Milli(ReceivedAt), Position, RecordId,
    TraceId, SpanId, toUnixTimestamp64Nano(Timestamp), EventName, Body, LogAttributes
FROM otel_logs PREWHERE {condition}
"""
# JSON is decoded several times faster than the client decodes maps of ClickHouse's own format.
_AS_JSON = {
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_validate_utf8": 1,
    "output_format_json_escape_forward_slashes": 0,
    "output_format_parallel_formatting": 0,
    "max_block_size": 1024,
}


class StoredSpan(NamedTuple):
    session: str  # that the span itself names; often empty
    received_ms: int
    service_version: str
    span: Span


class StoredLog(NamedTuple):
    session: str
    received_ms: int
    position: int
    id: int
    log: Log


def session_of(attributes: str, keys: Sequence[str]) -> tuple[str, dict[str, str]]:
    """SQL for the session that a row names, and its parameters. The user's keys come first."""
    parameters = {f"key{number}": key for number, key in enumerate(keys)}
    own = [
        f"{where}[{{{name}:String}}]"
        for name in parameters
        for where in (attributes, "ResourceAttributes")
    ]
    return first_filled([*own, "SessionId"]) if own else "SessionId", parameters


def read_spans(
    store: "Store", condition: str, values: Mapping[str, Any], keys: Sequence[str]
) -> dict[str, list[StoredSpan]]:
    """The distinct spans that meet a condition, by trace."""
    traces: dict[str, dict[str, tuple[Any, StoredSpan]]] = defaultdict(dict)
    for row in _read(store, _SPANS, "SpanAttributes", condition, values, keys):
        row[12] = tuple(Event(*event) for event in row[12]) if row[12] else ()
        # Copies with the same session id merge into the last one. Those with different ids stay,
        # and the choice between them must not depend on merges or on the order of a restore.
        rank, spans = (not row[-1], row[-1], -row[1]), traces[row[3]]
        if row[4] not in spans or rank < spans[row[4]][0]:
            spans[row[4]] = rank, StoredSpan(row[0], row[1], row[2], Span(*row[3:-1]))
    return {trace: [span for _, span in spans.values()] for trace, spans in traces.items()}


def read_logs(
    store: "Store", condition: str, values: Mapping[str, Any], keys: Sequence[str]
) -> list[StoredLog]:
    rows = _read(store, _LOGS, "LogAttributes", condition, values, keys)
    return [StoredLog(row[0], row[1], row[2], row[3], Log(*row[4:])) for row in rows]


def as_telemetry(spans: Iterable[StoredSpan], logs: Iterable[StoredLog]) -> Telemetry:
    """In time order, and with each log record once."""
    distinct = {(each.id, each.log.trace_id): each for each in logs}.values()
    return Telemetry(
        sorted((each.span for each in spans), key=lambda span: (span.start_ns, span.span_id)),
        [each.log for each in sorted(distinct, key=lambda e: (e.log.time_ns, e.position))],
    )


def read_sessions(store: "Store", ids: Sequence[str], keys: Sequence[str]) -> dict[str, Telemetry]:
    ids = list(dict.fromkeys(filter(None, ids)))
    with_logs = bool(store.table("SELECT 1 FROM otel_logs LIMIT 1")[1])
    traces = traces_of(store, ids, keys, with_logs)
    spans: dict[str, list[StoredSpan]] = {}
    by_trace: dict[str, list[StoredLog]] = defaultdict(list)
    by_session: dict[str, list[StoredLog]] = defaultdict(list)
    for batch in batches(list(set().union(*traces.values()))):
        spans |= read_spans(store, _IN_TRACES, {"ids": batch}, keys)
        for each in read_logs(store, _IN_TRACES, {"ids": batch}, keys) if with_logs else ():
            by_trace[each.log.trace_id].append(each)
    for key in (None, *keys) if with_logs else ():
        own = [key] if key else []
        untraced = (
            f"TraceId = '' AND {session_of('LogAttributes', own)[0]} IN {{ids:Array(String)}}"
        )
        for batch in batches(ids):
            for each in read_logs(store, untraced, {"ids": batch}, own):
                by_session[each.session].append(each)

    sessions = {
        id: as_telemetry(
            (span for trace in traces[id] for span in spans.get(trace, ())),
            (*by_session[id], *(log for trace in traces[id] for log in by_trace[trace])),
        )
        for id in ids
    }
    return {id: found for id, found in sessions.items() if found.spans or found.logs}


def traces_of(
    store: "Store", ids: Sequence[str], keys: Sequence[str], with_logs: bool = True
) -> defaultdict[str, set[str]]:
    """The ids of each session's traces. A trace is also a session under its own id."""
    traces = defaultdict(set, {id: {id.lower()} for id in ids if _TRACE_ID.fullmatch(id)})
    tables = {"otel_traces": "SpanAttributes"} | (
        {"otel_logs": "LogAttributes"} if with_logs else {}
    )
    for table, attributes in tables.items():
        # A key at a time: the stored session id has an index, and a span may have several keys.
        for own in ([], *([key] for key in keys if key not in SESSION_KEYS)):
            name, values = session_of(attributes, own)
            sql = f"""SELECT DISTINCT {name} AS Id, TraceId FROM {table}
                WHERE Id IN {{ids:Array(String)}} AND notEmpty(TraceId)"""
            for session, trace in rows_for(store, sql, ids, **values):
                traces[session].add(trace)
    return traces


def rows_for(
    store: "Store", sql: str, ids: Sequence[str], **more: object
) -> Iterator[Sequence[Any]]:
    """The rows of a query whose parameter `ids` may be longer than one request can carry."""
    for batch in batches(ids):
        yield from store.table(sql, {"ids": batch, **more})[1]


def batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + _IDS_A_QUERY] for start in range(0, len(ids), _IDS_A_QUERY))


def _read(
    store: "Store",
    select: str,
    attributes: str,
    condition: str,
    values: Mapping[str, Any],
    keys: Sequence[str],
) -> Iterator[list[Any]]:
    session, named = session_of(attributes, keys)
    sql = select.format(session=session, condition=condition)
    reply = store.raw(sql, {**values, **named}, _AS_JSON, "JSONCompactEachRow")
    return map(orjson.loads, io.BytesIO(reply))
