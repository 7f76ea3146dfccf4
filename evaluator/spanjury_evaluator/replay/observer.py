"""Replaying a case and reading back what the agent did."""

import logging
from collections.abc import Sequence

from spanjury.mock_wire import REFUSED
from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.mocks.delivery import undecorated
from spanjury_evaluator.replay.arrivals import Arrivals
from spanjury_evaluator.replay.conversation import Attempt, Player
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.runs.measures import measure
from spanjury_evaluator.runs.model import CaseResult
from spanjury_evaluator.traces.model import EvalTrace, Turn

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
NO_PROXY_SPANS = (
    "The MCP proxy's spans did not come within %g s. Start it with OTEL_EXPORTER_OTLP_ENDPOINT, "
    "and any token, of this home's collector."
)


class Observer:
    def __init__(self, store: Store, plan: Plan, player: Player) -> None:
        self._player, self._prices = player, plan.settings.prices
        self._arrivals = Arrivals(store, plan.settings.traces)
        self._spans_come_late = player.agent.url is not None and plan.setup.http.traced
        self._warned: set[str] = set()

    async def observe(self, pending: CaseResult) -> tuple[CaseResult, EvalTrace]:
        """The result with its stored trace, and that trace with the words as they were said.

        Stored spans have credentials masked, which must not hide from a metric that one leaked.
        """
        *earlier, last = await self._player.play(pending.case)
        trace = await self._trace(last)
        delivery = self._player.delivery
        _check_tools(trace, pending.case.mocked, delivery.mockable)
        if delivery.in_process and trace.complete:
            trace = _with_silence_known(trace, pending.case, delivery.mockable)
        changes = {
            "session_id": last.session_id,
            "trace": trace,
            "retries": len(earlier),
            "retried_usd": await self._spend(earlier),
        }
        return pending.model_copy(update=changes), _as_said(trace, last)

    async def _trace(self, attempt: Attempt) -> EvalTrace:
        proxied = self._player.delivery.proxied_calls.pop(attempt.session_id, 0)

        def is_whole(trace: EvalTrace) -> bool:
            if not trace.complete or len(trace.turns) < len(attempt.turns):
                return False
            has_roots = not self._spans_come_late or all(map(_has_its_own_root, trace.turns))
            return has_roots and len(trace.tool_calls) >= proxied

        seconds = 0 if isinstance(attempt.error, TimeoutError) else self._player.limits.trace_wait
        trace = await self._arrivals.wait(attempt.session_id, is_whole, seconds)
        if trace and len(trace.turns) == len(attempt.turns):
            if seconds and len(trace.tool_calls) < proxied:
                self._warn(NO_PROXY_SPANS, seconds)
                return trace.model_copy(update={"complete": False})
            if seconds and self._spans_come_late and not attempt.error and not is_whole(trace):
                self._warn(NO_ROOT if any(t.traced for t in trace.turns) else NO_SPANS, seconds)
            return trace
        turns = [
            Turn(error=turn.error and repr(turn.error), traced=False) for turn in attempt.turns
        ]
        return EvalTrace(session_id=attempt.session_id, complete=False, turns=tuple(turns))

    def _warn(self, message: str, seconds: float) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logging.getLogger(__name__).warning(message, seconds)

    async def _spend(self, attempts: Sequence[Attempt]) -> float | None:
        costs = [measure(await self._trace(attempt), self._prices).cost for attempt in attempts]
        priced = [request["usd"] for cost in costs for request in cost if "usd" in request]
        return sum(priced) if priced else None


def _has_its_own_root(turn: Turn) -> bool:
    """Spans are exported as they end, so only one that wraps the rest shows that all have come."""
    tops = [step for step in turn.steps if step.parent_id == turn.span_id]
    return len(tops) == 1 and tops[0].module is None


def _with_silence_known(trace: EvalTrace, case: Case, watched: set[str]) -> EvalTrace:
    """A decorated tool always makes a span, so a turn that has none did not call it."""
    if not watched or all(turn.traced for turn in trace.turns):
        return trace
    labels = [part.expected_tool_calls for part in (case, *case.conversation_chain)]
    expected = [{call.name for call in calls} for calls in labels if calls is not None]
    if not expected or not all(names <= watched for names in expected):
        return trace
    turns = tuple(turn.model_copy(update={"traced": True}) for turn in trace.turns)
    return trace.model_copy(update={"turns": turns})


def _as_said(trace: EvalTrace, attempt: Attempt) -> EvalTrace:
    turns = []
    for turn, call in zip(trace.turns, attempt.turns, strict=True):
        asked, answered = call.message.text, turn.output if call.error else call.answer
        if (asked, answered) != (turn.input, turn.output):
            turn = turn.model_copy(update={"input": asked, "output": answered})
        turns.append(turn)
    if tuple(turns) == trace.turns:
        return trace
    return trace.model_copy(update={"turns": tuple(turns)})


def _check_tools(trace: EvalTrace, mocked: bool, mockable: set[str]) -> None:
    """Stop the run for what is a fault of the set-up, and not of the agent."""
    for step in (step for turn in trace.turns for step in turn.steps):
        if step.error and step.error.startswith(REFUSED):
            raise UserError(step.error)
    for call in trace.tool_calls:
        # A tool with no span of its own shows by its result in the model's next prompt.
        ran = call.span_id or call.result is not None
        if mocked and ran and not call.mocked and call.name not in mockable:
            raise undecorated(call.name)
