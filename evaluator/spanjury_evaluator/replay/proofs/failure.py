"""A failed play, laid out for replaying it up to one of its steps."""

from dataclasses import dataclass
from functools import cached_property

from spanjury_evaluator.diagnosis.changes import Steady
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.steps import ModelStep, Step, ToolStep
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause

_LOOKUPS = ("tool", "retrieval")


@dataclass(frozen=True)
class Failure:
    result: CaseResult
    trace: EvalTrace
    passing: EvalTrace | None = None  # another play of the same case

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.result.case.as_played([t.input for t in self.trace.turns]), self.trace)

    @cached_property
    def calls(self) -> list[tuple[int, ModelStep]]:
        """Each call that a model answered, after the number of its turn.

        A stand-in that the agent's code marks as a model call has no prompt, and is left out.
        """
        return [
            (number, call)
            for number, calls in self.flow.models.items()
            for call in calls
            if call.output and call.input and (call.input.table or call.input.partial)
        ]

    def case_until(self, start: int) -> Case:
        """A simulated user repeats its words as far as the turn of this call, and then goes on."""
        turns = self.trace.turns[: self.calls[start][0] if start < len(self.calls) else None]
        return self.result.case.as_played([turn.input for turn in turns])

    def place(self, cause: Cause) -> tuple[int, Step | None]:
        """The turn and the step of a cause. A tool with no span goes by the step that shows it."""
        number = cause.turn if cause.turn in self.flow.turns else None
        number = number or len(self.flow.turns)
        step = self.flow.step(number, cause.span_id)
        if cause.origin in ("tool", "retrieval") and not (step and step.kind in _LOOKUPS):
            named = [t for t in self.flow.tools[number] if t.tool == cause.facts.get("tool")]
            shown = (t for t in named if self.flow.place(number, t).span_id == cause.span_id)
            step = next(shown, named[0] if named else step)
        return number, step

    def before(self, number: int, step: Step | None) -> int:
        """How many calls came before a step, or else before its turn."""
        moment = number, step.start_ms if step else float("-inf")
        asker = step.asked_by if isinstance(step, ToolStep) else None
        return sum((n, c.start_ms) < moment or c.span_id == asker for n, c in self.calls)

    def through(self, number: int, step: Step) -> int:
        """How many calls came before the step's end."""
        turn = self.flow.turns[number]
        inside = sum(n == number and step in turn.ancestors(call) for n, call in self.calls)
        return self.before(number, step) + inside

    def start(self, number: int, step: Step | None) -> int:
        """From where a control tests a step: its result stands, and its decision is made anew."""
        is_lookup = step and step.kind in _LOOKUPS
        return self.through(number, step) if step and is_lookup else self.before(number, step)

    def twin(self, number: int, step: Step | None) -> Step | None:
        """The same step of the passing play. A tool must have been asked the same."""
        turns = self.passing.turns[number - 1 : number] if self.passing else ()
        if step is None or not turns:
            return None
        steady = Steady()

        def is_alike(other: Step) -> bool:
            if isinstance(step, ToolStep):
                is_same = isinstance(other, ToolStep) and other.tool == step.tool
                return is_same and steady.value(other.input) == steady.value(step.input)
            if isinstance(step, ModelStep):
                return other.kind == "model" and other.agent == step.agent
            return (other.kind, other.name) == (step.kind, step.name)

        ours, theirs = (list(filter(is_alike, t.steps)) for t in (self.flow.turns[number], *turns))
        if isinstance(step, ToolStep):
            theirs = [each for each in theirs if each.ok is not False]
        return theirs[min(ours.index(step), len(theirs) - 1)] if theirs else None

    def later(self, number: int, start: int) -> list[ModelStep]:
        """The calls of a turn that are not replayed."""
        return [call for n, call in self.calls[start:] if n == number]
