"""One trial: a failed case played again from a point, with one correction or with none."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.mock_files import Spec
from spanjury_evaluator.diagnosis.changes import Steady
from spanjury_evaluator.domain.case import EvalMode
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.steps import RetrievalStep, ToolStep
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.domain.values import decoded
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.replay.models.intervention import Edit, Intervention
from spanjury_evaluator.replay.models.request import ModelRequest
from spanjury_evaluator.replay.models.scoring import score
from spanjury_evaluator.replay.proofs.correction import Correction
from spanjury_evaluator.replay.proofs.failure import Failure
from spanjury_evaluator.replay.proofs.stage import Stage
from spanjury_evaluator.replay.proofs.tool_results import ToolResults, without_passthrough
from spanjury_evaluator.replay.proofs.validity import Played, flaw

# Beyond twice the calls of the failed play. An agent may loop on a result that it cannot use.
SPARE_CALLS = 12


class Trial(NamedTuple):
    status: str
    session_id: str | None
    flaw: Phrase | None  # why it is unscored
    new_cause: Cause | None  # if it failed in another way than the case had
    made_up: ToolStep | None  # a call that got a stand-in for its result


class _Refused(Exception):
    """Raised in the edit of a request, which is then not sent."""


class Replay:
    """Plays one failure's trials, one after another."""

    def __init__(
        self, stage: Stage, failure: Failure, others: Sequence[EvalTrace], *, real_tools: bool
    ) -> None:
        self.failure, self._stage, self._real_tools = failure, stage, real_tools
        self._tools = ToolResults(failure, stage.own_mocks.get(failure.result.id), others)
        self.risk = None if real_tools else stage.stand_ins.risk_in(failure)  # why none is played
        self.model_calls = 0

    async def rehearse(self) -> None:
        """Find out whether the tools return JSON or its text, by a play that calls no model."""
        plays = (
            replace(self.failure, trace=t) for t in (self.failure.trace, self.failure.passing) if t
        )
        sample = next((each for each in plays if _has_json_results(each.trace)), None)
        if sample is None or self._stage.stand_ins.risk_in(sample):
            return

        def refuse(*_: object) -> None:
            raise _Refused

        as_text, whole = ToolResults(sample, self._tools.own, as_json=False), len(sample.calls)
        played = await self._play(
            sample, Correction(whole), as_text.mocks(whole), "rehearsal", refuse
        )
        if not played.play.diverged and _endings(played.trace) == _endings(sample.trace):
            self._tools = replace(self._tools, as_json=False)

    async def trial(self, cause: Cause, correction: Correction, name: str) -> Trial:
        stage, tools, result = self._stage, self._tools, correction.result
        mocks = tools.own if self._real_tools else tools.mocks(correction.start)
        if result and stage.stand_ins.covers(result[0].tool):
            mocks, result = tools.corrected(mocks, *result), None

        most, runaway = 2 * len(self.failure.calls) + SPARE_CALLS, None

        def edit(number: int, request: ModelRequest) -> None:
            nonlocal runaway
            if number >= most:
                runaway = Phrase("The trial was stopped after {count} model calls.", count=most)
                raise _Refused
            if not self._real_tools and (risk := stage.stand_ins.risk_in_request(request.body)):
                self.risk = risk
                raise _Refused
            correction.edit(request)
            if result:  # the tool has run for real, and only its model can be told otherwise
                request.set_tool_result(result[0].call_id or "", result[1])

        played = await self._play(self.failure, correction, mocks, name, edit)
        turns = enumerate(map(tools.as_if_real, played.trace.turns), 1)
        given = tuple(_with_chunks(turn, number, correction) for number, turn in turns)
        trace = played.trace.model_copy(update={"turns": given})
        seen = played.result.model_copy(update={"trace": trace, "case": self.failure.result.case})
        scored = await score(stage.player.boundary, seen, stage.scorer, stage.prices)
        calls = (step for step in played.trace.find("tool") if isinstance(step, ToolStep))
        made_up = None if self._real_tools else next(filter(tools.is_made_up, calls), None)
        played = played._replace(result=scored, made_up=made_up)
        problem = self.risk or runaway or flaw(played, cause, correction, tools)
        status = "unscored" if problem else scored.status
        new_cause = scored.cause if scored.reason != self.failure.result.reason else None
        is_a_gap = new_cause and (
            new_cause.origin == "memory" or new_cause.kind == "dropped_context"
        )
        if is_a_gap and played.play.edited:  # the trace shows the prompt without its correction
            new_cause = None
        return Trial(status, scored.session_id, problem, new_cause, made_up)

    async def _play(
        self, failure: Failure, correction: Correction, mocks: Spec | None, name: str, edit: Edit
    ) -> Played:
        case, player = failure.case_until(correction.start), self._stage.player
        if mocks is None:
            player.mocks.pop(case.id, None)
        else:
            player.mocks[case.id] = mocks
        if not self._real_tools:  # so that everything stops if a tool has run all the same
            case = case.model_copy(update={"eval_mode": EvalMode.MOCK})
        # A tool that a mock answers makes none of its own model calls.
        answered, turns = without_passthrough(mocks or {}), failure.flow.turns
        recorded = [
            call
            for number, call in failure.calls[: correction.start]
            if not any(getattr(s, "tool", None) in answered for s in turns[number].ancestors(call))
        ]
        override = asdict(correction.override) if correction.override else None
        intervention = Intervention(name, recorded, correction.reply, edit, override)
        pending = CaseResult(id=case.id, position=0, case=case)
        seen = await self._stage.observer.observe(pending, intervention)
        assert seen.trace
        attempts = (*seen.trace.earlier_attempts, seen.trace)
        plays = [player.boundary.plays[each.session_id] for each in attempts]
        self.model_calls += sum(play.sent + play.replayed for play in plays)
        return Played(seen, seen.trace, plays[-1], len(recorded))


def _with_chunks(turn: Turn, number: int, correction: Correction) -> Turn:
    """The metrics read the chunks that the model got, which the trace does not show."""
    if not correction.chunks or correction.chunks[0] != number:
        return turn
    _, position, chunks = correction.chunks
    steps = (
        step.model_copy(update={"output": chunks})
        if isinstance(step, RetrievalStep) and step.position == position
        else step
        for step in turn.steps
    )
    return turn.model_copy(update={"steps": tuple(steps)})


def _has_json_results(trace: EvalTrace) -> bool:
    real = (step for step in trace.find("tool") if isinstance(step, ToolStep) and not step.mocked)
    return any(decoded(step.output) != step.output for step in real)


def _endings(trace: EvalTrace) -> list[tuple[str, bool]]:
    return [(Steady().text(turn.output), bool(turn.error)) for turn in trace.turns]
