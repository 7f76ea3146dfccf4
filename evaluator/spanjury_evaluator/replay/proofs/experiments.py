"""Trying a failure's suspects in turn, with as few trials as make the result plain."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from spanjury_collector.phrases import Phrase, sentences
from spanjury_evaluator.domain.proof import (
    MOST_TRIALS,
    Experiment,
    Proof,
    Result,
    Trials,
    chance_it_helps,
    last_result,
    plain_result,
)
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.replay.proofs.correction import Correction
from spanjury_evaluator.replay.proofs.suspects import Suspect
from spanjury_evaluator.replay.proofs.trials import Replay, Trial

MOST_UNSCORED = 2  # of one kind of trial, unless more were scored
# Where there is nothing to correct, this many failed controls show that the case is not flaky.
CONTROLS = 2
# Before a number of trials that the user gave is cut short.
FEWEST_TRIALS = 3

_OPENINGS: dict[Result, Phrase] = {
    "confirmed": Phrase("Confirmed by replay."),
    "refuted": Phrase("Refuted by replay."),
    "flaky": Phrase("Flaky: it also passes unchanged."),
    "inconclusive": Phrase("The replay was inconclusive."),
    "untestable": Phrase("Untestable by replay."),
}
_NO_VALUE = Phrase("No right value is known for its step: run it until it passes, or give --value.")
_ONLY_LATER = Phrase(
    "That shows only that nothing later is broken: an earlier cause is not ruled out."
)


@dataclass
class _Arm:
    trials: Trials = field(default_factory=Trials)
    played: list[Trial] = field(default_factory=list)

    @property
    def problem(self) -> Phrase | None:
        return next((each.flaw for each in reversed(self.played) if each.flaw), None)

    @property
    def is_stuck(self) -> bool:
        return self.trials.unscored >= max(MOST_UNSCORED, self.trials.trials)


class Prover:
    """Proves one failure. Suspects that start at the same point share their controls."""

    def __init__(self, replay: Replay, trials: int | None) -> None:
        self._replay, self._most = replay, trials or MOST_TRIALS
        self._fewest = min(trials or 0, FEWEST_TRIALS)
        self._controls: dict[int, _Arm] = defaultdict(_Arm)
        self._tried: list[tuple[Cause, Experiment]] = []

    async def prove(self, suspects: Sequence[Suspect]) -> CaseResult:
        """The result with its proof, and with its causes as the proof leaves them."""
        await self._replay.rehearse()
        result = self._replay.failure.result
        first = next((each for each in suspects if each.cause == result.cause), suspects[0])
        for suspect in (each for each in suspects if each.is_testable):
            self._tried.append((suspect.cause, found := await self._test(suspect, suspects)))
            if found.result in ("confirmed", "flaky", "untestable"):
                break
        else:
            if not first.is_testable:
                self._tried.append((first.cause, await self._test(first, suspects)))
        ends = (each for each in self._tried if each[1].result not in ("refuted", "inconclusive"))
        cause, main = next(ends, None) or next(x for x in self._tried if x[0] is first.cause)
        proof = Proof(
            **dict(main),
            id=result.id,
            model_calls=self._replay.model_calls,
            others=tuple(each for _, each in self._tried if each is not main),
        )
        causes = [self._weighed(each) for each in _causes(result)]
        if main.result == "confirmed":
            others = (
                each for each, was in zip(causes, _causes(result), strict=True) if was != cause
            )
            # Only the agent's own step can be corrected where no model is seen to have decided.
            origin = "code" if cause.origin == "unknown" else cause.origin
            causes = [
                cause.model_copy(update={"certainty": "confirmed", "origin": origin}),
                *others,
            ]
        changes = {"proof": proof, "cause": causes[0], "other_causes": tuple(causes[1:])}
        return result.model_copy(update=changes)

    def _weighed(self, cause: Cause) -> Cause:
        """A fault that the spans show may still not be why the case failed."""
        results = {each.result for tried, each in self._tried if tried == cause}
        is_overturned = cause.certainty == "confirmed" and "flaky" in results
        if is_overturned or ("refuted" in results and cause.certainty != "suggested"):
            return cause.model_copy(update={"certainty": "inferred"})
        return cause

    async def _test(self, suspect: Suspect, suspects: Sequence[Suspect]) -> Experiment:
        correction, cause = suspect.correction, suspect.cause
        control, corrected = self._controls[correction.start], _Arm()
        while not self._replay.risk and (arm := self._next(control, corrected, suspect)):
            change = correction if arm is corrected else Correction(correction.start)
            number = arm.trials.trials + arm.trials.unscored + 1
            # A cassette files the trial under its name, which is the same on every run.
            name = f"{cause.kind} corrected" if arm is corrected else "control"
            trial = await self._replay.trial(
                cause, change, f"{name} at call {change.start + 1}, {number}"
            )
            arm.trials = arm.trials.after(trial.status, trial.session_id)
            arm.played.append(trial)
        result = last_result(control.trials, corrected.trials)
        notes = [corrected.problem or control.problem] if result == "inconclusive" else []
        if self._replay.risk:
            result, notes = "untestable", [self._replay.risk]
        elif not suspect.is_testable and result != "flaky":
            result, notes = "untestable", [_NO_VALUE, control.problem]
        elif result == "confirmed" and self._may_hide_another(suspect, suspects):
            result, notes = "inconclusive", [_ONLY_LATER]
        elif result == "refuted" and (next_fault := self._new_fault(corrected)):
            result, notes = "inconclusive", [next_fault]
        if step := next((t.made_up for t in corrected.played if t.status == "pass"), None):
            notes.append(Phrase("A stand-in answered for {tool}.", tool=clip(step.tool, 60)))
        counts = _counts(correction, control.trials, corrected.trials, result)
        words = sentences([_OPENINGS[result], *counts, *filter(None, notes)])
        return Experiment(
            result=result,
            control=control.trials,
            corrected=corrected.trials,
            kind=cause.kind,
            origin=cause.origin,
            span_id=cause.span_id,
            evidence=str(words),
            evidence_zh=words.in_language("zh"),
        )

    def _next(self, control: _Arm, corrected: _Arm, suspect: Suspect) -> _Arm | None:
        """The kind of trial that would tell the most. None when the result stands."""
        ours, theirs = corrected.trials, control.trials
        if control.is_stuck or corrected.is_stuck:
            return None
        arms = (corrected, control) if suspect.is_testable else (control,)
        if short := [arm for arm in arms if arm.trials.trials < self._fewest]:
            return min(short, key=lambda arm: arm.trials.trials)
        if plain_result(theirs, ours):
            # A correction that does not help needs no control, but the case's own cause gets one.
            is_first = suspect.cause == self._replay.failure.result.cause
            return control if is_first and not theirs.trials else None
        if not suspect.is_testable:
            enough = self._most if theirs.passed else min(CONTROLS, self._most)
            return control if theirs.trials < enough else None
        needs_control = theirs.passed or (ours.passed and theirs.trials < CONTROLS)
        arms = arms[::-1] if needs_control and theirs.trials < ours.trials else arms
        return next((arm for arm in arms if arm.trials.trials < self._most), None)

    def _new_fault(self, corrected: _Arm) -> Phrase | None:
        """A true cause may have hidden a second fault, which then fails every corrected trial."""
        known = {cause.kind for cause in _causes(self._replay.failure.result)}
        failed = [each.new_cause for each in corrected.played if each.status == "fail"]
        causes = [cause for cause in failed if cause and cause.kind not in known]
        if corrected.trials.passed or len(causes) < len(failed):
            return None
        return Phrase("It then fails for another fault: {evidence}", evidence=causes[0].phrase)

    def _may_hide_another(self, suspect: Suspect, suspects: Sequence[Suspect]) -> bool:
        """Whether forcing this step would also have mended an earlier cause that still stands."""
        if not suspect.correction.is_forced:
            return False
        causes = _causes(self._replay.failure.result)
        is_sure = suspect.cause.certainty in ("observed", "confirmed")
        rivals = causes[: causes.index(suspect.cause)] if is_sure else causes
        rivals += [cause for cause, _ in self._tried]
        refuted = [cause for cause, each in self._tried if each.result == "refuted"]
        return suspect.cause.module == "unknown" or any(
            other.correction.start <= suspect.correction.start
            for other in suspects
            if other.cause in rivals and other.cause not in refuted
            if not _is_same_step(other.cause, suspect.cause)
        )


def _is_same_step(one: Cause, other: Cause) -> bool:
    is_about_the_prompt = "changed_system_prompt" in (one.kind, other.kind)
    return (one.span_id, one.origin) == (other.span_id, other.origin) and not is_about_the_prompt


def _causes(result: CaseResult) -> list[Cause]:
    return [*filter(None, [result.cause]), *result.other_causes]


def _counts(
    correction: Correction, control: Trials, corrected: Trials, result: Result
) -> list[Phrase]:
    said = []
    if corrected.trials:
        counts = {"passed": corrected.passed, "trials": corrected.trials}
        said.append(
            Phrase(
                "With {change}, {passed} of {trials} trials passed.",
                change=correction.words,
                **counts,
            )
        )
    if control.trials:
        counts = {"passed": control.passed, "trials": control.trials}
        said.append(Phrase("Unchanged, {passed} of {trials} passed.", **counts))
    if corrected.trials and control.trials and result in ("confirmed", "inconclusive"):
        percent = min(int(100 * chance_it_helps(control, corrected)), 99)
        said.append(Phrase("The chance that the change helps is {percent}%.", percent=percent))
    return said
