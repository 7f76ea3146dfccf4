"""How each figure moved on the paired cases, and whether that is more than noise."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from spanjury_evaluator.analysis import significance
from spanjury_evaluator.analysis.aggregate import COSTS
from spanjury_evaluator.analysis.figures import LATENCY_NAMES, PASS_RATE, is_rating, unit_of_amount
from spanjury_evaluator.analysis.outcomes import CaseOutcome
from spanjury_evaluator.analysis.pairing import Pairing
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.settings.gate import Tolerance
from spanjury_evaluator.domain.units import Unit

Kind = Literal["quality", "cost", "latency"]

# The 5% of false alarms, shared out. The pass rate gets enough to notice four new failures with no
# fix (p = 1/32). Holm's method divides each share among the figures of its family.
ALPHA = {"pass_rate": 0.032, "quality": 0.008, "amounts": 0.008, "scored": 0.002}
# What a user waits for. The modules' times explain these, and decide nothing.
WAITS = ("first_token_ms", "end_to_end_ms")
RATING_RANGE = 4  # from 1 to 5
LARGE_CHANGE = 0.05
SUSPICIOUS_P = 0.063  # three new failures with no fix, in a suite of any size


class Change(Record):
    """One figure. `base` and `new` are means over the cases that have it in both runs."""

    name: str
    kind: Kind
    unit: Unit
    cases: int
    base: float | None = None
    new: float | None = None
    change: float | None = None
    relative: float | None = None  # change / base, of a cost or latency
    low: float | None = None  # 95% interval of the change
    high: float | None = None
    p: float | None = None  # one-sided, in the direction of the change
    outcome: Literal["worse", "better", "level", "inconclusive", "noise", "unknown"] = "unknown"
    scored_base: int  # paired cases that have the figure in each run
    scored_new: int
    lost_evidence: bool = False  # the new run scored clearly fewer of them
    regression: bool = False

    @property
    def is_large(self) -> bool:
        """Whether a rate moved too far to be called level, proved or not."""
        if self.unit != "share" or not self.change or self.p is None:
            return False
        return abs(self.change) > LARGE_CHANGE + 1e-9 or self.p <= SUSPICIOUS_P

    @property
    def decides(self) -> bool:
        return self.kind != "latency" or self.name in WAITS


@dataclass
class _Tests:
    """The p-values of every figure, by the family whose share of false alarms they draw on."""

    p_values: dict[tuple[str, str], dict[str, float]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def findings(self, claim: str) -> set[str]:
        families = (significance.holm(self.p_values[claim, f], ALPHA[f]) for f in ALPHA)
        return set().union(*families)


def changes(
    pairing: Pairing, profile: str | None, tolerance: Tolerance, left_out: Collection[Kind] = ()
) -> list[Change]:
    seen: dict[str, float] = {}
    for old, current in pairing.pairs:
        seen |= old.values
        seen |= current.values
    amounts = [name for name in (*COSTS, *LATENCY_NAMES) if name in seen]
    names = [PASS_RATE, *(name for name in seen if name not in (PASS_RATE, *amounts)), *amounts]
    names = [name for name in names if _kind(name) not in left_out]
    tests = _Tests()
    measured = [_measure(name, pairing, profile, tolerance, tests) for name in names]
    worse, better, fewer = (tests.findings(claim) for claim in ("worse", "better", "fewer"))
    return [_decide(change, worse, better, fewer) for change in measured]


def _kind(name: str) -> Kind:
    return "cost" if name in COSTS else "latency" if name in LATENCY_NAMES else "quality"


def _decide(change: Change, worse: set[str], better: set[str], fewer: set[str]) -> Change:
    name = change.name
    outcome = "worse" if name in worse else "better" if name in better else change.outcome
    lost = change.lost_evidence or name in fewer
    regression = change.decides and (lost or outcome == "worse")
    return change.model_copy(
        update={"outcome": outcome, "lost_evidence": lost, "regression": regression}
    )


def _measure(
    name: str, pairing: Pairing, profile: str | None, tolerance: Tolerance, tests: _Tests
) -> Change:
    kind = _kind(name)
    is_share = kind == "quality" and not is_rating(name, profile)
    before = [old.values.get(name) for old, _ in pairing.pairs]
    after = [current.values.get(name) for _, current in pairing.pairs]
    base, differences, sizes = _by_group(before, after, pairing.groups)
    change = Change(
        name=name,
        kind=kind,
        unit="share" if is_share else unit_of_amount(name),
        cases=sum(sizes),
        scored_base=len(before) - before.count(None),
        scored_new=len(after) - after.count(None),
    )
    figures: dict[str, object] = {}
    if change.scored_new < change.scored_base and change.decides:
        figures["lost_evidence"] = _lost_evidence(change, pairing, tolerance, tests)
    if differences:
        moved = math.fsum(differences) / change.cases
        interval = significance.share_interval if is_share else significance.t_interval
        low, high = interval(differences, sizes) or (None, None)
        if kind == "quality":
            margin = tolerance.quality * (1 if is_share else RATING_RANGE)
            p = _test_quality(name, moved, differences, sizes, margin, tests)
        else:
            p = _test_amount(name, base, moved, differences, sizes, tolerance, tests)
            figures["relative"] = moved / base if base else None
            low = low and max(low, -base)  # nothing falls by more than all of it
        figures |= {"base": base, "new": round(base + moved, 12), "change": moved, "p": p}
        figures |= {"low": low, "high": high, "outcome": "level"}
    return change.model_copy(update=figures)


def _by_group(
    before: Sequence[float | None], after: Sequence[float | None], groups: Sequence[str]
) -> tuple[float, list[float], list[int]]:
    """Where both values are known: the base's mean, and each group's total change and size."""
    differences: dict[str, float] = {}
    sizes: dict[str, int] = {}
    total = 0.0
    for old, current, group in zip(before, after, groups, strict=True):
        if old is None or current is None:
            continue
        total += old
        if group in sizes:
            differences[group] += current - old
            sizes[group] += 1
        else:
            differences[group], sizes[group] = current - old, 1
    return total / (sum(sizes.values()) or 1), list(differences.values()), list(sizes.values())


def _test_quality(
    name: str,
    moved: float,
    differences: list[float],
    sizes: list[int],
    margin: float,
    tests: _Tests,
) -> float:
    rise = significance.sign_flip_p(differences if moved > 0 else [-d for d in differences])
    if name == PASS_RATE and abs(moved) == 1:
        # Every case flipped, which says more than the count of flips alone.
        rise = min(rise, significance.FLIP_CHANCE ** len(sizes))
    family = "pass_rate" if name == PASS_RATE else "quality"
    # A metric with too few flips ever to be a finding takes no part of the share (Tarone).
    flips = len(differences) - differences.count(0)
    if min(rise, 0.5 ** (flips + 1)) <= ALPHA[family]:
        tests.p_values["worse", family][name] = rise if -moved > margin + 1e-9 else 1.0
        tests.p_values["better", family][name] = rise if moved > margin + 1e-9 else 1.0
    return rise


def _test_amount(
    name: str,
    base: float,
    moved: float,
    differences: list[float],
    sizes: list[int],
    tolerance: Tolerance,
    tests: _Tests,
) -> float:
    """A whole run can be slower through no fault of the agent, so the test is against a margin."""
    lesser = min(base, base + moved)
    margin = lesser * tolerance.cost
    if name in LATENCY_NAMES:
        margin = max(lesser * tolerance.latency, tolerance.latency_ms)
    rises = differences if moved > 0 else [-difference for difference in differences]
    beyond = significance.t_test_p(rises, sizes, margin) if abs(moved) > margin else 1.0
    tests.p_values["worse", "amounts"][name] = beyond if moved > 0 else 1.0
    tests.p_values["better", "amounts"][name] = beyond if moved < 0 else 1.0
    return significance.t_test_p(rises, sizes)


def _lost_evidence(change: Change, pairing: Pairing, tolerance: Tolerance, tests: _Tests) -> bool:
    """Whether too many cases went unscored.

    A figure also comes and goes with the path that an agent takes. That is left to a test.
    """
    name, allowed = change.name, tolerance.scored * change.scored_base
    gaps: dict[str, list[int]] = defaultdict(list)  # 1 for each case lost, -1 for each gained
    for old, current in pairing.pairs:
        if (name in old.values) != (name in current.values):
            has, lacks = (old, current) if name in old.values else (current, old)
            gaps[_gap(change, has, lacks)].append(1 if has is old else -1)
    either = gaps["unscored"] + gaps["other"]
    if sum(either) > allowed:
        tests.p_values["fewer", "scored"][name] = significance.sign_flip_p(either)
    return sum(gaps["unscored"]) > allowed


def _gap(change: Change, has: CaseOutcome, lacks: CaseOutcome) -> str:
    """Why one run's case lacks a figure that the other's has."""
    if change.name == PASS_RATE:
        return "unscored"
    # A case that fails in one run only has left its path, and is counted as a failure already.
    strayed = lacks.shown.status == "fail" != has.shown.status
    statuses = lacks.statuses(change.name)
    if "blocked" in statuses or (strayed and "unscored" not in statuses):
        return "explained"
    missing = change.kind == "quality" and statuses & {"unscored", "absent"}
    return "unscored" if missing and not strayed else "other"
