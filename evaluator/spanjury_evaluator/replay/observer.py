"""Replaying a case and reading back what the agent did."""

import asyncio
import fnmatch
import logging
from collections.abc import Sequence

from spanjury._replay.wire import Attempt
from spanjury.masking import mask
from spanjury.mock_wire import REFUSED
from spanjury.mocks import ANY_TOOL
from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.steps import AnyStep
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.metrics.measures import measure
from spanjury_evaluator.replay.arrivals import Arrivals
from spanjury_evaluator.replay.attempts import RETRIED, CasePlayer
from spanjury_evaluator.replay.inbox import CUT_SHORT
from spanjury_evaluator.replay.mocks.delivery import undecorated
from spanjury_evaluator.replay.models.escapes import problem_of
from spanjury_evaluator.replay.models.intervention import Intervention
from spanjury_evaluator.replay.models.scoring import unanswered
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.replay.users import UserFailed

NO_SPANS = (
    "No span of the agent came within %g s. Have it continue the request's `traceparent` and "
    "export OTLP to this home's collector (http://localhost:4318 by default), or set "
    "`http: {traced: false}` for it in spanjury.yaml and nothing is waited for."
)
NO_ROOT = (
    "Waited %g s for one span around each of the agent's turns, which shows that the rest have "
    "come. Add one, as HTTP server instrumentation does, or set `http: {traced: false}` for the "
    "agent in spanjury.yaml if it sends no spans of its own."
)
ONLY_MODEL_CALLS = (
    "Waited %g s for spans of the agent's own, and only the model proxy's came. Set "
    "`http: {traced: false}` for the agent in spanjury.yaml and nothing is waited for."
)
NO_PROXY_SPANS = (
    "The MCP proxy's spans did not come within %g s. Start it with OTEL_EXPORTER_OTLP_ENDPOINT, "
    "and any token, of this home's collector."
)
UNPLACED = (
    "%s ran in a child process that no open case had started, so the cases that were in play "
    "cannot be scored on their calls. Hand that process each case's context (see docs/mocks.md)."
)


class Observer:
    def __init__(self, store: Store, plan: Plan, player: CasePlayer) -> None:
        self._player, self._prices = player, plan.settings.prices
        self._arrivals = Arrivals(store, plan.settings.traces, player.inbox)
        self._spans_come_late = not player.delivery.is_function and plan.setup.http.traced
        self._warned: set[str] = set()

    async def observe(
        self, pending: CaseResult, intervention: Intervention | None = None
    ) -> CaseResult:
        """The result with its trace, which has the words as they were said.

        Stored spans have credentials masked, which must not hide from a metric that one leaked.
        The result is still pending, unless the model boundary could not answer its calls.
        """
        case, delivery = pending.case, self._player.delivery
        try:
            *earlier, last = attempts = await self._player.play(case, pending.repeat, intervention)
        except UserFailed as failure:
            play = failure.play
            nothing = EvalTrace(session_id=play.session_id, complete=False)
            unplayed = pending.model_copy(update={"session_id": play.session_id, "trace": nothing})
            return unanswered(unplayed, failure.why, play)
        trace = await self._trace(last)
        if any(step.error == CUT_SHORT for turn in trace.turns for step in turn.steps):
            trace = _with_outcomes_unknown(trace, CUT_SHORT)
        # Read after the last, since a remote agent may still have been working on these.
        before = await asyncio.gather(*map(self._earlier_trace, earlier))
        passed = self._player.let_through(case).union(*(each.passed for each in attempts))
        for each in (*before, trace):
            _check_refusals(each)
            if case.mocked and (real := _real_calls(each, case, delivery.mockable) - passed):
                raise undecorated(min(real))
        if unplaced := [tool for attempt in attempts for tool in attempt.unplaced]:
            self._warn(UNPLACED, unplaced[0])
            trace = trace.model_copy(update={"complete": False})
        if delivery.is_function and trace.complete:
            trace = _with_silence_known(trace, case, delivery.mockable)
        if before:
            trace = trace.model_copy(update={"earlier_attempts": tuple(before)})
        changes = {
            "session_id": last.session_id,
            "trace": _as_said(trace, last),
            "retries": sum(attempt.ending in RETRIED for attempt in earlier),
            "retried_usd": self._spend(before),
        }
        observed = pending.model_copy(update=changes)
        problem = problem_of(self._player.boundary, last, trace, is_remote=not delivery.is_function)
        play = self._player.boundary.plays[last.session_id]
        return unanswered(observed, problem, play) if problem else observed

    async def _earlier_trace(self, attempt: Attempt) -> EvalTrace:
        trace = await self._trace(attempt)
        return _with_outcomes_unknown(trace, CUT_SHORT, trace.turns[-1].error)

    async def _trace(self, attempt: Attempt) -> EvalTrace:
        proxied = self._player.delivery.proxied_calls.pop(attempt.session_id, 0)

        def is_whole(trace: EvalTrace) -> bool:
            if not trace.complete or len(trace.turns) < len(attempt.answers):
                return False
            is_proxied = self._player.boundary.has_proxied
            roots = (_has_its_own_root(turn, is_proxied) for turn in trace.turns)
            has_roots = not self._spans_come_late or all(roots)
            return has_roots and len(trace.tool_calls) >= proxied

        is_cut_off = attempt.was_lost or attempt.ending in ("timed_out", "starved", "disturbed")
        seconds = 0 if is_cut_off else self._player.limits.trace_wait
        trace = await self._arrivals.wait(attempt.session_id, is_whole, seconds)
        if attempt.was_lost:
            return _ending_in_its_error(trace, attempt)
        if trace and len(trace.turns) == len(attempt.answers):
            if seconds and len(trace.tool_calls) < proxied:
                self._warn(NO_PROXY_SPANS, seconds)
                return trace.model_copy(update={"complete": False})
            if seconds and self._spans_come_late and not attempt.error and not is_whole(trace):
                if self._player.boundary.has_proxied and not _has_own_spans(trace):
                    self._warn(ONLY_MODEL_CALLS, seconds)
                    return trace
                self._warn(NO_ROOT if any(t.traced for t in trace.turns) else NO_SPANS, seconds)
                if not all(turn.traced for turn in trace.turns):
                    return trace.model_copy(update={"complete": False})
            return trace
        turns = [Turn(traced=False) for _ in attempt.answers[1:]]
        turns.append(Turn(error=attempt.error and mask(attempt.error), traced=False))
        return EvalTrace(session_id=attempt.session_id, complete=False, turns=tuple(turns))

    def _warn(self, message: str, fact: object) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logging.getLogger(__name__).warning(message, fact)

    def _spend(self, traces: Sequence[EvalTrace]) -> float | None:
        costs = [measure(trace, self._prices).cost for trace in traces]
        priced = [request["usd"] for cost in costs for request in cost if "usd" in request]
        return sum(priced) if priced else None


def _has_its_own_root(turn: Turn, is_proxied: bool) -> bool:
    """Spans are exported as they end, so only one that wraps the rest shows that all have come."""
    tops = [step for step in turn.steps if step.parent_id == turn.span_id]
    tops = [step for step in tops if not (is_proxied and step.kind == "model")]
    return len(tops) == 1 and tops[0].module is None


def _has_own_spans(trace: EvalTrace) -> bool:
    steps = (step for turn in trace.turns for step in turn.steps if step.span_id != turn.span_id)
    return any(step.has_span and step.kind != "model" for step in steps)


def _with_silence_known(trace: EvalTrace, case: Case, watched: set[str]) -> EvalTrace:
    """A decorated tool always makes a span, so a turn that has none did not call it."""
    if not watched or all(turn.traced for turn in trace.turns):
        return trace
    parts = (case, *case.conversation_chain)
    calls = [part.expected_tool_calls for part in parts if part.expected_tool_calls is not None]
    banned = [name for part in parts for name in part.forbidden_tools]
    is_watched = all(call.name in watched for each in calls for call in each)
    is_watched = is_watched and all(fnmatch.filter(watched, name) for name in banned)
    if not (calls or banned) or not is_watched:
        return trace
    turns = tuple(turn.model_copy(update={"traced": True}) for turn in trace.turns)
    return trace.model_copy(update={"turns": turns})


def _ending_in_its_error(trace: EvalTrace | None, attempt: Attempt) -> EvalTrace:
    """A worker may be lost while no turn's span is open."""
    trace = trace or EvalTrace(session_id=attempt.session_id, complete=False)
    *turns, last = trace.turns or [Turn(traced=False)]
    last = last.model_copy(update={"error": last.error or attempt.error})
    return trace.model_copy(update={"turns": (*turns, last)})


def _with_outcomes_unknown(trace: EvalTrace, *errors: str | None) -> EvalTrace:
    """A call that one of these errors cut short may have taken effect, so it did not just fail."""

    def reviewed(step: AnyStep) -> AnyStep:
        is_cut_short = step.kind == "tool" and step.error and step.error in errors
        return (
            step.model_copy(update={"outcome": "unknown", "error": None}) if is_cut_short else step
        )

    turns = (t.model_copy(update={"steps": tuple(map(reviewed, t.steps))}) for t in trace.turns)
    return trace.model_copy(update={"turns": tuple(turns)})


def _as_said(trace: EvalTrace, attempt: Attempt) -> EvalTrace:
    if attempt.was_lost:
        return trace
    turns = []
    for turn, asked, answer in zip(trace.turns, attempt.asked, attempt.answers, strict=False):
        # An agent that has paused often has nothing to say, and its question is in the trace.
        is_paused = not answer and any(step.outcome == "paused" for step in turn.steps)
        answered = turn.output if turn.error or is_paused else answer
        if (asked, answered) != (turn.input, turn.output):
            turn = turn.model_copy(update={"input": asked, "output": answered})
        turns.append(turn)
    if tuple(turns) == trace.turns:
        return trace
    return trace.model_copy(update={"turns": tuple(turns)})


def _check_refusals(trace: EvalTrace) -> None:
    """Stop the run for what is a fault of the set-up, and not of the agent."""
    for step in (step for turn in trace.turns for step in turn.steps):
        if step.error and step.error.startswith(REFUSED):
            raise UserError(step.error)


def _real_calls(trace: EvalTrace, case: Case, mockable: set[str]) -> set[str]:
    """A tool with no span of its own shows by its result in the model's next prompt."""
    calls = [c for c in trace.tool_calls if not c.mocked and (c.span_id or c.result is not None)]
    if ANY_TOOL not in mockable:
        return {call.name for call in calls} - mockable
    # The SDK has checked each span. A framework also writes results for calls that never ran:
    # those to an unknown tool, and those that a person turned down.
    if any(turn.approve is not None for turn in case.user_turns):
        return set()
    return {call.name for call in calls if not call.span_id and not call.error}
