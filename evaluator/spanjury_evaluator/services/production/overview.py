"""Production over time: traffic, spend and faults of every session, and the judge's sample."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from spanjury.attributes import Module
from spanjury_collector.store import Store
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.summary import Rate, Spend
from spanjury_evaluator.domain.trace import OTHER
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.index.checks import OVERALL
from spanjury_evaluator.services.production.window import Window, basis_of, rate_of
from spanjury_evaluator.storage.production.figures import Figures

MOST_POINTS = 72
_STEP_MINUTES = (1, 5, 15, 30, 60, 180, 360, 720, 1440)


class Point(Record):
    """One step of time. What is None or absent is unknown."""

    at: datetime  # its start
    # Of all traffic. A request is a turn, and an error is a request with a failed step.
    sessions: int = 0
    requests: int = 0
    errors: int = 0
    error_rate: float | None = None
    p50_ms: float | None = None
    p95_ms: float | None = None
    satisfaction: Rate = Rate()  # over every rated session
    response_rate: float | None = None
    usd: float | None = None  # the spend on the model calls that have a price
    unpriced_calls: int = 0
    cost: dict[str, float] = {}  # a request's mean: model_calls, tool_calls, tokens, usd
    module_ms: dict[str, float] = {}  # a request's mean exclusive time, by module and "other"
    # From here to `sampled`, an agent is one that takes steps, and a service may have several.
    agent_ms: dict[str, float] = {}  # as `module_ms`
    # These three are given for the whole window only.
    cost_by_module: dict[str, Spend] = {}
    cost_by_agent: dict[str, Spend] = {}  # calls of no named agent are under "other"
    agent_rates: dict[str, Rate] = {}  # of its sessions, those where no rule blamed a step of it
    sampled: int = 0
    # The rest is of the `checked` sessions. They are the sample, with weighted rates, where a judge
    # or the user's own metrics read it. Otherwise they are all sessions, checked by the rules.
    checked: int = 0
    judged: int = 0  # with none, `quality` is no pass rate: it is the share with no fault found
    unscored: int = 0
    skipped: int = 0  # of the unscored, those that the judge's budget left out
    lucky: int = 0  # did not fail, in spite of a faulty step such as an empty search
    quality: Rate = Rate()
    modules: dict[str, Rate] = {}
    metrics: dict[str, Rate] = {}
    causes: dict[str, int] = {}


class Overview(Record):
    step: timedelta
    total: Point
    points: tuple[Point, ...]  # every step of the window, oldest first
    agents: tuple[str, ...]  # that had traffic


def overview(store: Store, window: Window, settings: Settings | None = None) -> Overview:
    seconds = (window.end - window.start).total_seconds()
    fitting = (60 * minutes for minutes in _STEP_MINUTES if seconds <= 60 * minutes * MOST_POINTS)
    step = next(fitting, 86400 * -int(-seconds // (86400 * MOST_POINTS)))
    found: dict[int, dict[str, Any]] = defaultdict(dict)
    parameters = window.parameters(Index(store, settings).catch_up()) | {"step": step}
    for number, fields in _fields(Figures(store, parameters)):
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


def _fields(figures: Figures) -> Iterator[tuple[int, dict[str, Any]]]:
    basis = basis_of(figures)
    for row in figures.traffic_by_step():
        yield row["step"], row | _traffic(row)
    for row in figures.ratings_by_step():
        yield row["step"], {"satisfaction": rate_of(row)}
    for row in (*figures.sampled_by_step(), *figures.outcomes_by_step(basis)):
        yield row["step"], row
    yield 0, _by_part(figures)
    rates: dict[int, dict[str, Rate]] = defaultdict(dict)
    for row in figures.rates_by_step(basis):
        rates[row["step"]][row["Name"]] = rate_of(row)
    for number, named in rates.items():
        modules = {module.value: named.pop(module) for module in Module if module in named}
        yield number, {"quality": named.pop(OVERALL, Rate()), "modules": modules, "metrics": named}


def _by_part(figures: Figures) -> dict[str, Any]:
    spent: dict[str, dict[str, Spend]] = {"module": {}, "agent": {}}
    for row in figures.spend_by_part():
        spent[row["Part"]][row["Named"] or OTHER] = Spend.model_validate(row)
    return {
        "cost_by_module": {m.value: spent["module"][m] for m in Module if m in spent["module"]},
        "cost_by_agent": spent["agent"] if spent["agent"].keys() - {OTHER} else {},
        "agent_rates": {row["Name"]: rate_of(row) for row in figures.blame_by_part()},
    }


def _traffic(row: dict[str, Any]) -> dict[str, Any]:
    times = dict(zip(("p50_ms", "p95_ms"), row["times"], strict=True))
    spent, by_agent = row["spent_ms"], row["agents_spent_ms"]
    agents = sorted(by_agent, key=OTHER.__eq__) if by_agent.keys() - {OTHER} else []
    modules = [name for name in (*map(str, Module), OTHER) if name in spent]
    return {
        **{name: ms for name, ms in times.items() if not math.isnan(ms)},  # or none had a duration
        "error_rate": row["errors"] / row["requests"],
        "cost": {
            name: amount / (row["counted"][name] + row["free"].get(name, 0))
            for name, amount in row["amounts"].items()
        },
        "module_ms": {name: spent[name] / row["timed"] for name in modules},
        "agent_ms": {name: by_agent[name] / row["timed"] for name in agents},
    }


def _point(at: datetime, fields: dict[str, Any]) -> Point:
    if sessions := fields.get("sessions"):
        rated = fields.get("satisfaction", Rate()).scored
        fields["response_rate"] = min(rated / sessions, 1.0)
    return Point(at=at, **fields)
