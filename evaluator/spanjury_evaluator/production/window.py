"""A stretch of time, and the sessions and rates in it. ClickHouse does the adding up."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from spanjury.attributes import Module
from spanjury_collector.store import Store
from spanjury_evaluator.index.checks import OVERALL
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.runs.model import now
from spanjury_evaluator.runs.summary import Rate
from spanjury_evaluator.statistics import wilson

_FROM, _UNTIL = "{start:DateTime64(3, 'UTC')}", "{end:DateTime64(3, 'UTC')}"
_IN_WINDOW = f"At >= {_FROM} AND At < {_UNTIL} AND {{agent:String}} IN ('', Service)"

# Conditions on the tables of the index: its present rows, and those of them in the window.
INDEXED = "Fingerprint = {fingerprint:String} AND NOT Deleted"
TIMED = f"{INDEXED} AND Timestamp >= {_FROM} AND Timestamp < {_UNTIL}"

# Each of these has an At, and a Service: the `service.name` that production knows an agent by.
TURNS = f"""(
    SELECT *, Timestamp AS At, ServiceName AS Service FROM index_turns FINAL
    WHERE {TIMED} AND Production AND {_IN_WINDOW})"""
SESSIONS = f"""(
    SELECT *, fromUnixTimestamp64Milli(least(intDiv(LastTurnNs, 1000000), ReceivedMs), 'UTC') AS At,
        ServiceName AS Service
    FROM index_sessions FINAL WHERE {INDEXED} AND Production AND {_IN_WINDOW})"""
SAMPLED = f"""(
    SELECT *, Agent AS Service FROM sampled_sessions FINAL WHERE {_IN_WINDOW} AND NOT Replaced)"""
# Format 1 kept ratings in a table of their own, where they may have outlived their spans.
RATED = f"""(
    SELECT Timestamp AS At, ServiceName AS Service, SessionId, assumeNotNull(Liked) AS Good
    FROM index_sessions FINAL WHERE {INDEXED} AND Production AND Liked IS NOT NULL AND {_IN_WINDOW}
    UNION ALL SELECT At, Agent AS Service, SessionId, Liked FROM rated_sessions FINAL
    WHERE {_IN_WINDOW} AND SessionId NOT IN (
        SELECT SessionId FROM index_sessions FINAL
        WHERE {INDEXED} AND SessionId IN (SELECT SessionId FROM rated_sessions)))"""

# Rates come from whatever knows most: the sample if a judge or the user's own metrics read it,
# and otherwise the rules' findings on every session.
Basis = Literal["judge", "metrics", "rules"]
SCORED: dict[Basis, str] = {
    "judge": f"(SELECT * FROM {SAMPLED} WHERE Judged OR Skipped)",
    "metrics": SAMPLED,
    "rules": f"""(
        SELECT At, Service, SessionId, Status, Cause, Held, 1. AS Weight, 1. AS SampleRate,
            true AS Drawn, false AS Skipped, false AS Judged FROM {SESSIONS})""",
}
EACH_RATE = "ARRAY JOIN mapKeys(Held) AS Name, mapValues(Held) AS Ok"
TALLY = """countIf(Ok) AS passed, countIf(NOT Ok) AS failed, sumIf(Weight, Ok) AS good,
    sum(Weight) AS total, sum(Weight * Weight) AS squares"""


@dataclass(frozen=True)
class Window:
    start: datetime
    end: datetime
    agent: str | None = None  # a `service.name`

    @classmethod
    def last(cls, length: timedelta, agent: str | None = None) -> Self:
        end = now()
        return cls(end - length, end, agent)

    def parameters(self, fingerprint: str) -> dict[str, Any]:
        """For the SQL above, on the index with this fingerprint."""
        times = {name: f"{getattr(self, name).timestamp():.3f}" for name in ("start", "end")}
        return times | {"agent": self.agent or "", "fingerprint": fingerprint}


def basis_of(store: Store, parameters: Mapping[str, Any]) -> Basis:
    sql = f"""SELECT max(Judged OR Skipped), max(NOT hasAll({{ours:Array(String)}}, mapKeys(Held)))
        FROM {SAMPLED}"""
    ours = {"ours": [OVERALL, *map(str, Module), *METRICS]}
    ((judged, has_own_metrics),) = store.table(sql, {**parameters, **ours})[1]
    return "judge" if judged else "metrics" if has_own_metrics else "rules"


def rate_of(tally: Mapping[str, Any]) -> Rate:
    """The weighted rate in a row of TALLY, with the interval that its effective size allows."""
    rate = min(tally["good"] / tally["total"], 1.0)
    low, high = wilson(rate, tally["total"] ** 2 / tally["squares"])
    return Rate(passed=tally["passed"], failed=tally["failed"], rate=rate, low=low, high=high)
