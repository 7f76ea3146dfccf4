"""The views that people query. They count as the EvalTrace does, from the same keys."""

from spanjury.attributes import ANSWER_TOOLS, MOCKED, RUN_ID, USER_ID
from spanjury_collector.sql import expressions as span
from spanjury_collector.sql import keys
from spanjury_collector.sql.columns import quoted
from spanjury_collector.sql.latency import COPIED_TRACES, module_latency

DESCRIPTIONS = {
    "sessions": ("One row a session", "每个会话一行"),
    "model_calls": ("One row a model call", "每次模型调用一行"),
    "tool_calls": ("One row a tool call", "每次工具调用一行"),
    "module_latency": ("Exclusive time of each module in each trace", "每条链路中各模块的独占耗时"),
    "runs": ("One row an evaluation run", "每次评测一行"),
    "results": ("One row for each case and repeat of a run", "评测中每个用例的每次重复一行"),
    "verdicts": ("One row for each metric of each result", "每个结果的每项指标一行"),
    "spans": ("One row a distinct span, as it was sent", "每个 span 一行，保持原样"),
    "logs": ("One row a distinct log record", "每条日志一行"),
}

# Children often lack the session id. The earliest span that has one names the trace's session.
_TRACE_SESSIONS = """(
    SELECT TraceKey, argMin(SessionId, Timestamp) AS Named FROM otel_traces
    WHERE SessionId != '' GROUP BY TraceKey
) AS named USING TraceKey"""
_SESSION = "if(Named = '', TraceId, Named)"
_PLACE = "Timestamp, TraceKey, TraceId, SpanId, ServiceName"


def views() -> dict[str, str]:
    """Each view's SELECT, in the order that they depend on one another."""
    return {
        "model_calls": _model_calls(),
        "tool_calls": _tool_calls(),
        "sessions": _sessions(),
        "module_latency": module_latency(),
        "runs": _RUNS,
        "results": _RESULTS,
        "verdicts": _VERDICTS,
    }


def _column(name: str) -> str:
    return name.title().replace("_", "")


def _pairs(role: str, group: str, sign: str, same: str, more: str = "") -> str:
    """Spans of one call, `outside` and `inside`. Only groups that can hold any are compared."""
    light = f"FROM otel_traces LEFT JOIN {_TRACE_SESSIONS} WHERE Role = '{role}'"
    suspects = f"""SELECT arrayJoin(groupUniqArray(TraceKey)) {light} GROUP BY {group}
        HAVING uniqExact(ScopeName) > 1 OR hasAny(groupArray(SpanId), groupArray(ParentSpanId))"""
    side = f"""(
        SELECT {group} AS Group, TraceKey, SpanId, ParentSpanId, ScopeName, {span.START} AS Begins,
            {span.END} AS Ends, {sign} AS Sign {more}
        {light} AND TraceKey IN ({suspects})
    )"""
    return f"""{side} AS outside JOIN {side} AS inside USING Group
    WHERE {same} OR (inside.ScopeName != outside.ScopeName AND inside.Sign = outside.Sign
        AND (inside.Begins, inside.SpanId) > (outside.Begins, outside.SpanId)
        AND inside.Ends <= outside.Ends + {keys.CLOCK_SLACK_NS})"""


def _model_calls() -> str:
    counts = ", ".join(f"{span.tokens(name)} AS {_column(name)}" for name in keys.TOKENS)
    usage = f"(ifNull({span.tokens('input_tokens')}, 0), ifNull({span.tokens('output_tokens')}, 0))"
    copies = _pairs("model", _SESSION, usage, "inside.ParentSpanId = outside.SpanId")
    logged = span.requests_in_parts(f"LogAttributes['{keys.OUTPUT_MESSAGES}']")
    chosen = span.requests_in_message("JSONExtractRaw(Body, 'message')")
    return f"""
SELECT Timestamp, {_SESSION} AS SessionId, TraceId, SpanId, ServiceName, Model,
    coalesce(arrayLastOrNull(step -> step.1 <= Begins AND Ends <= step.2, Steps).3, Own) AS Module,
    {", ".join(map(_column, keys.TOKENS))}, Waited AS FirstTokenMs,
    if(Waited > Lasted, NULL, Lasted) AS DurationMs, Ok,
    CAST(if(empty(Asked), Logged, Asked), 'Array(Tuple(Tool String, Arguments String))') AS Requests
FROM (
    SELECT {_PLACE}, toString(Module) AS Own, {span.model()} AS Model,
        {counts}, {span.first_token_ms()} AS Waited, {span.DURATION_MS} AS Lasted,
        toBool(NOT {span.failed()}) AS Ok, {span.requests()} AS Asked,
        {span.START} AS Begins, {span.END} AS Ends
    FROM spans WHERE Role = 'model'
        AND (TraceKey, SpanId) NOT IN (SELECT outside.TraceKey, outside.SpanId FROM {copies})
) AS calls
LEFT JOIN {_TRACE_SESSIONS}
LEFT JOIN (
    SELECT TraceKey, arraySort(groupArray(({span.START}, {span.END}, toString(Module)))) AS Steps
    FROM otel_traces WHERE Module IN ({quoted(keys.DECIDING_MODULES)}) GROUP BY TraceKey
) AS deciding USING TraceKey
LEFT JOIN (
    SELECT TraceId, SpanId, groupArrayArray(arrayConcat({logged}, {chosen})) AS Logged
    FROM logs WHERE EventName IN ({quoted([keys.DETAILS_EVENT, keys.CHOICE_EVENT])})
    GROUP BY TraceId, SpanId
) AS events USING (TraceId, SpanId)
"""


def _tool_calls() -> str:
    mocked = f"SpanAttributes['{MOCKED}'] = 'true'"
    copies = _pairs(
        "tool",
        "TraceKey",
        span.tool_name(),
        "(inside.ParentSpanId = outside.SpanId AND endsWith(outside.Sign, inside.Sign))",
        f", {span.tool_failed()} AS Failed, {mocked} AS Mocked",
    )
    return f"""
SELECT Timestamp, {_SESSION} AS SessionId, TraceId, toNullable(SpanId) AS SpanId, ServiceName, Tool,
    nullIf(Given, '') AS Arguments, toNullable(toBool(NOT (Failed OR CopyFailed))) AS Ok,
    nullIf(Why, '') AS Error, toBool(Answered OR CopyMocked) AS Mocked, DurationMs
FROM (
    SELECT {_PLACE}, {span.tool_name()} AS Tool, {span.tool_arguments()} AS Given,
        {span.error()} AS Why,
        {span.tool_failed()} AS Failed, {mocked} AS Answered, {span.DURATION_MS} AS DurationMs
    FROM spans WHERE Role = 'tool' AND Tool NOT IN ({quoted(ANSWER_TOOLS)})
        AND (TraceKey, SpanId) NOT IN (SELECT inside.TraceKey, inside.SpanId FROM {copies})
) AS calls
LEFT JOIN {_TRACE_SESSIONS}
LEFT JOIN (
    SELECT outside.SpanId AS SpanId, outside.TraceKey AS TraceKey,
        argMax(inside.Failed, inside.Begins) AS CopyFailed, max(inside.Mocked) AS CopyMocked
    FROM {copies} GROUP BY outside.SpanId, outside.TraceKey
) AS copies USING (TraceKey, SpanId)
UNION ALL
SELECT Timestamp, SessionId, TraceId, NULL, ServiceName, asked.Tool, asked.Arguments, NULL, NULL,
    false, NULL
FROM model_calls ARRAY JOIN Requests AS asked
WHERE Module = 'generation' AND asked.Tool NOT IN ({quoted(ANSWER_TOOLS)})
    AND SessionId NOT IN (
        SELECT {_SESSION} FROM otel_traces LEFT JOIN {_TRACE_SESSIONS}
        WHERE Role = 'tool' OR startsWith(SpanName, '{keys.HANDOFF}')
    )
"""


def _sessions() -> str:
    totals = [_column(name) for name in keys.TOKENS]
    return f"""
SELECT Began AS Timestamp, SessionId, Service AS ServiceName, nullIf(Person, '') AS UserId,
    nullIf(Run, '') AS RunId, if(Covered > 0, Covered, greatest(Answers, 1)) AS Turns,
    ModelCalls, CallsWithUsage, {", ".join(f"Total{name} AS {name}" for name in totals)},
    ToolCalls, if(ToolCalls = 0, 0, Failures) AS FailedToolCalls, FailedTurns, Ended AS EndedAt
FROM (
    SELECT if(Named = '', TraceId, Named) AS SessionId, min(First) AS Began, max(Last) AS Ended,
        argMin(Origin, First) AS Service, max(User) AS Person, max(Replay) AS Run,
        if(Run = '', countIf(IsTurn), countIf(Replay != '')) AS Covered,
        countIf(Failed) AS FailedTurns
    FROM (
        SELECT TraceId, argMinIf(SessionId, Timestamp, SessionId != '') AS Named,
            min(Timestamp) AS First, fromUnixTimestamp64Nano(max({span.END})) AS Last,
            argMin(ServiceName, Timestamp) AS Origin, max(SpanAttributes['{USER_ID}']) AS User,
            max(SpanAttributes['{RUN_ID}']) AS Replay, max(Role = 'agent') AS HasAgent,
            HasAgent OR max(Module NOT IN ('', 'memory')) AS Works,
            HasAgent OR min((Timestamp, -toInt64(Duration), Module)).3 = '' AS IsTurn,
            min((Timestamp, -toInt64(Duration), StatusCode)).3 = 'Error' AS Failed
        FROM otel_traces WHERE TraceKey NOT IN ({COPIED_TRACES}) GROUP BY TraceId HAVING Works
    )
    GROUP BY SessionId
) AS traces
LEFT JOIN (
    SELECT SessionId, count() AS ModelCalls,
        countIf(coalesce(InputTokens, OutputTokens) IS NOT NULL) AS CallsWithUsage,
        countIf(Ok AND empty(Requests) AND Module = 'generation') AS Answers,
        {", ".join(f"sum({name}) AS Total{name}" for name in totals)}
    FROM model_calls GROUP BY SessionId
) AS models USING SessionId
LEFT JOIN (
    SELECT SessionId, count() AS ToolCalls,
        if(countIf(Ok IS NULL) > 0, NULL, countIf(NOT Ok)) AS Failures
    FROM tool_calls GROUP BY SessionId
) AS tools USING SessionId
"""


_RUNS = """
SELECT CreatedAt AS Timestamp, RunId, nullIf(Name, '') AS Name, Kind, Agent, Scope,
    JSONExtractString(Body, 'status') AS Status, JSONExtractString(Body, 'basis') AS Basis,
    JSONExtract(Body, 'judge', 'model', 'Nullable(String)') AS Judge,
    JSONExtractUInt(Body, 'summary', 'total') AS Cases,
    JSONExtractUInt(Body, 'summary', 'passed') AS Passed,
    JSONExtractUInt(Body, 'summary', 'failed') AS Failed,
    JSONExtractUInt(Body, 'summary', 'unscored') AS Unscored,
    JSONExtract(Body, 'summary', 'pass_rate', 'Nullable(Float64)') AS PassRate,
    JSONExtract(Body, 'summary', 'spend_usd', 'Nullable(Float64)') AS SpendUsd,
    JSONExtract(Body, 'git_revision', 'Nullable(String)') AS GitRevision
FROM eval_runs FINAL
"""

_RESULTS = """
SELECT RunId, CaseId, JSONExtractUInt(Body, 'repeat') AS Repeat, SessionId, Scene, Status,
    JSONExtractString(Body, 'reason') AS Reason, nullIf(Cause, '') AS Cause,
    JSONExtract(Body, 'cause', 'evidence', 'Nullable(String)') AS Evidence
FROM eval_results FINAL
"""

_VERDICTS = """
SELECT RunId, CaseId, JSONExtractUInt(Body, 'repeat') AS Repeat, SessionId, Scene,
    verdict.1 AS Metric, JSONExtractString(verdict.2, 'status') AS Status,
    JSONExtract(verdict.2, 'value', 'Nullable(Float64)') AS Value,
    JSONExtractString(verdict.2, 'reason') AS Reason,
    JSONExtract(verdict.2, 'upstream', 'Nullable(String)') AS Upstream
FROM eval_results FINAL ARRAY JOIN JSONExtractKeysAndValuesRaw(Body, 'verdicts') AS verdict
"""
