"""A run's figures by name, as gates, trends and comparisons call them."""

from dataclasses import dataclass

from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.aggregate import COSTS, LATENCIES
from spanjury_evaluator.domain.summary import Rate, Summary
from spanjury_evaluator.domain.text import did_you_mean
from spanjury_evaluator.domain.units import Unit

PASS_RATE = "pass_rate"
RUBRIC = "rubric"  # the rubric's total; its dimensions are named `rubric_...`
LATENCY_NAMES = tuple(f"{name}_ms" for name in LATENCIES)


@dataclass(frozen=True)
class Figure:
    value: float
    unit: Unit
    low: float | None = None  # 95% interval
    high: float | None = None


def unit_of_amount(name: str) -> Unit:
    return "ms" if name in LATENCY_NAMES else "usd" if name == "usd" else "number"


def is_rating(metric: str, profile: str | None) -> bool:
    return profile == RUBRIC and metric.partition("_")[0] == RUBRIC


def figures(summary: Summary) -> dict[str, Figure]:
    """Every figure that the run has a value for."""
    found = {}
    headline = Rate(rate=summary.pass_rate, low=summary.low, high=summary.high)
    for name, rate in {PASS_RATE: headline, **summary.modules, **summary.metrics}.items():
        if rate.rate is not None:
            found[name] = Figure(rate.rate, "share", rate.low, rate.high)
        if rate.mean is not None:
            found[f"{name}.mean"] = Figure(rate.mean, "number")
    for name in ("pass_at_k", "pass_all_k"):
        if (share := getattr(summary, name)) is not None:
            found[name] = Figure(share, "share")
    latency = {f"{name}_ms": spread for name, spread in summary.latency.items()}
    for name, spread in (summary.cost | latency).items():
        unit = unit_of_amount(name)
        found[name] = found[f"{name}.mean"] = Figure(spread.mean, unit)
        found[f"{name}.p50"] = Figure(spread.p50, unit)
        found[f"{name}.p95"] = Figure(spread.p95, unit)
    return found


def check_name(name: str, *summaries: Summary) -> None:
    """Refuse a name that is misspelt, as opposed to one that merely has no value in these runs."""
    known = {PASS_RATE, *COSTS, *LATENCY_NAMES}
    known |= {
        f"{amount}.{part}" for amount in known - {PASS_RATE} for part in ("mean", "p50", "p95")
    }
    for summary in summaries:
        known |= {*figures(summary), *summary.metrics, *summary.modules}
        known |= {f"{metric}.mean" for metric in summary.metrics}
    if name not in known:
        hint = did_you_mean(name, sorted(known, key=lambda each: ("." in each, each)))
        raise UserError("no figure {name!r} was measured; {hint}", name=name, hint=hint)
