"""Production over time: traffic from every span, and quality and cost from the sample."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from spanjury.attributes import Module
from spanjury_collector.store import Store
from spanjury_evaluator.model import Record
from spanjury_evaluator.production.ledger import OVERALL
from spanjury_evaluator.production.window import (
    IS_REQUEST,
    OUTCOMES,
    RATED,
    SAMPLED,
    SPANS,
    TALLY,
    Window,
    rate_of,
)
from spanjury_evaluator.runs.summary import Rate

MOST_POINTS = 72
_STEP_MINUTES = (1, 5, 15, 30, 60, 180, 360, 720, 1440)

# Each query also gives the whole window's figures, in a row whose step is 0.
_STEP = "intDiv(toUnixTimestamp(At), {step:UInt32}) + 1 AS step"
_TRAFFIC = f"""
SELECT {_STEP}, count() AS requests, uniqCombined64(Session) AS sessions, sum(Failed) AS errors,
    quantiles(0.5, 0.95)(Lasted / 1e6) AS times, groupUniqArray(100)(Agent) AS agents
FROM (
    SELECT min(Timestamp) AS At, max(StatusCode = 'Error') AS Failed,
        maxOrNullIf(Duration, NOT Untimed) AS Lasted, argMin(ServiceName, Timestamp) AS Agent,
        maxIf(cityHash64(SessionId), notEmpty(SessionId)) AS Named,
        if(Named = 0, TraceKey, Named) AS Session
    FROM {SPANS} GROUP BY TraceKey HAVING {IS_REQUEST}
) WHERE {{agent:String}} IN ('', Agent) GROUP BY ROLLUP(step)
"""
_SAMPLE = f"""
SELECT {_STEP}, count() AS sampled, countIf(Status = 'unscored') AS unscored,
    countIf(Skipped) AS skipped, sumMapIf(map(Cause, 1), Cause != '') AS causes,
    sumMap(Amounts.keys, arrayMap(x -> x * Weight, Amounts.values)) AS amounts,
    sumMap(Requests.keys, arrayMap(x -> x * Weight, Requests.values)) AS requests
FROM {SAMPLED} GROUP BY ROLLUP(step)
"""
_QUALITY = f"""
SELECT {_STEP}, Name, {TALLY} FROM {OUTCOMES} GROUP BY GROUPING SETS ((step, Name), (Name))
"""
_RATINGS = f"""
SELECT {_STEP}, countIf(Liked) AS passed, countIf(NOT Liked) AS failed, passed AS good,
    count() AS total, total AS squares
FROM {RATED} GROUP BY ROLLUP(step) HAVING total > 0
"""


class Point(Record):
    """One step of time. What is None or absent is unknown."""

    at: datetime  # its start
    # Of all traffic. A request is a trace, and an error is a request with a failed span.
    sessions: int = 0
    requests: int = 0
    errors: int = 0
    error_rate: float | None = None
    p50_ms: float | None = None
    p95_ms: float | None = None
    satisfaction: Rate = Rate()  # over every rated session
    response_rate: float | None = None
    # Of the sample. Counts are of sampled sessions; rates and amounts are weighted.
    sampled: int = 0
    unscored: int = 0
    skipped: int = 0  # of the unscored, those that the judge's budget left out
    quality: Rate = Rate()
    modules: dict[str, Rate] = {}
    metrics: dict[str, Rate] = {}
    causes: dict[str, int] = {}
    usd: float | None = None  # the estimated spend of all traffic
    cost: dict[str, float] = {}  # a request's mean: model_calls, tool_calls, tokens, usd
    module_ms: dict[str, float] = {}  # a request's mean exclusive time, by module and "other"


class Overview(Record):
    step: timedelta
    total: Point
    points: tuple[Point, ...]  # every step of the window, oldest first
    agents: tuple[str, ...]  # that had traffic


def overview(store: Store, window: Window) -> Overview:
    seconds = (window.end - window.start).total_seconds()
    fitting = (60 * minutes for minutes in _STEP_MINUTES if seconds <= 60 * minutes * MOST_POINTS)
    step = next(fitting, 86400 * -int(-seconds // (86400 * MOST_POINTS)))
    found: dict[int, dict[str, Any]] = defaultdict(dict)
    for number, fields in _figures(store, window.parameters | {"step": step}):
        found[number] |= fields
    agents = found[0].pop("agents", ())
    first, last = (int(at.timestamp() // step) for at in (window.start, window.end))
    return Overview(
        step=timedelta(seconds=step),
        total=_point(window.start, found[0]),
        points=tuple(
            _point(datetime.fromtimestamp(number * step, UTC), found[number + 1])
            for number in range(first, last + 1)
        ),
        agents=tuple(sorted(agents)),
    )


def _figures(store: Store, parameters: dict[str, Any]) -> Iterator[tuple[int, dict[str, Any]]]:
    for row in store.query(_TRAFFIC, parameters):
        if row["requests"]:
            times = {
                name: ms
                for name, ms in zip(("p50_ms", "p95_ms"), row["times"], strict=True)
                if not math.isnan(ms)  # no request had a duration
            }
            yield row["step"], row | times | {"error_rate": row["errors"] / row["requests"]}
    for row in store.query(_RATINGS, parameters):
        yield row["step"], {"satisfaction": rate_of(row)}
    for row in store.query(_SAMPLE, parameters):
        amounts, requests = (dict(zip(*row.pop(n), strict=True)) for n in ("amounts", "requests"))
        yield row["step"], row | _means(amounts, requests)
    rates: dict[int, dict[str, Rate]] = defaultdict(dict)
    for row in store.query(_QUALITY, parameters):
        rates[row["step"]][row["Name"]] = rate_of(row)
    for number, named in rates.items():
        modules = {module.value: named.pop(module) for module in Module if module in named}
        yield number, {"quality": named.pop(OVERALL, Rate()), "modules": modules, "metrics": named}


def _means(amounts: dict[str, float], requests: dict[str, float]) -> dict[str, Any]:
    timed = amounts.pop("timed", 0)
    modules = [name for name in (*map(str, Module), "other") if f"{name}_ms" in amounts]
    return {
        "module_ms": {name: amounts.pop(f"{name}_ms") / timed for name in modules},
        "cost": {name: amount / requests[name] for name, amount in amounts.items()},
        "usd": amounts.get("usd"),
    }


def _point(at: datetime, fields: dict[str, Any]) -> Point:
    if sessions := fields.get("sessions"):
        rated = fields.get("satisfaction", Rate()).scored
        fields["response_rate"] = min(rated / sessions, 1.0)
    return Point(at=at, **fields)
