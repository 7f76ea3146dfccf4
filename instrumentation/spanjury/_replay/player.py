"""Playing one attempt at a case to the agent: its turns, its mocks and its time limit."""

import asyncio
import inspect
import time
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, cast

from opentelemetry import baggage, trace
from opentelemetry.sdk.trace import TracerProvider

from spanjury._context import using
from spanjury._frameworks.pauses import Pauses
from spanjury._replay.agent import Agent, Message, is_transport_error
from spanjury._replay.attachments import Attachment
from spanjury._replay.open_spans import open_spans
from spanjury._replay.ready import ReadyHook
from spanjury._replay.threads import AgentThreads, Starved
from spanjury._replay.turn import TurnCall, describe
from spanjury._replay.users import Ask, AskedUser, ScriptedUser
from spanjury._replay.wire import Attempt, Ending, Script, SetupError
from spanjury._steps.functions import NoFunction, replace_functions, replaced_functions
from spanjury._steps.overrides import overriding
from spanjury.mock_wire import CASE
from spanjury.mocks import Mocks, real_tools

READY_POLL_SECONDS = 0.05
CANCELLED = asyncio.CancelledError("the run was cancelled or stopped")


@dataclass
class OpenCase:
    mocks: Mocks | None
    unplaced: set[str] = field(default_factory=set)


def out_of_time(seconds: float) -> TimeoutError:
    return TimeoutError(f"no answer within {seconds:g} s")


class Player:
    """It keeps the cases in play in `cases`, by session, for the host of child processes."""

    def __init__(
        self,
        agent: Agent,
        run_id: str,
        timeout: float,
        ready: ReadyHook | None,
        cases: dict[str, OpenCase],
    ) -> None:
        self._agent, self._run_id, self._timeout, self._ready = agent, run_id, timeout, ready
        self._cases = cases
        self._threads = AgentThreads()
        self._was_ever_ready = False
        self._tracer = trace.get_tracer("spanjury.replay")
        self._open_spans = open_spans(cast(TracerProvider, trace.get_tracer_provider()))

    def close(self) -> None:
        self._threads.close()

    async def play(self, script: Script, ask: Ask | None = None) -> Attempt:
        user = self._prepare(script, ask)
        if not script.turns:
            return Attempt(script.session_id, replaced=[name for *_, name in replaced_functions()])
        attempt, turns = Attempt(script.session_id), list[TurnCall]()
        mocks = None if script.mocks is None else Mocks(script.mocks)
        case = self._cases[script.session_id] = OpenCase(mocks)
        with ExitStack() as stack:
            stack.callback(self._cases.pop, script.session_id)
            stack.enter_context(using(baggage.set_baggage(CASE, script.session_id)))
            if self._agent.url is None:
                stack.enter_context(mocks.active() if mocks else real_tools())
            try:
                await self._converse(user, turns, script.override)
                attempt.ending = _ending(turns[-1].error)
            except Starved:
                attempt.ending = "starved"
        if isinstance(error := turns[-1].error, SetupError):
            raise error
        attempt.error = None if error is None else describe(error)
        attempt.answers = [turn.answer for turn in turns]
        attempt.trace_ids = [turn.trace_id for turn in turns]
        attempt.unplaced = sorted(case.unplaced)
        if mocks:
            attempt.strays, attempt.undecorated = sorted(mocks.strays), sorted(mocks.undecorated)
            attempt.passed = sorted(mocks.passed)
        return attempt

    def _prepare(self, script: Script, ask: Ask | None) -> ScriptedUser:
        """The case's user, once it is sure that all of the case can be given to the agent."""
        start = Message("", script.session_id, script.history, script.biz_code, script.headers)
        messages = [replace(start, **turn) for turn in script.turns]
        messages = [replace(m, attachments=[*map(Attachment, m.attachments)]) for m in messages]
        try:
            replace_functions(script.import_paths)
        except NoFunction as error:
            raise SetupError(str(error)) from None
        try:
            for message in messages:
                self._agent.check(message)
        except SetupError as error:
            raise SetupError(f"case {script.name}: {error}") from None
        if ask is None or script.later_turns is None:
            return ScriptedUser(messages)
        return ScriptedUser(messages, AskedUser(ask, replace(start, **script.later_turns)))

    async def _converse(
        self, user: ScriptedUser, turns: list[TurnCall], override: dict[str, Any] | None
    ) -> None:
        """Only the agent's turns count against its time."""
        messages = user.messages
        history, held = list(messages[0].history), dict[str, Any]()
        seconds_left = self._timeout
        # A case's `approve` may stand on all of its turns, of which only one need pause.
        # A simulated user may never come to the request that needs it.
        owes_a_pause = not self._agent.takes_approval and user.then is None
        last_approval = max(
            (i for i, m in enumerate(messages) if m.approve is not None), default=-1
        )
        while message := await user.speak([turn.answer for turn in turns]):
            number = len(turns)
            # The agent may change what it is given.
            message = replace(message, history=deepcopy(history))
            pauses = Pauses(None if self._agent.takes_approval else message.approve, held)
            is_new = bool(message.text or message.attachments) or message.approve is None
            pauses.is_required = not is_new or (owes_a_pause and number == last_approval)
            turn = TurnCall(self._agent, message, pauses, self._tracer, self._run_id)
            unready = await self._wait_until_ready(message.session_id) if number else None
            turns.append(turn)
            if unready:
                turn.end(unready)
                return
            started = time.monotonic()
            with overriding(override if override and override["turn"] == number + 1 else None):
                await self._take(turn, seconds_left)
            seconds_left -= time.monotonic() - started
            if turn.error is not None:
                return
            owes_a_pause &= not pauses.was_answered
            if is_new:
                history.append({"role": "user", "content": message.text})
            history.append({"role": "assistant", "content": turn.answer})

    async def _take(self, turn: TurnCall, seconds: float) -> None:
        late = out_of_time(self._timeout)
        call = asyncio.create_task(turn.make(self._threads, seconds, late))
        error: BaseException = CANCELLED
        try:
            await asyncio.wait([call], timeout=seconds)
            error = late
        finally:
            if not call.done():
                self._open_spans.fail(turn.trace_id, describe(error))
                turn.end(error)
                call.cancel()
                await asyncio.wait([call])
        if call.cancelled():
            turn.end(asyncio.CancelledError())  # unless it has ended: the agent cancelled itself
        else:
            call.result()

    async def _wait_until_ready(self, session_id: str) -> Exception | None:
        """The wait has a time limit of its own, so that it uses up none of the agent's."""
        if self._ready is None:
            return None
        try:
            await asyncio.wait_for(self._poll(self._ready, session_id), self._timeout)
        except TimeoutError:
            said = f"the readiness hook did not say ready within {self._timeout:g} s"
            if self._was_ever_ready:
                return RuntimeError(said)
            raise SetupError(f"{said}; check the agent's `ready` in spanjury.yaml") from None
        self._was_ever_ready = True
        return None

    async def _poll(self, hook: ReadyHook, session_id: str) -> None:
        threads = self._threads
        call: Any = threads.run if inspect.iscoroutinefunction(hook.check) else threads.call
        try:
            while not await call(lambda: hook.check(session_id)):
                await asyncio.sleep(READY_POLL_SECONDS)
        except (Starved, asyncio.CancelledError):
            raise
        except BaseException as error:
            raise SetupError(f"the readiness hook {hook.name} failed: {error!r}") from error


def _ending(error: BaseException | None) -> Ending:
    if error is None:
        return "answered"
    if isinstance(error, TimeoutError):
        return "timed_out"
    return "transport_error" if is_transport_error(error) else "failed"
