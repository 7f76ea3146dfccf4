"""Queries that people often want."""

from dataclasses import dataclass

from spanjury_collector.phrases import Phrase


@dataclass(frozen=True)
class Recipe:
    name: str
    shows: Phrase
    sql: str


_LATEST_RUN = "(SELECT argMax(RunId, Timestamp) FROM runs WHERE Kind != 'sample')"

COOKBOOK = (
    Recipe(
        "recent-sessions",
        Phrase("The latest sessions"),
        """SELECT max(Timestamp) AS Latest, SessionId, any(ServiceName) AS Service
FROM spans
WHERE SessionId != ''
GROUP BY SessionId ORDER BY Latest DESC LIMIT 20""",
    ),
    Recipe(
        "latency-by-module",
        Phrase("Today's latency by module"),
        """SELECT Module, count() AS Traces, round(avg(Ms), 1) AS MeanMs,
    round(quantilesExact(0.5, 0.95)(Ms)[1], 1) AS P50Ms,
    round(quantilesExact(0.5, 0.95)(Ms)[2], 1) AS P95Ms
FROM module_latency
WHERE Day = today()
GROUP BY Module ORDER BY MeanMs DESC""",
    ),
    Recipe(
        "slowest-traces",
        Phrase("Today's slowest traces, and the module that took longest"),
        """SELECT SessionId, TraceId, round(sum(Ms)) AS TotalMs, argMax(Module, Ms) AS Slowest
FROM module_latency
WHERE Day = today()
GROUP BY SessionId, TraceId ORDER BY TotalMs DESC LIMIT 20""",
    ),
    Recipe(
        "tokens-by-model",
        Phrase("Tokens by day and model"),
        """SELECT toDate(Timestamp) AS Day, Model, count() AS Calls, sum(InputTokens) AS Input,
    sum(CachedTokens) AS Cached, sum(OutputTokens) AS Output
FROM model_calls
WHERE Timestamp > now() - INTERVAL 7 DAY
GROUP BY Day, Model ORDER BY Day DESC, Input DESC""",
    ),
    Recipe(
        "first-token",
        Phrase("Time to first token and failures, by model"),
        """SELECT Model, count() AS Calls, countIf(NOT Ok) AS Failed,
    round(median(FirstTokenMs)) AS P50Ms, round(quantile(0.95)(FirstTokenMs)) AS P95Ms
FROM model_calls
WHERE Timestamp > now() - INTERVAL 1 DAY
GROUP BY Model ORDER BY Calls DESC""",
    ),
    Recipe(
        "costly-sessions",
        Phrase("The sessions that used the most tokens"),
        """SELECT SessionId, count() AS Calls, sum(InputTokens + OutputTokens) AS Tokens
FROM model_calls
WHERE Timestamp > now() - INTERVAL 1 DAY
GROUP BY SessionId ORDER BY Tokens DESC LIMIT 20""",
    ),
    Recipe(
        "tool-health",
        Phrase("Each tool's success rate and latency"),
        """SELECT Tool, count() AS Calls, round(avg(Ok), 3) AS SuccessRate,
    round(quantile(0.95)(DurationMs)) AS P95Ms
FROM tool_calls
WHERE Timestamp > now() - INTERVAL 1 DAY AND NOT Mocked
GROUP BY Tool ORDER BY SuccessRate, Calls DESC""",
    ),
    Recipe(
        "tool-errors",
        Phrase("The latest failed tool calls"),
        """SELECT Timestamp, SessionId, Tool, Arguments, leftUTF8(Error, 200) AS Reason
FROM tool_calls
WHERE Timestamp > now() - INTERVAL 1 DAY AND NOT Ok
ORDER BY Timestamp DESC LIMIT 50""",
    ),
    Recipe(
        "tool-loops",
        Phrase("The same tool call repeated within a trace"),
        """SELECT SessionId, TraceId, Tool, Arguments, count() AS Times
FROM tool_calls
WHERE Timestamp > now() - INTERVAL 1 DAY AND Arguments IS NOT NULL
GROUP BY SessionId, TraceId, Tool, Arguments HAVING Times > 1
ORDER BY Times DESC LIMIT 50""",
    ),
    Recipe(
        "run-history",
        Phrase("Pass rate, run by run"),
        """SELECT Timestamp, RunId, Agent, Scope, Basis, Cases, Passed, Failed, Unscored, PassRate
FROM runs
ORDER BY Timestamp DESC LIMIT 20""",
    ),
    Recipe(
        "failure-causes",
        Phrase("Which module broke in the latest run"),
        f"""SELECT Cause, uniqExact(CaseId) AS Cases, any(Evidence) AS Example
FROM results
WHERE RunId = {_LATEST_RUN} AND Status = 'fail'
GROUP BY Cause ORDER BY Cases DESC""",
    ),
    Recipe(
        "weakest-metrics",
        Phrase("The latest run's weakest metrics"),
        f"""SELECT Metric, countIf(Status = 'pass') AS Passed, count() AS Scored,
    round(Passed / Scored, 3) AS Rate
FROM verdicts
WHERE RunId = {_LATEST_RUN}
    AND Status IN ('pass', 'fail') AND Upstream IS NULL
GROUP BY Metric ORDER BY Rate, Metric""",
    ),
)
