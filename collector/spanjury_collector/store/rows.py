"""The one mapping from OTLP requests to rows. ClickHouse runs it, on the protobuf bytes."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from spanjury_collector.records import Signal

_VALUE = "Tuple(text String, flag Nullable(Bool), whole Nullable(Int64), real Nullable(Float64))"
_PAIRS = f"Array(Tuple(key String, value {_VALUE}))"

# The fields of otlp.proto at each level of a request. Each is read as a column of its own:
# ClickHouse plans a query over many small types much faster than over one large tuple.
_SPAN_LEVELS = (
    {"resource": f"Tuple(attributes {_PAIRS})"},
    {"scope": "Tuple(name String, version String)"},
    {
        **dict.fromkeys(("trace", "span", "state", "parent", "name"), "String"),
        **dict.fromkeys(("start", "end"), "UInt64"),
        **dict.fromkeys(("dropped", "flags"), "UInt32"),
        "kind": "Int32",
        "attributes": _PAIRS,
        "events": f"Array(Tuple(time UInt64, name String, attributes {_PAIRS}))",
        "links": f"Array(Tuple(trace String, span String, state String, attributes {_PAIRS}))",
        "status": "Tuple(message String, code Int32)",
    },
)
_LOG_LEVELS = (
    {"resource": f"Tuple(attributes {_PAIRS})", "resource_url": "String"},
    {"scope": f"Tuple(name String, version String, attributes {_PAIRS})", "scope_url": "String"},
    {
        **dict.fromkeys(("trace", "span", "level", "name"), "String"),
        **dict.fromkeys(("time", "observed"), "UInt64"),
        "flags": "UInt32",
        "severity": "Int32",
        "attributes": _PAIRS,
        "body": _VALUE,
    },
)
_PATHS = ("resources", "resources.scopes", "resources.scopes.items")


def _text(value: str) -> str:
    others = ", ".join(f"toString({value}.{kind})" for kind in ("whole", "real", "flag"))
    return f"coalesce({others}, {value}.text)"


def _map(pairs: str) -> str:
    values = f"arrayMap(v -> {_text('v')}, {pairs}.value)"
    return f"mapFromArrays({pairs}.key, {values})"


def _hex(id: str) -> str:
    return f"lower(hex({id}))"


def _time(nanoseconds: str) -> str:
    return f"fromUnixTimestamp64Nano(toInt64({nanoseconds}))"


def _name(number: str, *names: str) -> str:
    return f"transform({number}, {list(range(len(names)))}, {list(names)}, '{names[0]}')"


_SHARED = {
    "TraceId": _hex("trace"),
    "SpanId": _hex("span"),
    "ServiceName": "inherited['service.name']",
    "ResourceAttributes": f"({_map('resource.attributes')} AS inherited)",
    "ScopeName": "scope.name",
    "ScopeVersion": "scope.version",
}
_SPAN_COLUMNS = {
    **_SHARED,
    "Timestamp": _time("start"),
    "ParentSpanId": _hex("parent"),
    "TraceState": "state",
    "SpanName": "name",
    "SpanKind": _name(
        "kind", "Unspecified", "Internal", "Server", "Client", "Producer", "Consumer"
    ),
    "SpanAttributes": _map("attributes"),
    "Untimed": "(end < start OR start = 0 AS untimed)",
    "Duration": "if(untimed, 0, toUInt64(end - start))",
    "StatusCode": _name("status.code", "Unset", "Ok", "Error"),
    "StatusMessage": "status.message",
    "Events.Timestamp": f"arrayMap(t -> {_time('t')}, events.time)",
    "Events.Name": "events.name",
    "Events.Attributes": f"arrayMap(e -> {_map('e')}, events.attributes)",
    "Links.TraceId": f"arrayMap(id -> {_hex('id')}, links.trace)",
    "Links.SpanId": f"arrayMap(id -> {_hex('id')}, links.span)",
    "Links.TraceState": "links.state",
    "Links.Attributes": f"arrayMap(l -> {_map('l')}, links.attributes)",
    "DroppedAttributes": "dropped",
    "Flags": "flags",
}
_LOG_COLUMNS = {
    **_SHARED,
    "Timestamp": _time("if(time = 0, observed, time)"),
    "TraceFlags": "flags",
    "SeverityText": "level",
    "SeverityNumber": "severity",
    "Body": _text("body"),
    "ResourceSchemaUrl": "resource_url",
    "ScopeSchemaUrl": "scope_url",
    "ScopeAttributes": _map("scope.attributes"),
    "LogAttributes": _map("attributes"),
    "EventName": "name",
    "Position": "rowNumberInAllBlocks()",
}


@cache
def insert_statement(signal: Signal) -> tuple[str, dict[str, object]]:
    """The statement and settings that store a stream of length-prefixed requests."""
    levels, columns = (
        (_LOG_LEVELS, _LOG_COLUMNS) if signal == "logs" else (_SPAN_LEVELS, _SPAN_COLUMNS)
    )
    structure: list[str] = []
    joins: list[list[str]] = [[] for _ in levels]
    for depth, fields in enumerate(levels, 1):
        for name, kind in fields.items():
            column = f"`{_PATHS[depth - 1]}.{name}`"
            structure.append(f"{column} {'Array(' * depth}{kind}{')' * depth}")
            # Each join takes off one level of arrays, and the last gives the field its name.
            steps = [column, *(f"{name}_{step}" for step in range(1, depth)), f"`{name}`"]
            for join, (source, alias) in zip(joins, pairwise(steps), strict=False):
                join.append(f"{source} AS {alias}")
    sql = (
        f"INSERT INTO otel_{signal} (`{'`, `'.join(columns)}`) "
        f"SELECT {', '.join(columns.values())} FROM input('{', '.join(structure)}') "
        + "".join(f"ARRAY JOIN {', '.join(join)} " for join in joins)
        + "FORMAT Protobuf"
    )
    schema = Path(__file__).with_name("otlp.proto").read_text()
    return sql, {
        "format_schema_source": "string",
        "format_schema": re.sub(r"//.*|\s*([{};=])\s*", r"\1", schema),
        "format_schema_message_name": signal,
        "max_partitions_per_insert_block": 0,
        "max_threads": 1,
        "max_memory_usage": 1 << 30,
        # The plan is a straight line, and looking for a better one costs every commit.
        "query_plan_enable_optimizations": 0,
        "short_circuit_function_evaluation": "disable",
        "compile_expressions": 0,
        # Nobody reads the profilers' samples of a commit.
        "query_profiler_real_time_period_ns": 0,
        "query_profiler_cpu_time_period_ns": 0,
        "memory_profiler_step": 0,
        "optimize_on_insert": 0,  # repeats within one commit go at the first merge, as others do
    }
