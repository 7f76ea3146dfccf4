"""The one mapping from OTLP requests to rows. ClickHouse runs it, on the protobuf bytes."""

from functools import cache
from pathlib import Path

from spanjury_collector.records import Signal

_VALUE = "Tuple(text String, flag Nullable(Bool), whole Nullable(Int64), real Nullable(Float64))"
_ATTRIBUTES = f"attributes Array(Tuple(key String, value {_VALUE}))"
_SPAN = f"""trace String, span String, state String, parent String, name String, kind Int32,
    start UInt64, end UInt64, {_ATTRIBUTES}, dropped UInt32, flags UInt32,
    events Array(Tuple(time UInt64, name String, {_ATTRIBUTES})),
    links Array(Tuple(trace String, span String, state String, {_ATTRIBUTES})),
    status Tuple(message String, code Int32)"""
_LOG = f"""time UInt64, severity Int32, level String, body {_VALUE}, {_ATTRIBUTES}, flags UInt32,
    trace String, span String, observed UInt64, name String"""


def _text(value: str) -> str:
    others = ", ".join(f"toString({value}.{kind})" for kind in ("whole", "real", "flag"))
    return f"coalesce({others}, {value}.text)"


def _map(owner: str) -> str:
    values = f"arrayMap(v -> {_text('v')}, {owner}.attributes.value)"
    return f"mapFromArrays({owner}.attributes.key, {values})"


def _hex(id: str) -> str:
    return f"lower(hex({id}))"


def _time(nanoseconds: str) -> str:
    return f"fromUnixTimestamp64Nano(toInt64({nanoseconds}))"


def _name(number: str, *names: str) -> str:
    return f"transform({number}, {list(range(len(names)))}, {list(names)}, '{names[0]}')"


_SHARED = {
    "TraceId": _hex("i.trace"),
    "SpanId": _hex("i.span"),
    "ServiceName": "resource['service.name']",
    "ResourceAttributes": "resource",
    "ScopeName": "scope.name",
    "ScopeVersion": "scope.version",
}
_SPAN_COLUMNS = {
    **_SHARED,
    "Timestamp": _time("i.start"),
    "ParentSpanId": _hex("i.parent"),
    "TraceState": "i.state",
    "SpanName": "i.name",
    "SpanKind": _name(
        "i.kind", "Unspecified", "Internal", "Server", "Client", "Producer", "Consumer"
    ),
    "SpanAttributes": _map("i"),
    "Untimed": "(i.end < i.start OR i.start = 0 AS untimed)",
    "Duration": "if(untimed, 0, toUInt64(i.end - i.start))",
    "StatusCode": _name("i.status.code", "Unset", "Ok", "Error"),
    "StatusMessage": "i.status.message",
    "Events.Timestamp": f"arrayMap(t -> {_time('t')}, i.events.time)",
    "Events.Name": "i.events.name",
    "Events.Attributes": f"arrayMap(e -> {_map('e')}, i.events)",
    "Links.TraceId": f"arrayMap(id -> {_hex('id')}, i.links.trace)",
    "Links.SpanId": f"arrayMap(id -> {_hex('id')}, i.links.span)",
    "Links.TraceState": "i.links.state",
    "Links.Attributes": f"arrayMap(l -> {_map('l')}, i.links)",
    "DroppedAttributes": "i.dropped",
    "Flags": "i.flags",
}
_LOG_COLUMNS = {
    **_SHARED,
    "Timestamp": _time("if(i.time = 0, i.observed, i.time)"),
    "TraceFlags": "i.flags",
    "SeverityText": "i.level",
    "SeverityNumber": "i.severity",
    "Body": _text("i.body"),
    "ResourceSchemaUrl": "resource_url",
    "ScopeSchemaUrl": "scope_url",
    "ScopeAttributes": _map("scope"),
    "LogAttributes": _map("i"),
    "EventName": "i.name",
    "Position": "rowNumberInAllBlocks()",
}


@cache
def insert_statement(signal: Signal) -> tuple[str, dict[str, object]]:
    """The statement and settings that store a stream of length-prefixed requests."""
    logs = signal == "logs"
    columns = _LOG_COLUMNS if logs else _SPAN_COLUMNS
    scope = "name String, version String" + (f", {_ATTRIBUTES}" if logs else "")
    url = ", url String" if logs else ""
    item = _LOG if logs else _SPAN
    structure = f"""resources Array(Tuple(resource Tuple({_ATTRIBUTES}){url},
        scopes Array(Tuple(scope Tuple({scope}){url}, items Array(Tuple({item}))))))"""
    urls = ", r.url AS resource_url, s.url AS scope_url" if logs else ""
    sql = f"""INSERT INTO otel_{signal} ({", ".join(f"`{name}`" for name in columns)})
        SELECT {", ".join(columns.values())} FROM (
            SELECT {_map("r.resource")} AS resource, s.scope AS scope, s.items AS items {urls}
            FROM input('{structure}') ARRAY JOIN resources AS r ARRAY JOIN r.scopes AS s
        ) ARRAY JOIN items AS i FORMAT Protobuf"""
    return " ".join(sql.split()), {
        "format_schema_source": "string",
        "format_schema": Path(__file__).with_name("otlp.proto").read_text(),
        "format_schema_message_name": signal,
        "max_partitions_per_insert_block": 0,
        "max_threads": 1,
    }
