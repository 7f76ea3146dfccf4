"""Counting production's failures by issue. Times are in milliseconds."""

from collections.abc import Mapping, Sequence
from typing import Any

from spanjury_collector.store import Store
from spanjury_evaluator.storage.production.sources import INDEXED

Rows = list[dict[str, Any]]

MOST_SETUPS = 10  # versions, prompts or names that are told apart among an issue's failures
_ISSUES_A_QUERY = 250

_SERVICE = "({every_service:Bool} OR ServiceName = {service:String})"
_FAILURES = f"index_failures FINAL WHERE {INDEXED} AND {_SERVICE} AND {{id:String}} IN ('', Issue)"
_SESSION_MS = "least(intDiv(StartNs, 1000000), ReceivedMs)"
# What was seen before `since` still decides when an issue was first seen.
_ISSUES = f"""
WITH AtMs >= {{since:Int64}} AS Counted
SELECT Issue AS id, countIf(Counted) AS count, min(AtMs) AS first, max(AtMs) AS last,
    count() AS ever, argMin((SessionId, ServiceName, ServiceVersion, Prompt), AtMs) AS onset,
    uniqExactIf(UserHash, Counted) AS users, groupUniqArrayIf(20)(ServiceName, Counted) AS services,
    sumMapIf([toString(Module)], [1], Counted) AS modules,
    groupUniqArray(Certainty) AS certainties, groupUniqArray({MOST_SETUPS + 1})(Names) AS names,
    sumIf(ModelCalls, Counted) AS model_calls, sumIf(UnpricedCalls, Counted) AS unpriced_calls,
    sumIf(InputTokens, Counted) AS input_tokens, sumIf(OutputTokens, Counted) AS output_tokens,
    sumIf(Usd, Counted) AS usd,
    countResample(0, {{steps:UInt32}}, 1)(
        least(toInt64(floor((AtMs - {{start:Int64}}) / {{step:Float64}})), {{steps:UInt32}} - 1)
    ) AS trend,
    arrayMap(ns -> -ns, groupArraySortedIf({{examples:UInt32}})(-StartNs, Counted)) AS latest,
    groupUniqArray({MOST_SETUPS + 1})(ServiceVersion) AS versions,
    groupUniqArray({MOST_SETUPS + 1})(Prompt) AS prompts,
    count() OVER () AS issues, sum(count) OVER () AS failed
FROM {_FAILURES} GROUP BY Issue HAVING count > 0
ORDER BY has({{decided:Array(String)}}, Issue) DESC, count DESC, id LIMIT {{most:UInt32}}"""
# The minutes are the table's key, so that few rows' causes are read.
_EXAMPLES = f"""
WITH {{times:Array(Int64)}} AS Times
SELECT Issue, SessionId, Fault FROM {_FAILURES} AND has({{ids:Array(String)}}, Issue)
    AND AtMs >= {{since:Int64}} AND StartNs IN (SELECT arrayJoin(Times))
    AND toStartOfMinute(Timestamp) IN (
        SELECT toStartOfMinute(fromUnixTimestamp64Nano(arrayJoin(Times), 'UTC')))
ORDER BY StartNs DESC, SessionId LIMIT {{examples:UInt32}} BY Issue"""
_SETUPS = f"""
SELECT ServiceName, roundDown({_SESSION_MS}, {{times:Array(Int64)}}) AS After,
    if(has({{versions:Array(String)}}, ifNull(ServiceVersion, '')), ServiceVersion,
        if(ServiceVersion IS NULL, NULL, '')) AS Named,
    mapApply((agent, sum) -> (agent, sum * has({{prompts:Array(UInt32)}}, sum)), Prompts) AS Known,
    count()
FROM index_sessions FINAL WHERE {INDEXED} AND Production
GROUP BY ServiceName, After, Named, Known"""


class IssueStorage:
    """The failures in one index; those of one service, and of one issue, if these are given."""

    def __init__(
        self, store: Store, fingerprint: str, service: str | None = None, id: str | None = None
    ) -> None:
        self._store = store
        self._values = {"fingerprint": fingerprint, "service": service or "", "id": id or ""}
        self._values["every_service"] = str(service is None).lower()

    def traffic(self) -> tuple[int, int] | None:
        """When the first session began, and the last turn. Replaced rows may widen this."""
        sql = f"""
        SELECT count(), min({_SESSION_MS}), max(least(intDiv(LastTurnNs, 1000000), ReceivedMs))
        FROM index_sessions WHERE {INDEXED} AND Production AND {_SERVICE}"""
        ((sessions, first, last),) = self._store.table(sql, self._values)[1]
        return (first, last) if sessions else None

    def issues(self, **values: Any) -> Rows:
        """Those that are `decided`, then the largest, `most` in all."""
        return self._store.query(_ISSUES, self._values | values)

    def examples(self, issues: Rows, since: int, most: int) -> dict[str, list[tuple[str, str]]]:
        """For these rows of `issues`, the latest sessions with their causes."""
        found: dict[str, list[tuple[str, str]]] = {}
        for start in range(0, len(issues), _ISSUES_A_QUERY):
            rows = issues[start : start + _ISSUES_A_QUERY]
            ids, times = [row["id"] for row in rows], [ns for row in rows for ns in row["latest"]]
            values = self._values | {"ids": ids, "times": times, "since": since, "examples": most}
            for id, session, fault in self._store.table(_EXAMPLES, values)[1]:
                found.setdefault(id, []).append((session, fault))
        return found

    def setups(
        self, times: Sequence[int], versions: Sequence[str], prompts: Sequence[int]
    ) -> Sequence[Sequence[Any]]:
        """Sessions by service, the last of `times` that they came after, version and prompts.

        A version that is not listed reads as "", and such a prompt as 0.
        """
        values = {"times": sorted({-(2**62), *times}), "versions": versions, "prompts": prompts}
        return self._store.table(_SETUPS, self._values | values)[1]

    def sessions(self, most: int) -> list[str]:
        """The latest first."""
        sql = f"SELECT SessionId FROM {_FAILURES} ORDER BY AtMs DESC, SessionId LIMIT {most:d}"
        return [id for (id,) in self._store.table(sql, self._values)[1]]

    def recent(self, since: int, resolved: Mapping[str, int], examples: int) -> Rows:
        """Each service's failures of each issue since that time, and since it was `resolved`."""
        sql = f"""
        SELECT ServiceName AS service, Issue AS id, count() AS count,
            groupArraySorted({examples:d})((-AtMs, SessionId)).2 AS examples
        FROM {_FAILURES} AND Timestamp >= fromUnixTimestamp64Milli({{since:Int64}})
            AND AtMs > {{since:Int64}}
            AND AtMs > {{times:Array(Int64)}}[indexOf({{ids:Array(String)}}, Issue)]
        GROUP BY service, id ORDER BY count DESC, service, id"""
        values = {"since": since, "ids": list(resolved), "times": list(resolved.values())}
        return self._store.query(sql, self._values | values)
