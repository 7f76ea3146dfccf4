"""Playing one case to the agent: its turns, its time limit and its retries."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from spanjury_collector.errors import UserError
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.mocks.delivery import Delivery
from spanjury_evaluator.replay.agent import Agent, Message, is_transport_error
from spanjury_evaluator.replay.open_spans import open_spans
from spanjury_evaluator.replay.settings import ReplaySettings
from spanjury_evaluator.replay.turn import TurnCall
from spanjury_evaluator.replay.workers import Starved, Workers


@dataclass
class Attempt:
    session_id: str = field(default_factory=lambda: f"eval-{uuid.uuid4().hex[:20]}")
    turns: list[TurnCall] = field(default_factory=list)

    @property
    def error(self) -> BaseException | None:
        return self.turns[-1].error


@dataclass
class Player:
    agent: Agent
    run_id: str
    limits: ReplaySettings
    workers: Workers
    delivery: Delivery
    mocks: Mapping[str, Any]  # by case id
    ready: Callable[[str], Awaitable[None]] | None
    biz_code: str | None

    def __post_init__(self) -> None:
        self._slots = asyncio.Semaphore(self.limits.concurrency)
        self._fault: UserError | None = None
        self._was_ever_ready = False
        self._tracer = trace.get_tracer("spanjury.replay")
        self._open_spans = open_spans(cast(TracerProvider, trace.get_tracer_provider()))

    async def play(self, case: Case) -> list[Attempt]:
        """Every attempt at the case. The last one counts."""
        attempts: list[Attempt] = []
        while True:
            try:
                attempts.append(await self._attempt_in_turn(case))
            except Starved:
                continue
            error = attempts[-1].error
            if not (error and is_transport_error(error)) or len(attempts) > self.limits.retries:
                return attempts
            await asyncio.sleep(self.limits.retry_delay)

    async def _attempt_in_turn(self, case: Case) -> Attempt:
        """Once a fault in the set-up is known, no further case reaches the agent."""
        async with self._slots:
            if self._fault:
                raise self._fault
            attempt, mocks = Attempt(), self.mocks.get(case.id)
            try:
                async with self.delivery.case(attempt.session_id, mocks, case.id) as headers:
                    await self._converse(case, attempt, headers)
                if isinstance(attempt.error, UserError):
                    raise attempt.error
            except UserError as error:
                self._fault = error
                raise
            return attempt

    async def _converse(self, case: Case, attempt: Attempt, headers: Mapping[str, str]) -> None:
        history: list[dict[str, str]] = []
        seconds_left = self.limits.timeout
        for text in case.messages:
            said = [dict(entry) for entry in history]  # the agent may change what it is given
            biz_code = case.biz_code or self.biz_code
            message = Message(text, attempt.session_id, said, biz_code, headers)
            turn = TurnCall(self.agent, message, self._tracer, self.run_id)
            attempt.turns.append(turn)
            if history and (unready := await self._wait_until_ready(attempt.session_id)):
                turn.end(unready)
                return
            started = time.monotonic()
            await self._take(turn, seconds_left)
            seconds_left -= time.monotonic() - started
            if turn.error:
                return
            history.append({"role": "user", "content": text})
            history.append({"role": "assistant", "content": turn.answer})

    async def _take(self, turn: TurnCall, seconds: float) -> None:
        call = asyncio.create_task(turn.make(self.workers))
        error: BaseException = asyncio.CancelledError("the run was cancelled or stopped")
        try:
            await asyncio.wait([call], timeout=seconds)
            error = TimeoutError(f"no answer within {self.limits.timeout:g} s")
        finally:
            if not call.done():
                self._open_spans.fail(turn.trace_id, f"{type(error).__name__}: {error}")
                turn.end(error)
                call.cancel()
                await asyncio.wait([call])
        if call.cancelled():
            turn.end(asyncio.CancelledError())  # unless it has ended: the agent cancelled itself
        else:
            call.result()

    async def _wait_until_ready(self, session_id: str) -> Exception | None:
        """The wait has a time limit of its own, so that it uses up none of the agent's."""
        if self.ready is None:
            return None
        try:
            await asyncio.wait_for(self.ready(session_id), self.limits.timeout)
        except TimeoutError:
            said = f"the readiness hook did not say ready within {self.limits.timeout:g} s"
            if self._was_ever_ready:
                return RuntimeError(said)
            raise UserError(f"{said}; check the agent's `ready` in spanjury.yaml") from None
        self._was_ever_ready = True
        return None
