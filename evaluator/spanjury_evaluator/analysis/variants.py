"""Several variants of an agent on the same cases: quality, cost and latency side by side."""

from collections import Counter
from collections.abc import Sequence

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.analysis.pairing import difference, unlike_amounts
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.summary import Summary

# Differences smaller than these are ties, so that timing noise marks no variant as beaten.
COST_TIE = 0.05
LATENCY_TIE = 0.1
LATENCY_TIE_MS = 20.0


class Variant(Record):
    label: str
    run_id: str
    passed: int  # with repeats, these two count plays
    total: int
    missing: int  # unscored and cancelled cases
    pass_rate: float | None
    low: float | None
    high: float | None
    cost: float | None  # a request, in the table's `cost_name`
    latency_ms: float | None  # the mean, end to end
    p95_ms: float | None
    beaten_by: tuple[str, ...] = ()  # no worse on any of the three, and better on one


class VariantTable(Record):
    cost_name: str | None  # "usd", "tokens" or "model_calls": the first that every variant has
    variants: tuple[Variant, ...]


def side_by_side(runs: Sequence[Run]) -> VariantTable:
    """Raises `UserError` unless all runs scored the same cases in the same way."""
    for run in runs[1:]:
        other_cases = (
            Phrase("their cases differ") if run.dataset_hash != runs[0].dataset_hash else None
        )
        if reason := difference(runs[0], run) or other_cases:
            raise UserError(
                "runs {first} and {run} cannot be compared: {reason}",
                first=runs[0].id,
                run=run.id,
                reason=reason,
            )
    mixes = "cost" in unlike_amounts(*runs)
    costs = [{} if mixes else _costs(run.summary) for run in runs]
    shared = (name for name in ("usd", "tokens", "model_calls") if all(name in c for c in costs))
    cost_name = next(shared, None)
    variants = [
        _variant(label, run, cost.get(cost_name or ""))
        for label, run, cost in zip(_labels(runs), runs, costs, strict=True)
    ]
    marked = (
        one.model_copy(update={"beaten_by": tuple(v.label for v in variants if _beats(v, one))})
        for one in variants
    )
    return VariantTable(cost_name=cost_name, variants=tuple(marked))


def _labels(runs: Sequence[Run]) -> list[str]:
    labels = [run.variant or run.name or run.agent for run in runs]
    if len({run.agent for run in runs}) > 1:
        labels = [f"{run.agent} {run.variant or ''}".strip() for run in runs]
    uses = Counter(labels)
    return [
        label if uses[label] == 1 else f"{label} ({run.id})"
        for label, run in zip(labels, runs, strict=True)
    ]


def _costs(summary: Summary) -> dict[str, float]:
    means = {name: spread.mean for name, spread in summary.cost.items()}
    if summary.unpriced_calls:
        means.pop("usd", None)
    if "input_tokens" in means and "output_tokens" in means:
        means["tokens"] = means["input_tokens"] + means["output_tokens"]
    return means


def _variant(label: str, run: Run, cost: float | None) -> Variant:
    summary = run.summary
    latency = None if run.is_replayed else summary.latency.get("end_to_end")
    return Variant(
        label=label,
        run_id=run.id,
        passed=run.passed_of[0],
        total=run.passed_of[1],
        missing=summary.unscored + summary.cancelled,
        pass_rate=summary.pass_rate,
        low=summary.low,
        high=summary.high,
        cost=cost,
        latency_ms=latency.mean if latency else None,
        p95_ms=latency.p95 if latency else None,
    )


def _beats(winner: Variant, loser: Variant) -> bool:
    """Nothing is beaten on a figure that is unknown, or for having more unscored cases."""
    leads = [
        _lead(loser.pass_rate, winner.pass_rate, 0, 1e-9),
        _lead(winner.cost, loser.cost, COST_TIE, 0),
        _lead(winner.latency_ms, loser.latency_ms, LATENCY_TIE, LATENCY_TIE_MS),
    ]
    return loser.missing <= winner.missing and set(leads) in ({1}, {0, 1})


def _lead(lower: float | None, higher: float | None, share: float, least: float) -> int | None:
    """1 if the two are clearly in this order, -1 if clearly in the other, 0 for a tie."""
    if lower is None or higher is None:
        return None
    tie = max(min(lower, higher) * share, least)
    return (higher - lower > tie) - (lower - higher > tie)
