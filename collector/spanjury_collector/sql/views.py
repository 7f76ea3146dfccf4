"""The views that people query. Those over the index show what the Python reader found."""

from spanjury_collector.phrases import Phrase
from spanjury_collector.sql.columns import derived_columns

DESCRIPTIONS = {
    "sessions": Phrase("One row a session"),
    "turns": Phrase("One row a turn"),
    "steps": Phrase("One row a step of a turn"),
    "model_calls": Phrase("One row a model call"),
    "tool_calls": Phrase("One row a tool call"),
    "module_latency": Phrase("Exclusive time of each module in each turn"),
    "findings": Phrase("One row a fault that the rules found"),
    "failures": Phrase("One row a failed production session"),
    "issues": Phrase("One row an issue in production"),
    "runs": Phrase("One row an evaluation run"),
    "results": Phrase("One row for each case and repeat of a run"),
    "verdicts": Phrase("One row for each metric of each result"),
    "spans": Phrase("One row a distinct span, as it was sent"),
    "logs": Phrase("One row a distinct log record"),
    "index_status": Phrase("How far the indexer has got"),
}

# A view takes no arguments, so a query chooses its index with a setting that every server has.
# Other clients get the one that `serve` keeps up, or else the one that was used last.
_CHOICE = "index:"
_FINGERPRINT = f"""if(startsWith(getSetting('log_comment'), '{_CHOICE}'),
    substring(getSetting('log_comment'), {len(_CHOICE) + 1}),
    (SELECT argMax(Fingerprint, (FollowedAt > now() - 3600, SavedAt)) FROM index_cursors FINAL))"""
_CURRENT = f"Fingerprint = {_FINGERPRINT} AND NOT Deleted"
_TOKENS = "InputTokens, OutputTokens, CachedTokens, CacheWriteTokens, ReasoningTokens"

INDEXED_VIEWS = {
    "sessions": f"""
SELECT Timestamp, SessionId, ServiceName, UserId, RunId, Turns, ModelCalls, CallsWithUsage,
    {_TOKENS}, ToolCalls, FailedToolCalls, FailedTurns,
    fromUnixTimestamp64Nano(EndNs, 'UTC') AS EndedAt, Agent, Agents, Tools, ServiceVersion, Usd,
    UnpricedCalls, Complete, Liked, nullIf(Cause, '') AS Cause, Error
FROM index_sessions FINAL WHERE {_CURRENT}""",
    "turns": f"""
SELECT Timestamp, SessionId, Position AS Turn, TraceId, SpanId, ServiceName, Agent, Input, Output,
    Error, DurationMs, FirstTokenMs, Usd, UnpricedCalls
FROM index_turns FINAL WHERE {_CURRENT}""",
    "steps": f"""
SELECT Timestamp, SessionId, Turn, TraceId, SpanId, ParentSpanId, ServiceName, Agent, Kind, Name,
    Module, Input, Output, Ok, Error, DurationMs, ExclusiveMs, Usd
FROM index_steps FINAL WHERE {_CURRENT}""",
    "model_calls": f"""
SELECT Timestamp, SessionId, TraceId, SpanId, ServiceName, Model, Module, {_TOKENS}, FirstTokenMs,
    DurationMs, Ok, Requests, Agent, Usd
FROM index_steps FINAL WHERE {_CURRENT} AND Kind = 'model'""",
    "tool_calls": f"""
SELECT Timestamp, SessionId, TraceId, SpanId, ServiceName, Name AS Tool, Input AS Arguments, Ok,
    Error, Mocked, DurationMs, Agent
FROM index_steps FINAL WHERE {_CURRENT} AND Kind = 'tool'""",
    # Day is written in terms of the table's key, so that a filter on it skips other days.
    "module_latency": f"""
SELECT toDate(toStartOfMinute(Timestamp)) AS Day, Timestamp, SessionId, TraceId, ServiceName,
    Module, Ms, Agent
FROM index_turns FINAL ARRAY JOIN ModuleMs.keys AS Module, ModuleMs.values AS Ms
WHERE {_CURRENT}""",
    "findings": f"""
SELECT Timestamp, SessionId, Turn, SpanId, ServiceName, Agent, Module, Kind, Step, IsCause,
    Evidence, Facts, Origin, Certainty
FROM index_findings FINAL WHERE {_CURRENT}""",
    "failures": f"""
SELECT Timestamp, SessionId, Issue, ServiceName, nullIf(ServiceVersion, '') AS ServiceVersion,
    Agent, Module, Origin, Certainty, Kind, Tool, JSONExtractString(Fault, 'evidence') AS Evidence,
    InputTokens, OutputTokens, Usd, UnpricedCalls
FROM index_failures FINAL WHERE {_CURRENT}""",
    "issues": f"""
SELECT Issue, Agent, Origin, Kind, Tool, count() AS Sessions,
    nullIf(uniqExact(UserHash), 0) AS Users,
    min(Timestamp) AS FirstSeen, max(Timestamp) AS LastSeen,
    sum(InputTokens) AS InputTokens, sum(OutputTokens) AS OutputTokens, sum(Usd) AS Usd,
    sum(UnpricedCalls) AS UnpricedCalls, argMax(SessionId, Timestamp) AS Example
FROM index_failures FINAL WHERE {_CURRENT} GROUP BY Issue, Agent, Origin, Kind, Tool""",
}


def choosing(fingerprint: str) -> dict[str, str]:
    """The settings under which the views show this index."""
    return {"log_comment": _CHOICE + fingerprint}


def views() -> dict[str, str]:
    stated = ", ".join(f"{value} AS {name}" for name, (_, value) in derived_columns().items())
    stored = "* REPLACE (if(Untimed, NULL, Duration) AS Duration)"
    return {
        "spans": f"SELECT {stored}, {stated} FROM otel_traces FINAL",
        "logs": "SELECT * EXCEPT (RecordId, Position) FROM otel_logs FINAL",
        **INDEXED_VIEWS,
        "index_status": _INDEX_STATUS,
        "runs": _RUNS,
        "results": _RESULTS,
        "verdicts": _VERDICTS,
    }


_INDEX_STATUS = f"""
SELECT Fingerprint, toBool(Fingerprint = {_FINGERPRINT}) AS Shown,
    toDateTime(CheckedAt, 'UTC') AS CheckedAt, Waiting,
    if(Waiting = 0, NULL, Oldest) AS WaitingSince
FROM index_cursors FINAL LEFT JOIN (
    SELECT toString(Fingerprint) AS Fingerprint, uniqExact(SessionId) AS Waiting,
        toDateTime(intDiv(min(QueuedAt), 1000000), 'UTC') AS Oldest
    FROM index_queue FINAL WHERE NOT Done GROUP BY Fingerprint
) AS queue USING Fingerprint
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
    JSONExtract(Body, 'git_revision', 'Nullable(String)') AS GitRevision,
    JSONExtractUInt(Body, 'summary', 'unpriced_calls') AS UnpricedCalls
FROM eval_runs FINAL
"""

_RESULTS = """
SELECT RunId, CaseId, JSONExtractUInt(Body, 'repeat') AS Repeat, SessionId, Scene, Status,
    JSONExtractString(Body, 'reason') AS Reason, nullIf(Cause, '') AS Cause,
    JSONExtract(Body, 'cause', 'evidence', 'Nullable(String)') AS Evidence,
    JSONExtract(Body, 'cause', 'origin', 'Nullable(String)') AS Origin,
    JSONExtract(Body, 'cause', 'certainty', 'Nullable(String)') AS Certainty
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
