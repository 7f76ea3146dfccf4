"""A run's figures by name, as gates, trends and comparisons call them, and how each is written."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.aggregate import COSTS, LATENCIES
from spanjury_evaluator.domain.summary import Rate, Summary

Unit = Literal["share", "number", "usd", "ms"]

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
        close = get_close_matches(name, sorted(known), 3)
        hint = f"did you mean {' or '.join(close)}?" if close else "try pass_rate or end_to_end_ms"
        raise UserError(f"no figure {name!r} was measured; {hint}")


def show(value: float | None, unit: Unit) -> str:
    if value is None:
        return "n/a"
    if unit == "share":
        # Rounding must not hide the last failure or the only pass.
        percent = value * 100 if value in (0, 1) else min(max(value * 100, 0.1), 99.9)
        return f"{percent:.1f}".removesuffix(".0") + "%"
    if unit == "ms":
        return f"{value / 1000:,.2f} s" if value >= 1000 else f"{_digits(value)} ms"
    return f"${_digits(value, 8)}" if unit == "usd" else _digits(value)


def show_change(change: float | None, unit: Unit) -> str:
    """With its sign. A change in a share is in percentage points."""
    if change is None:
        return "n/a"
    size = abs(change)
    text = f"{size * 100:.1f}".removesuffix(".0") + " pt" if unit == "share" else show(size, unit)
    return ("" if not text.strip("$0. mspt") else "-" if change < 0 else "+") + text


def _digits(value: float, places: int = 3) -> str:
    """Three significant digits or all the whole ones, never with an exponent."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{float(f'{value:.3g}'):.{places}f}".rstrip("0").rstrip(".")
