"""One turn of a replay: the call to the agent, inside the span that marks the turn."""

import inspect
import json
import math
import threading
import time
from collections.abc import AsyncIterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from opentelemetry import baggage, trace
from opentelemetry.context import Context

from spanjury import attributes
from spanjury._context import context_headers, session
from spanjury._frameworks.pauses import Pauses
from spanjury._replay.agent import Agent, Message, answer_in, chunk_text
from spanjury._replay.threads import AgentThreads
from spanjury.values import well_formed

MAX_ANSWER_CHARACTERS = 4_000_000


class TurnCall:
    """The span opens and closes on the agent's own thread, so it times the agent alone."""

    def __init__(
        self, agent: Agent, message: Message, pauses: Pauses, tracer: trace.Tracer, run_id: str
    ) -> None:
        self._agent, self._pauses, self._tracer, self._run_id = agent, pauses, tracer, run_id
        self.message = message
        self._chunks: list[str] = []
        self._length = 0
        self._span: trace.Span = trace.INVALID_SPAN
        self._started = time.perf_counter()
        self._ending = threading.Lock()
        self._deadline, self._late = math.inf, TimeoutError()
        self.error: BaseException | None = None

    @property
    def answer(self) -> str:
        return well_formed("".join(self._chunks))

    @property
    def trace_id(self) -> int:
        return self._span.get_span_context().trace_id

    async def make(self, threads: AgentThreads, seconds: float, late: TimeoutError) -> None:
        """A call that holds the interpreter outruns any timer, so its answer may still be late."""
        self._deadline, self._late = time.monotonic() + seconds, late
        if self._agent.is_async:
            await threads.run(self._call_async)
        elif (pending := await threads.call(self._call_blocking)) is not None:
            await threads.run(lambda: self._call_async(pending))

    def end(self, error: BaseException | None = None) -> None:
        """Close the span. The first to call wins: the agent, or the time-out."""
        if not self._ending.acquire(blocking=False):
            return
        if self._span is trace.INVALID_SPAN:
            self._start()
        if error is None and time.monotonic() > self._deadline:
            error = self._late
        ended, self.error = time.time_ns(), error
        if error is not None:
            self._span.set_status(trace.StatusCode.ERROR, describe(error))
        if error is None or self._chunks:
            self._span.set_attribute("gen_ai.output.messages", _said("assistant", self.answer))
        self._span.end(ended)

    def _call_blocking(self) -> Any:
        """Returns what is left to await, where a plain function wraps an async one."""
        with self._inside_turn():
            reply = self._agent.reply(self._with_headers())
            if inspect.isawaitable(reply) or isinstance(reply, AsyncIterable):
                return reply
            self._take(reply)
        return None

    async def _call_async(self, pending: Any = None) -> None:
        with self._inside_turn():
            reply = self._agent.reply(self._with_headers()) if pending is None else pending
            if inspect.isawaitable(reply):
                reply = await reply
            if isinstance(reply, AsyncIterable):
                async for chunk in reply:
                    self._add(chunk)
                self._pauses.check()
                self.end()
            else:
                self._take(reply)

    def _take(self, reply: object) -> None:
        if isinstance(reply, Iterator):
            for chunk in reply:
                self._add(chunk)
        else:
            self._chunks.append(answer_in(reply, expects_json=self.message.expects_json))
        self._pauses.check()
        self.end()

    def _add(self, chunk: object) -> None:
        if self._ending.locked():
            raise TimeoutError  # stop reading a stream that has been given up
        if not (text := chunk_text(chunk)):
            return
        if not self._chunks:
            waited = time.perf_counter() - self._started
            self._span.set_attribute(attributes.FIRST_CHUNK_SECONDS, waited)
        self._chunks.append(text)
        self._length += len(text)
        if self._length > MAX_ANSWER_CHARACTERS:
            raise OverflowError(f"the answer ran past {MAX_ANSWER_CHARACTERS:,} characters")

    @contextmanager
    def _inside_turn(self) -> Iterator[None]:
        if self._span is trace.INVALID_SPAN:
            self._start()
        with session(self.message.session_id), trace.use_span(self._span), self._pauses.active():
            try:
                yield
            except BaseException as error:
                self.end(error)

    def _start(self) -> None:
        marks = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.input.messages": _said("user", self.message.text),
            attributes.RUN_ID: self._run_id,
            attributes.SESSION_ID: self.message.session_id,
            attributes.CONVERSATION_ID: self.message.session_id,
        }
        self._span = self._tracer.start_span("turn", Context(), attributes=marks)
        self._started = time.perf_counter()

    def _with_headers(self) -> Message:
        if self._agent.url is None:
            return self.message
        context = baggage.set_baggage(attributes.SESSION_ID, self.message.session_id)
        context = baggage.set_baggage(attributes.RUN_ID, self._run_id, context)
        return replace(self.message, headers={**self.message.headers, **context_headers(context)})


def describe(error: BaseException) -> str:
    said = type(error).__name__
    with suppress(Exception):  # its `__str__` may raise
        said = f"{said}: {error}".removesuffix(": ")
    return well_formed(said)


def _said(role: str, text: str) -> str:
    parts = [{"type": "text", "content": well_formed(text)}]
    return json.dumps([{"role": role, "parts": parts}], ensure_ascii=False)
