"""Reading whole sessions: first the traces that name them, then everything in those traces."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from spanjury_collector.records import Event, Log, Span, Telemetry
from spanjury_collector.sql.keys import SESSION_KEYS

if TYPE_CHECKING:
    from spanjury_collector.store import Store

_IDS_A_QUERY = 1000  # keeps a parameter under a server's limit of 128 KiB
_TRACE_ID = re.compile(r"[0-9a-fA-F]{32}")

_SPANS = """
SELECT TraceId, SpanId, ParentSpanId, SpanName, toUnixTimestamp64Nano(Timestamp),
    if(Untimed, NULL, Duration), SpanAttributes, StatusCode, StatusMessage,
    arrayZip(arrayMap(toUnixTimestamp64Nano, Events.Timestamp), Events.Name, Events.Attributes),
    SpanKind, ServiceName, ScopeName, DroppedAttributes,
    if(bitTest(Flags, 8), toBool(bitTest(Flags, 9)), NULL)
FROM otel_traces PREWHERE TraceId IN {ids:Array(String)}
"""
_LOG = """Position, RecordId,
    TraceId, SpanId, toUnixTimestamp64Nano(Timestamp), EventName, Body, LogAttributes"""


def read_sessions(store: "Store", ids: Sequence[str], keys: Sequence[str]) -> dict[str, Telemetry]:
    ids = list(dict.fromkeys(filter(None, ids)))
    with_logs = bool(store.table("SELECT 1 FROM otel_logs LIMIT 1")[1])
    traces = traces_of(store, ids, keys, with_logs)
    logged: dict[str, list[Sequence[Any]]] = defaultdict(list)
    if with_logs:
        for session, *row in _naming(store, "otel_logs", _LOG, ids, keys):
            logged[session].append(row)

    trace_ids = list(set().union(*traces.values()))
    spans: dict[str, dict[str, Span]] = defaultdict(dict)
    logs: dict[str, list[Sequence[Any]]] = defaultdict(list)
    for found in rows_for(store, _SPANS, trace_ids):
        spans[found[0]][found[1]] = _span(*found)
    if with_logs:
        sql = f"SELECT {_LOG} FROM otel_logs PREWHERE TraceId IN {{ids:Array(String)}}"
        for found in rows_for(store, sql, trace_ids):
            logs[found[2]].append(found)

    sessions = {}
    for id in ids:
        own = [span for trace in traces[id] for span in spans[trace].values()]
        own.sort(key=lambda span: (span.start_ns, span.span_id))
        records = _logs([*logged[id], *(row for trace in traces[id] for row in logs[trace])])
        if own or records:
            sessions[id] = Telemetry(own, records)
    return sessions


def traces_of(
    store: "Store", ids: Sequence[str], keys: Sequence[str], with_logs: bool = True
) -> defaultdict[str, set[str]]:
    """The ids of each session's traces. A trace is also a session under its own id."""
    traces = defaultdict(set, {id: {id.lower()} for id in ids if _TRACE_ID.fullmatch(id)})
    for table in ("otel_traces", "otel_logs") if with_logs else ("otel_traces",):
        for session, trace in _naming(store, table, "TraceId", ids, keys):
            if trace:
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


def _naming(
    store: "Store", table: str, columns: str, ids: Sequence[str], keys: Sequence[str]
) -> Iterator[Sequence[Any]]:
    """The session id and `columns` of the rows that name one of the sessions."""
    wanted = "IN {ids:Array(String)}"
    yield from rows_for(
        store, f"SELECT DISTINCT SessionId, {columns} FROM {table} WHERE SessionId {wanted}", ids
    )
    attributes = "SpanAttributes" if table == "otel_traces" else "LogAttributes"
    for key in keys:
        if key not in SESSION_KEYS:
            own, inherited = attributes + "[{key:String}]", "ResourceAttributes[{key:String}]"
            sql = (
                f"SELECT DISTINCT if({own} != '', {own}, {inherited}) AS id, {columns} "
                f"FROM {table} WHERE id {wanted}"
            )
            yield from rows_for(store, sql, ids, key=key)


def _span(*row: Any) -> Span:
    events = tuple(Event(*event) for event in row[9])
    return Span(*row[:9], events, *row[10:])  # type: ignore[call-arg]


def _logs(rows: Iterable[Sequence[Any]]) -> list[Log]:
    distinct = {(row[1], row[2]): row for row in rows}.values()
    return [Log(*row[2:]) for row in sorted(distinct, key=lambda row: (row[4], row[0]))]
