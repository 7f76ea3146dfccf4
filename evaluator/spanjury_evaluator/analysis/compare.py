"""Is the new run better or worse than the base, case by case?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.analysis.changes import LARGE_CHANGE, SUSPICIOUS_P, Change, changes
from spanjury_evaluator.analysis.outcomes import CaseOutcome, RunOutcomes, outcomes_of
from spanjury_evaluator.analysis.pairing import pair, unlike_amounts
from spanjury_evaluator.analysis.steadiness import Steadiness
from spanjury_evaluator.domain.contrast import Contrast
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import FullRun, Plays, Recheck, Run
from spanjury_evaluator.domain.settings.gate import Tolerance

MOST_CONTRASTED = 50  # new failures of each module; reading their traces is what takes time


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
    again: Plays | None = None  # how it did in the new run's recheck
    confirmed: bool = False  # it fails too steadily for noise
    contrast: Contrast | None = None  # of a new failure, with its pass in the base

    @property
    def explanation(self) -> str:
        return f"{self.evidence} {self.contrast.evidence}" if self.contrast else self.evidence


class Comparison(Record):
    base_id: str
    new_id: str
    regression: bool
    inconclusive: bool = False  # the pass rate fell, and it is not known whether by chance
    paired: int
    changes: tuple[Change, ...]  # the pass rate, the other quality metrics, cost, latency
    newly_failing: dict[str, tuple[Flip, ...]]  # by the module at fault, most cases first
    newly_fixed: dict[str, tuple[Flip, ...]]
    added: tuple[str, ...]  # ids; an edited case is both removed and added
    removed: tuple[str, ...]
    notes: tuple[str, ...]
    notes_zh: tuple[str, ...]
    recheck: Recheck | None = None  # the new run's
    controls_failed: bool = False  # in the recheck, cases that had passed in both runs failed too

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
    def confirmed(self) -> int:
        return sum(flip.confirmed for flips in self.newly_failing.values() for flip in flips)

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
        raise NothingInCommon(
            "runs {first} and {second} have no case in common", first=base.run.id, second=new.run.id
        )
    tolerance, recheck = tolerance or Tolerance(), new.run.recheck
    steadiness = Steadiness(pairing, base.run.recheck, recheck)
    rate, *others = changes(pairing, new.run.profile, tolerance, unlike_amounts(base.run, new.run))
    was_rechecked = recheck is not None and recheck.base_id == base.run.id
    moved = [_weigh(rate, steadiness, tolerance, was_rechecked), *others]
    plays = recheck.plays if recheck else {}
    broken = {each.position for each in steadiness.broken}
    notes = [*_doubts(base.run, new.run), *_fewer_scored(moved)]
    return Comparison(
        base_id=base.run.id,
        new_id=new.run.id,
        regression=any(change.regression for change in moved),
        inconclusive=moved[0].outcome == "inconclusive",
        paired=len(pairing.pairs),
        changes=tuple(moved),
        newly_failing=_contrasted(
            _flips(pairing.pairs, ("pass", "fail"), plays, broken), base, new
        ),
        newly_fixed=_flips(pairing.pairs, ("fail", "pass"), plays, broken),
        added=tuple(case.shown.id for case in pairing.added),
        removed=tuple(case.shown.id for case in pairing.removed),
        notes=tuple(str(note) for note in notes),
        notes_zh=tuple(note.in_language("zh") for note in notes),
        recheck=recheck,
        controls_failed=steadiness.controls_fail,
    )


def _weigh(
    rate: Change, steadiness: Steadiness, tolerance: Tolerance, was_rechecked: bool
) -> Change:
    """The pass rate's outcome, once each case's own plays are counted too."""
    if rate.outcome == "worse" or rate.change is None or tolerance.accepts(rate.change):
        return rate
    if steadiness.broken:
        return rate.model_copy(update={"outcome": "worse", "regression": True})
    fell_far = rate.is_large and rate.change < 0
    if not steadiness.is_settled and (fell_far or was_rechecked):
        return rate.model_copy(update={"outcome": "inconclusive"})
    if rate.change < -LARGE_CHANGE and (rate.p or 0) <= SUSPICIOUS_P and steadiness.mostly_fail:
        return rate.model_copy(update={"outcome": "inconclusive"})
    return rate.model_copy(update={"outcome": "noise"}) if fell_far else rate


def _doubts(base: Run, new: Run) -> Iterator[Phrase]:
    if base.id == new.id:
        yield Phrase("Both sides are run {id}, so this says nothing about a change.", id=new.id)
    for run in {base.id: base, new.id: new}.values():
        if run.status != "done":
            facts = {"id": run.id, "status": run.status, "n": run.finished, "total": run.planned}
            yield Phrase("Run {id} is {status}: {n} of {total} results.", **facts)
        if run.is_replayed:
            yield Phrase(
                "Run {id} was replayed from a cassette, so latency is not compared."
                if base.is_replayed == new.is_replayed
                else "Run {id} was replayed from a cassette, so latency and cost are not compared.",
                id=run.id,
            )


def _fewer_scored(moved: Sequence[Change]) -> Iterator[Phrase]:
    lost = [change for change in moved if change.lost_evidence]
    others = [change for change in moved if change.kind == "quality" and not change.lost_evidence]
    if falls := _falls(lost):
        yield Phrase("Too few cases were scored: {falls}.", falls=falls)
    if falls := _falls(others):
        yield Phrase("Scored cases fell: {falls}.", falls=falls)


def _falls(moved: Sequence[Change]) -> Phrase | None:
    falls = [
        Phrase("{name} from {base} to {new}", name=c.name, base=c.scored_base, new=c.scored_new)
        for c in moved
        if c.scored_new < c.scored_base
    ]
    return joined(", ", falls) if falls else None


def _flips(
    pairs: Iterable[tuple[CaseOutcome, CaseOutcome]],
    statuses: tuple[str, str],
    plays: dict[int, Plays],
    broken: set[int],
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
                again=plays.get(current.position),
                confirmed=current.position in broken,
            )
            by_module[cause.blamed if cause else "unknown"].append(flip)
    ranked = sorted(by_module.items(), key=lambda item: -len(item[1]))
    return {module: tuple(flips) for module, flips in ranked}


def _contrasted(
    by_module: dict[str, tuple[Flip, ...]], base: RunOutcomes, new: RunOutcomes
) -> dict[str, tuple[Flip, ...]]:
    chosen = [flip for flips in by_module.values() for flip in flips[:MOST_CONTRASTED]]
    if not chosen:
        return by_module
    from spanjury_evaluator.diagnosis.contrast import contrast

    passing = base.traces([flip.base_position for flip in chosen])
    failing = new.traces([flip.position for flip in chosen])
    turns = {each.position: each.cause.turn for each in new.results if each.cause}
    contrasted = {}
    for flip in chosen:
        before, now = passing.get(flip.base_position), failing.get(flip.position)
        if (
            before
            and now
            and (found := contrast(before, now, flip.evidence, turns.get(flip.position)))
        ):
            found = found.model_copy(update={"run_id": base.run.id, "position": flip.base_position})
            contrasted[flip.position] = flip.model_copy(update={"contrast": found})
    return {
        module: tuple(contrasted.get(flip.position, flip) for flip in flips)
        for module, flips in by_module.items()
    }
