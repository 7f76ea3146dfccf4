"""Waiting for sessions' spans to reach the store. All that wait share one query."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from spanjury_collector.store import Store
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.replay.inbox import Inbox
from spanjury_evaluator.traces.rebuild import read_traces

# A round costs a commit and two queries whatever its size, so cases gather between rounds.
PAUSE_SECONDS = 0.15


@dataclass(frozen=True)
class _Wait:
    is_whole: Callable[[EvalTrace], bool]
    deadline: float
    future: asyncio.Future[EvalTrace | None]


class Arrivals:
    def __init__(self, store: Store, rules: TraceRules, inbox: Inbox) -> None:
        self._store, self._rules, self._inbox = store, rules, inbox
        self._waits: dict[str, _Wait] = {}
        self._poller: asyncio.Task[None] | None = None

    async def wait(
        self, session_id: str, is_whole: Callable[[EvalTrace], bool], seconds: float
    ) -> EvalTrace | None:
        """The trace once it is whole, or else whatever there is of it after `seconds`."""
        future = asyncio.get_running_loop().create_future()
        self._waits[session_id] = _Wait(is_whole, time.monotonic() + seconds, future)
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            return await future  # type: ignore[no-any-return]
        finally:
            del self._waits[session_id]

    async def _poll(self) -> None:
        while self._waits:
            await asyncio.sleep(PAUSE_SECONDS)
            asked, waits = time.monotonic(), dict(self._waits)
            try:
                traces = await asyncio.to_thread(self._read, list(waits))
            except Exception as error:
                for wait in self._waits.values():
                    if not wait.future.done():
                        wait.future.set_exception(error)
                continue
            for session_id, wait in waits.items():
                trace = traces.get(session_id)
                settled = asked >= wait.deadline or (trace and wait.is_whole(trace))
                if settled and not wait.future.done():
                    wait.future.set_result(trace)

    def _read(self, session_ids: list[str]) -> dict[str, EvalTrace]:
        self._inbox.flush()
        return read_traces(self._store, session_ids, self._rules)
