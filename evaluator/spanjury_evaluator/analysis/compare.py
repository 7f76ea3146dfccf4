"""Is the new run better or worse than the base, case by case?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.changes import Change, changes
from spanjury_evaluator.analysis.outcomes import CaseOutcome, RunOutcomes, outcomes_of
from spanjury_evaluator.analysis.pairing import pair
from spanjury_evaluator.analysis.settings import Tolerance
from spanjury_evaluator.model import Record
from spanjury_evaluator.runs.model import FullRun, Run


class NothingInCommon(UserError):
    """No case of one run has the content of a case of the other."""


class Flip(Record):
    """A case that passes in one run and fails in the other."""

    id: str
    base_id: str
    position: int  # of the result in each run
    base_position: int
    evidence: str  # of the failure, in whichever run it failed
    evidence_zh: str = ""


class Comparison(Record):
    base_id: str
    new_id: str
    regression: bool
    paired: int
    changes: tuple[Change, ...]  # the pass rate, the other quality metrics, cost, latency
    newly_failing: dict[str, tuple[Flip, ...]]  # by the module at fault, most cases first
    newly_fixed: dict[str, tuple[Flip, ...]]
    added: tuple[str, ...]  # ids; an edited case is both removed and added
    removed: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def pass_rate(self) -> Change:
        return self.changes[0]

    @property
    def base_cases(self) -> int:
        return self.paired + len(self.removed)

    @property
    def broken(self) -> int:
        return sum(map(len, self.newly_failing.values()))

    @property
    def fixed(self) -> int:
        return sum(map(len, self.newly_fixed.values()))


def compare(
    base: FullRun | RunOutcomes, new: FullRun | RunOutcomes, tolerance: Tolerance | None = None
) -> Comparison:
    """Raises `UserError` for runs that were scored differently or share no case."""
    base, new = outcomes_of(base), outcomes_of(new)
    pairing = pair(base, new)
    if not pairing.pairs:
        raise NothingInCommon(f"runs {base.run.id} and {new.run.id} have no case in common")
    moved = changes(pairing, new.run.profile, tolerance or Tolerance())
    return Comparison(
        base_id=base.run.id,
        new_id=new.run.id,
        regression=any(change.regression for change in moved),
        paired=len(pairing.pairs),
        changes=tuple(moved),
        newly_failing=_flips(pairing.pairs, ("pass", "fail")),
        newly_fixed=_flips(pairing.pairs, ("fail", "pass")),
        added=tuple(case.shown.id for case in pairing.added),
        removed=tuple(case.shown.id for case in pairing.removed),
        notes=(*_doubts(base.run, new.run), *_fewer_scored(moved)),
    )


def _doubts(base: Run, new: Run) -> Iterator[str]:
    if base.id == new.id:
        yield f"Both sides are run {new.id}, so this says nothing about a change."
    for run in {base.id: base, new.id: new}.values():
        if run.status != "done":
            yield f"Run {run.id} is {run.status}: {run.finished} of {run.planned} results."


def _fewer_scored(moved: Sequence[Change]) -> Iterator[str]:
    lost = [change for change in moved if change.lost_evidence]
    others = [change for change in moved if change.kind == "quality" and not change.lost_evidence]
    for opening, found in (("Too few cases were scored", lost), ("Scored cases fell", others)):
        falls = [
            f"{change.name} from {change.scored_base} to {change.scored_new}"
            for change in found
            if change.scored_new < change.scored_base
        ]
        if falls:
            yield f"{opening}: {', '.join(falls)}."


def _flips(
    pairs: Iterable[tuple[CaseOutcome, CaseOutcome]], statuses: tuple[str, str]
) -> dict[str, tuple[Flip, ...]]:
    by_module = defaultdict(list)
    for old, current in ((old.shown, current.shown) for old, current in pairs):
        if (old.status, current.status) == statuses:
            cause = current.cause or old.cause
            flip = Flip(
                id=current.id,
                base_id=old.id,
                position=current.position,
                base_position=old.position,
                evidence=mask(cause.evidence) if cause else "",
                evidence_zh=mask(cause.evidence_zh) if cause else "",
            )
            by_module[cause.module if cause else "unknown"].append(flip)
    ranked = sorted(by_module.items(), key=lambda item: -len(item[1]))
    return {module: tuple(flips) for module, flips in ranked}
