"""Playing one case to the agent: its turns, its time limit and its retries."""

import asyncio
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
        self._tracer = trace.get_tracer("spanjury.replay")
        self._open_spans = open_spans(cast(TracerProvider, trace.get_tracer_provider()))

    async def play(self, case: Case) -> list[Attempt]:
        """Every attempt at the case. The last one counts."""
        attempts: list[Attempt] = []
        while True:
            try:
                async with self._slots:
                    attempts.append(await self._attempt(case))
            except Starved:
                continue
            error = attempts[-1].error
            if isinstance(error, UserError):
                raise error
            if not (error and is_transport_error(error)) or len(attempts) > self.limits.retries:
                return attempts
            await asyncio.sleep(self.limits.retry_delay)

    async def _attempt(self, case: Case) -> Attempt:
        attempt, mocks = Attempt(), self.mocks.get(case.id)
        async with self.delivery.case(attempt.session_id, mocks, case.id) as headers:
            talk = asyncio.create_task(self._converse(case, attempt, headers))
            try:
                await asyncio.wait([talk], timeout=self.limits.timeout)
            finally:
                if not talk.done():
                    self._time_out(attempt.turns)
                    talk.cancel()
                    await asyncio.wait([talk])
            if not talk.cancelled():
                talk.result()
            elif not attempt.error:  # the agent cancelled itself
                attempt.turns[-1].end(asyncio.CancelledError())
        return attempt

    async def _converse(self, case: Case, attempt: Attempt, headers: Mapping[str, str]) -> None:
        history: list[dict[str, str]] = []
        for text in case.messages:
            said = [dict(entry) for entry in history]  # the agent may change what it is given
            biz_code = case.biz_code or self.biz_code
            message = Message(text, attempt.session_id, said, biz_code, headers)
            attempt.turns.append(turn := TurnCall(self.agent, message, self._tracer, self.run_id))
            if history and self.ready:
                await self.ready(attempt.session_id)
            await turn.make(self.workers)
            if turn.error:
                return
            history.append({"role": "user", "content": text})
            history.append({"role": "assistant", "content": turn.answer})

    def _time_out(self, turns: list[TurnCall]) -> None:
        error = TimeoutError(f"no answer within {self.limits.timeout:g} s")
        for turn in turns[-1:]:
            self._open_spans.fail(turn.trace_id, f"TimeoutError: {error}")
            turn.end(error)
