"""Adding up the sessions of a window."""

from collections.abc import Mapping, Sequence
from typing import Any

from spanjury_collector.store import Store
from spanjury_evaluator.storage.production.sources import (
    MODEL_CALLS,
    RATED,
    SAMPLED,
    SCORED,
    SESSIONS,
    TURNS,
    Basis,
)

Rows = list[dict[str, Any]]

EXAMPLES = 3

_EACH_RATE = "ARRAY JOIN mapKeys(Held) AS Name, mapValues(Held) AS Ok"
_TALLY = """countIf(Ok) AS passed, countIf(NOT Ok) AS failed, sumIf(Weight, Ok) AS good,
    sum(Weight) AS total, sum(Weight * Weight) AS squares"""
_RATINGS_TALLY = """countIf(Good) AS passed, countIf(NOT Good) AS failed, passed AS good,
    count() AS total, total AS squares"""
_LATEST = f"groupArraySortedIf({EXAMPLES})((-toUnixTimestamp64Milli(At), SessionId)"
_STEP = "intDiv(toUnixTimestamp(At), {step:UInt32}) + 1 AS step"
# A turn has a Cost only where its trace is whole, and only then are its modules' times known.
_TRAFFIC = f"""
SELECT {_STEP}, count() AS requests, uniqCombined64(SessionId) AS sessions, sum(Failed) AS errors,
    quantiles(0.5, 0.95)(DurationMs) AS times, groupUniqArray(100)(Service) AS agents,
    sum(Usd) AS usd, sum(UnpricedCalls) AS unpriced_calls, sumMap(Cost) AS amounts,
    countMap(Cost) AS counted,
    sumMapIf(Free, Service IN (SELECT Service FROM {TURNS} WHERE Cost['model_calls'] > 0)) AS free,
    sumMapIf(ModuleMs, notEmpty(Cost)) AS spent_ms, sumMap(AgentMs) AS agents_spent_ms,
    countIf(notEmpty(Cost) AND notEmpty(ModuleMs)) AS timed
FROM {TURNS} GROUP BY ROLLUP(step) HAVING requests > 0
"""


class Figures:
    """Those by step of time need the parameter `step`, and give the whole window's as step 0."""

    def __init__(self, store: Store, parameters: Mapping[str, Any]) -> None:
        self._store, self._parameters = store, parameters

    def basis(self, built_in: Sequence[str]) -> Basis:
        """`built_in` are the names of the rates that the index has too."""
        sql = f"""SELECT max(Judged OR Skipped),
            max(NOT hasAll({{built_in:Array(String)}}, mapKeys(Held))) FROM {SAMPLED}"""
        values = {**self._parameters, "built_in": built_in}
        ((judged, has_own_metrics),) = self._store.table(sql, values)[1]
        return "judge" if judged else "metrics" if has_own_metrics else "rules"

    def traffic_by_step(self) -> Rows:
        return self._rows(_TRAFFIC)

    def sampled_by_step(self) -> Rows:
        return self._rows(
            f"SELECT {_STEP}, count() AS sampled FROM {SAMPLED} GROUP BY ROLLUP(step)"
        )

    def outcomes_by_step(self, basis: Basis) -> Rows:
        return self._rows(f"""
        SELECT {_STEP}, count() AS checked, countIf(Judged) AS judged,
            countIf(Status = 'unscored') AS unscored, countIf(Skipped) AS skipped,
            countIf(Status = 'pass' AND has(mapValues(Held), false)) AS lucky,
            sumMapIf(map(toString(Cause), 1), Cause != '') AS causes
        FROM {SCORED[basis]} GROUP BY ROLLUP(step)""")

    def rates_by_step(self, basis: Basis) -> Rows:
        return self._rows(f"""
        SELECT {_STEP}, Name, {_TALLY} FROM {SCORED[basis]} {_EACH_RATE}
        GROUP BY GROUPING SETS ((step, Name), (Name))""")

    def ratings_by_step(self) -> Rows:
        return self._rows(
            f"SELECT {_STEP}, {_RATINGS_TALLY} FROM {RATED} GROUP BY ROLLUP(step) HAVING total > 0"
        )

    def spend_by_part(self) -> Rows:
        """A row for each module and for each of the agents that take steps within a service."""
        return self._rows(f"""
        SELECT part.1 AS Part, part.2 AS Named, count() AS model_calls,
            countIf(Usd IS NULL) AS unpriced_calls, sum(InputTokens) AS input_tokens,
            sum(OutputTokens) AS output_tokens, sum(Usd) AS usd
        FROM {MODEL_CALLS} ARRAY JOIN [('module', Module), ('agent', Agent)] AS part
        GROUP BY Part, Named ORDER BY model_calls DESC, Named""")

    def blame_by_part(self) -> Rows:
        """For each such agent, by the rules. A failure in no agent's step clears none of them."""
        return self._rows(f"""
        SELECT Name, {_TALLY} FROM (
            SELECT arrayJoin(Agents) AS Name, ifNull(CauseAgent != Name, true) AS Ok, 1 AS Weight
            FROM {SESSIONS} WHERE Status = 'pass' OR CauseAgent IS NOT NULL
        ) GROUP BY Name ORDER BY total DESC, Name""")

    def rates_by_agent(self, basis: Basis) -> Rows:
        return self._rows(f"""
        SELECT Service, Name, {_TALLY}, countIf(Drawn) AS drawn, min(SampleRate) AS sample_rate,
            countIf(Judged) AS judged, {_LATEST}, NOT Ok).2 AS examples
        FROM {SCORED[basis]} {_EACH_RATE} GROUP BY Service, Name""")

    def ratings_by_agent(self) -> Rows:
        return self._rows(f"""
        SELECT Service, {_RATINGS_TALLY}, total AS drawn, 1 AS sample_rate, 0 AS judged,
            {_LATEST}, NOT Good).2 AS examples
        FROM {RATED} GROUP BY Service""")

    def _rows(self, sql: str) -> Rows:
        return self._store.query(sql, self._parameters)
