"""A comparison in words, for the terminal, CI and pytest alike."""

from spanjury.masking import mask
from spanjury_evaluator.analysis.changes import Change
from spanjury_evaluator.analysis.compare import Comparison
from spanjury_evaluator.domain.units import show, show_change

COLUMNS = ("Metric", "Base", "New", "Change", "95% interval", "p", "Cases", "Result")


def culprit(module: str, cases: int, case_id: str, evidence: str) -> str:
    what = f"{cases} failed of unknown cause" if module == "unknown" else f"{module} broke {cases}"
    return f"{what}, such as {case_id}: {mask(evidence)}"


def counts(comparison: Comparison) -> str:
    return (
        f"{comparison.paired} cases paired, {comparison.broken} newly failing,"
        f" {comparison.fixed} newly fixed, {len(comparison.added)} added,"
        f" {len(comparison.removed)} removed"
    )


def change_row(change: Change) -> tuple[str, ...]:
    """The cells under `COLUMNS`."""
    moved, low, high = (_step(change, size) for size in (change.change, change.low, change.high))
    p = "" if change.p is None or not change.change else f"{change.p:.3f}"
    return (
        change.name,
        show(change.base, change.unit),
        show(change.new, change.unit),
        moved,
        "" if change.low is None else f"{low.removesuffix(' pt')} to {high}",
        "<0.001" if p == "0.000" else p,
        str(change.cases),
        result_of(change),
    )


def _step(change: Change, size: float | None) -> str:
    """A cost or latency moves by a percentage of the base, and quality by points."""
    if size is None or change.relative is None or not change.base:
        return show_change(size, change.unit)
    return f"{size / change.base:+.0%}" if abs(size / change.base) >= 0.005 else "0%"


def result_of(change: Change) -> str:
    """The outcome. A move is not called level if it is large, or its interval misses zero."""
    if change.lost_evidence and change.outcome != "worse":
        return "fewer scored"
    is_slight = (change.low or 0) <= 0 <= (change.high or 0) and not change.is_large
    if change.outcome != "level" or is_slight:
        return change.outcome
    worse = ((change.change or 0) < 0) == (change.kind == "quality")
    return "leans worse" if worse else "leans better"


def describe_change(change: Change) -> str:
    _, base, new, moved, interval, p, cases, result = change_row(change)
    parts = []
    if change.cases:
        facts = [moved, interval and f"95% interval {interval}", p and f"p {p}", f"{cases} cases"]
        parts.append(f"{result}: {base} to {new} ({'; '.join(filter(None, facts))})")
    if change.lost_evidence:
        parts.append(f"scored cases fell from {change.scored_base} to {change.scored_new}")
    return "; ".join(parts)
