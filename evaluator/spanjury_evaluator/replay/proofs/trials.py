"""One trial: a failed case played again from a point, with one correction or with none."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from spanjury.mocks import PASSTHROUGH
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.mock_files import Spec
from spanjury_evaluator.diagnosis.changes import Steady
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.case import EvalMode
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.steps import AnyStep, ModelStep, RetrievalStep, ToolStep
from spanjury_evaluator.domain.text import clip, leaves, show
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.values import decoded
from spanjury_evaluator.replay.attempts import CasePlayer
from spanjury_evaluator.replay.models.boundary import Play
from spanjury_evaluator.replay.models.intervention import Edit, Intervention
from spanjury_evaluator.replay.models.request import ModelRequest
from spanjury_evaluator.replay.models.scoring import score
from spanjury_evaluator.replay.observer import Observer
from spanjury_evaluator.replay.proofs.correction import Correction, Override
from spanjury_evaluator.replay.proofs.failure import Failure
from spanjury_evaluator.replay.proofs.tools import (
    StandIns,
    matches,
    recorded_rules,
    response,
    tools_of,
    without_passthrough,
)

_NOT_APPLIED = Phrase("The correction did not apply: what it changes never came up in the play.")
_STRAYED = Phrase("The agent did not come as far as that step again. Has its code changed?")


class Trial(NamedTuple):
    status: str
    session_id: str | None
    problem: Phrase | None = None  # why it is unscored


class Unplayable(Exception):
    """Raised in a request's edit, so that the request is refused."""


@dataclass(frozen=True)
class Stage:
    """What all the trials of a run share."""

    player: CasePlayer
    observer: Observer
    scorer: Scorer
    prices: Prices
    stand_ins: StandIns
    real_tools: bool


@dataclass
class Replay:
    """Plays one failure's trials, one after another."""

    stage: Stage
    failure: Failure
    own_mocks: Spec | None  # None for a case that called its real tools
    others: Sequence[EvalTrace]  # whose tools' results answer a call that is new to this case
    model_calls: int = 0
    unsafe: list[str] = field(default_factory=list)  # tools for which nothing can stand in
    _as_json: bool = True

    async def prepare(self) -> None:
        """Find out, with no model call, whether the tools had returned JSON or its text."""
        if not self.stage.real_tools:
            self.unsafe = self.stage.stand_ins.lacking(tools_of(self.failure))
        results = (step.output for step in self._tools if not step.mocked)
        if self.unsafe or self.stage.real_tools or all(decoded(each) == each for each in results):
            return

        def refuse(*_: object) -> None:
            raise Unplayable

        self._as_json = False
        seen, play = await self._observe(Correction(len(self.failure.calls)), "rehearsal", refuse)
        endings = (_endings(trace) for trace in (seen.trace, self.failure.trace))
        self._as_json = bool(play.diverged) or next(endings) != next(endings)

    async def trial(self, correction: Correction, name: str) -> Trial:
        def edit(_: int, request: ModelRequest) -> None:
            lacking = self.stage.stand_ins.lacking_in(request.body)
            if lacking and not self.stage.real_tools:
                self.unsafe = lacking
                raise Unplayable
            correction.edit(request)
            if correction.result and not self._is_mockable(step := correction.result[0]):
                request.set_tool_result(step.call_id or "", correction.result[1])

        stage = self.stage
        seen, play = await self._observe(correction, name, edit)
        assert seen.trace
        trace = self._as_given(seen.trace, correction)
        scored = seen.model_copy(update={"trace": trace, "case": self.failure.result.case})
        result = await score(stage.player.boundary, scored, stage.scorer, stage.prices)
        problem = self._problem(correction, result, trace, play)
        return Trial("unscored" if problem else result.status, result.session_id, problem)

    async def _observe(
        self, correction: Correction, name: str, edit: Edit
    ) -> tuple[CaseResult, Play]:
        case, player = self.failure.case_until(correction.start), self.stage.player
        if (mocks := self._mocks(correction)) is None:
            player.mocks.pop(case.id, None)
        else:
            player.mocks[case.id] = mocks
        if not self.stage.real_tools:  # so that a tool that ran all the same stops everything
            case = case.model_copy(update={"eval_mode": EvalMode.MOCK})
        override = asdict(correction.override) if correction.override else None
        recorded = self._recorded(correction.start, mocks or {})
        intervention = Intervention(name, recorded, correction.reply, edit, override)
        pending = CaseResult(id=case.id, position=0, case=case)
        seen = await self.stage.observer.observe(pending, intervention)
        assert seen.trace
        sessions = [each.session_id for each in (*seen.trace.earlier_attempts, seen.trace)]
        plays = [player.boundary.plays[session] for session in sessions]
        self.model_calls += sum(play.sent + play.replayed for play in plays)
        return seen, plays[-1]

    @property
    def _tools(self) -> list[ToolStep]:
        return [step for steps in self.failure.flow.tools.values() for step in steps]

    def _is_mockable(self, step: ToolStep) -> bool:
        return not self.stage.stand_ins.lacking([step.tool])

    def _mocks(self, correction: Correction) -> Spec | None:
        """The case's own mocks, and recorded results for the tools that had run for real."""
        failure, own = self.failure, self.own_mocks
        traces = [failure.trace, *filter(None, [failure.passing]), *self.others]
        recorded = recorded_rules(traces, as_json=self._as_json)
        fixed = (
            correction.result
            if correction.result and self._is_mockable(correction.result[0])
            else None
        )
        if not self.stage.real_tools:
            real = recorded.keys() if own is None else own.keys() - without_passthrough(own).keys()
            spec = without_passthrough(own or {})
            # Another agent at work in a tool is no real tool, and may have calls yet to replay.
            inside = self._delegating(correction.start)
            spec |= {tool: recorded[tool] for tool in real if tool in recorded.keys() - inside}
        elif own is None and not fixed:
            return None
        else:
            spec = {tool: [PASSTHROUGH] for tool in tools_of(failure)} if own is None else dict(own)
        if fixed:
            step, text = fixed
            key = next(
                (k for k in spec if k.replace(":", ".").endswith(f".{step.tool}")), step.tool
            )
            answer = response(text, as_json=self._as_json)
            rules = [match | answer for match in matches(step, failure.trace)] or [answer]
            spec[key] = rules + (without_passthrough(spec).get(key) or recorded.get(key, []))
        return spec

    def _delegating(self, start: int) -> set[str]:
        flow = self.failure.flow
        return {
            step.tool
            for number, steps in flow.tools.items()
            for step in steps
            if flow.delegate(number, step) and self.failure.through(number, step) > start
        }

    def _recorded(self, start: int, mocks: Spec) -> list[ModelStep]:
        """A tool that a mock answers makes none of its own calls."""
        answered, turns = without_passthrough(mocks), self.failure.flow.turns
        return [
            call
            for number, call in self.failure.calls[:start]
            if not any(getattr(s, "tool", None) in answered for s in turns[number].ancestors(call))
        ]

    def _as_given(self, trace: EvalTrace, correction: Correction) -> EvalTrace:
        """The trace with the chunks that the model got, and recorded results as real ones."""
        searched = correction.chunks or (0, 0, ())

        def given(number: int, step: AnyStep) -> AnyStep:
            if isinstance(step, ToolStep) and self.own_mocks is None and not _was_refused(step):
                return step.model_copy(update={"mocked": False})
            if isinstance(step, RetrievalStep) and (number, step.position) == searched[:2]:
                return step.model_copy(update={"output": searched[2]})
            return step

        turns = (
            turn.model_copy(update={"steps": tuple(given(number, step) for step in turn.steps)})
            for number, turn in enumerate(trace.turns, 1)
        )
        return trace.model_copy(update={"turns": tuple(turns)})

    def _problem(
        self, correction: Correction, result: CaseResult, trace: EvalTrace, play: Play
    ) -> Phrase | None:
        """Why the trial says nothing of the cause, whether it passed or not."""
        if self.unsafe:
            return self.stage.stand_ins.refusal(self.unsafe)
        if result.status == "unscored":
            return result.phrase
        if result.status == "fail" and (step := self._unanswered(result, trace)):
            return Phrase(
                "No result of {tool} is recorded for {arguments}. Give the case a mock of it, or "
                "use --real-tools.",
                tool=clip(step.tool, 60),
                arguments=show(step.input),
            )
        due = len(self._recorded(correction.start, self.stage.player.mocks.get(result.id) or {}))
        if play.given < due + bool(correction.reply) and result.status == "fail":
            return _STRAYED
        if correction.words is None:
            return None
        if not self._applied(correction, trace, play, due):
            return _NOT_APPLIED
        crashes = [any(turn.error for turn in each.turns) for each in (self.failure.trace, trace)]
        if correction.override and crashes == [False, True]:
            return Phrase("The agent could not use the corrected value. {why}", why=result.phrase)
        return None

    def _unanswered(self, result: CaseResult, trace: EvalTrace) -> ToolStep | None:
        """A call that only a proof refuses, unless the labels show it to be wrong in itself."""
        verdict = result.verdicts.get("tool_call_accuracy")
        rows = verdict.detail.get("calls", ()) if verdict else ()
        if any(row["outcome"] in ("wrong_arguments", "extra") for row in rows):
            return None
        own = self.own_mocks
        refused = (s for s in trace.find("tool") if isinstance(s, ToolStep) and _was_refused(s))
        return next((s for s in refused if own is None or PASSTHROUGH in own.get(s.tool, ())), None)

    def _applied(self, correction: Correction, trace: EvalTrace, play: Play, due: int) -> bool:
        if correction.reply:
            return play.given > due
        if correction.override:
            return _shows(trace, correction.override)
        if correction.result and self._is_mockable(step := correction.result[0]):
            wanted = Steady().value(correction.result[1])
            results = (each.output for each in trace.find("tool", name=step.tool))
            return any(Steady().value(each) == wanted for each in results)
        return play.edited > 0


def _was_refused(step: ToolStep) -> bool:
    return "NoMock" in (step.error or "")


def _shows(trace: EvalTrace, override: Override) -> bool:
    """A block or a generator cannot be overridden, and its step then has its own result."""
    steps = (s for turn in trace.turns[override.turn - 1 : override.turn] for s in turn.steps)
    shown = [
        text
        for step in steps
        if step.name == override.name
        for text in leaves(step.model_dump(mode="json", include={"decision", "memory", "output"}))
    ]
    items = override.value if isinstance(override.value, list) else [override.value]
    texts = (
        each.get("text") or each["content"] if isinstance(each, dict) else each for each in items
    )
    is_choice = override.field not in ("context", "documents")
    return all(text in (shown if is_choice else "\n".join(shown)) for text in texts)


def _endings(trace: EvalTrace | None) -> list[tuple[str, bool]]:
    turns = trace.turns if trace else ()
    return [(Steady().text(turn.output), bool(turn.error)) for turn in turns]
