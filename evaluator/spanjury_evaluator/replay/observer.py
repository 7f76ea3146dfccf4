"""Replaying a case and reading back what the agent did."""

from collections.abc import Sequence

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.replay.arrivals import Arrivals
from spanjury_evaluator.replay.conversation import Attempt, Player
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.runs.measures import measure
from spanjury_evaluator.runs.model import CaseResult
from spanjury_evaluator.traces.model import EvalTrace, Turn


class Observer:
    def __init__(self, store: Store, plan: Plan, player: Player) -> None:
        self._player, self._prices = player, plan.settings.prices
        self._arrivals = Arrivals(store, plan.settings.traces)
        self._spans_come_late = player.agent.url is not None and plan.setup.http.traced

    async def observe(self, pending: CaseResult) -> tuple[CaseResult, EvalTrace]:
        """The result with its stored trace, and that trace with the words as they were said.

        Stored spans have credentials masked, which must not hide from a metric that one leaked.
        """
        *earlier, last = await self._player.play(pending.case)
        trace = await self._trace(last)
        if pending.case.mocked:
            _check_no_real_tool_ran(pending.id, trace, self._player.delivery.mockable)
        changes = {
            "session_id": last.session_id,
            "trace": trace,
            "retries": len(earlier),
            "retried_usd": await self._spend(earlier),
        }
        return pending.model_copy(update=changes), _as_said(trace, last)

    async def _trace(self, attempt: Attempt) -> EvalTrace:
        def is_whole(trace: EvalTrace) -> bool:
            if not trace.complete or len(trace.turns) < len(attempt.turns):
                return False
            return not self._spans_come_late or all(map(_has_its_own_root, trace.turns))

        seconds = 0 if isinstance(attempt.error, TimeoutError) else self._player.limits.trace_wait
        trace = await self._arrivals.wait(attempt.session_id, is_whole, seconds)
        if trace and len(trace.turns) == len(attempt.turns):
            return trace
        turns = [
            Turn(error=turn.error and repr(turn.error), traced=False) for turn in attempt.turns
        ]
        return EvalTrace(session_id=attempt.session_id, complete=False, turns=tuple(turns))

    async def _spend(self, attempts: Sequence[Attempt]) -> float | None:
        costs = [measure(await self._trace(attempt), self._prices).cost for attempt in attempts]
        priced = [request["usd"] for cost in costs for request in cost if "usd" in request]
        return sum(priced) if priced else None


def _has_its_own_root(turn: Turn) -> bool:
    """Spans are exported as they end, so only one that wraps the rest shows that all have come."""
    tops = [step for step in turn.steps if step.parent_id == turn.span_id]
    return len(tops) == 1 and tops[0].module is None


def _as_said(trace: EvalTrace, attempt: Attempt) -> EvalTrace:
    turns = []
    for turn, call in zip(trace.turns, attempt.turns, strict=True):
        said = call.message.text, turn.output if call.error else call.answer
        if said != (turn.input, turn.output):
            turn = turn.model_copy(update={"input": said[0], "output": said[1]})
        turns.append(turn)
    return (
        trace if tuple(turns) == trace.turns else trace.model_copy(update={"turns": tuple(turns)})
    )


def _check_no_real_tool_ran(case_id: str, trace: EvalTrace, mockable: set[str]) -> None:
    for call in trace.tool_calls:
        if call.span_id and not call.mocked and call.name not in mockable:
            raise UserError(
                f"the real tool {call.name} was called in the mocked case {case_id}; "
                "decorate it with @spanjury.tool or put it behind `spanjury mcp-proxy`"
            )
