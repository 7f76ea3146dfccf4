"""Keeps a worker going for a Python agent, and starts another whenever it is lost."""

import asyncio
import logging
from pathlib import Path

from spanjury._replay.users import Ask
from spanjury._replay.wire import HEARTBEAT_SECONDS, Attempt, MissingModule, Script, SetupError
from spanjury_evaluator.replay.inbox import Inbox
from spanjury_evaluator.replay.interpreters import interpreters
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.replay.process import MissingSdk, WorkerProcess

log = logging.getLogger(__name__)


class Supervisor:
    """There is one worker at a time, since an agent may hold a port or a file's lock."""

    def __init__(self, plan: Plan, run_id: str, inbox: Inbox) -> None:
        self._plan, self._run_id, self._inbox = plan, run_id, inbox
        first, *self._untried = interpreters(plan)
        self._worker = WorkerProcess(first, plan, run_id, inbox)
        self._entrance = asyncio.Lock()
        self._playing: set[asyncio.Future[Attempt]] = set()
        self._watchdog: asyncio.Task[None] | None = None

    async def load(self) -> set[str]:
        """The agent's decorated tools. An interpreter that was only a guess may be passed over."""
        passed_over: list[str] = []
        while True:
            try:
                tools = await asyncio.wrap_future(self._worker.tools)
            except (MissingSdk, MissingModule) as error:
                python = self._worker.python
                is_named = isinstance(error, MissingSdk)
                passed_over.append(str(error) if is_named else f"{error} (with {python})")
                if not self._untried:
                    raise SetupError("; also, ".join(passed_over)) from None
                await asyncio.to_thread(self._worker.close)
                self._start(self._untried.pop(0))
                continue
            if passed_over:
                log.warning("Running the agent with %s: %s", self._worker.python, passed_over[0])
            self._watchdog = asyncio.create_task(self._watch())
            return set(tools)

    async def play(self, script: Script, ask: Ask | None, *, alone: bool) -> Attempt:
        """Whatever befalls the worker while a script plays alone is that script's doing."""
        async with self._entrance:
            if alone and self._playing:
                await asyncio.wait(self._playing)
            if self._worker.has_ended or (alone and self._worker.has_stragglers):
                await asyncio.to_thread(self._worker.close)
                self._start(self._worker.python)
                await asyncio.wrap_future(self._worker.tools)
            self._playing.add(attempt := self._worker.begin(script, ask))
            attempt.add_done_callback(self._playing.discard)
            if alone:
                return await attempt
        return await attempt

    def close(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._worker.close()

    def _start(self, python: Path) -> None:
        self._worker = WorkerProcess(python, self._plan, self._run_id, self._inbox)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._worker.kill_if_stuck()
