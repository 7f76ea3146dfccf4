"""Threads that run the agent, so that a call which never returns holds up nothing else."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

Value = TypeVar("Value")

STUCK_SECONDS = 0.5


class Starved(Exception):
    """The call ran out of time because another one was blocking the event loop."""


class AgentThreads:
    """Blocking calls get a daemon thread each, which is left behind if the call times out.

    Coroutines share one event loop, as their clients and locks expect. Once one is found to block
    that loop, each later coroutine gets a loop of its own.
    """

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Callable[[], None] | None]] = []
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_was_blocked = False

    async def call(self, function: Callable[[], Value]) -> Value:
        future: Future[Value] = Future()
        jobs = self._idle.pop() if self._idle else _start_thread()

        def job(context: contextvars.Context) -> None:
            try:
                settle: Callable[[], None] = partial(future.set_result, context.run(function))
            except BaseException as error:
                settle = partial(future.set_exception, error)
            self._idle.append(jobs)  # before the caller goes on, or it would start another thread
            if future.set_running_or_notify_cancel():
                settle()

        jobs.put(partial(job, contextvars.copy_context()))
        return await asyncio.wrap_future(future)

    async def run(self, function: Callable[[], Coroutine[Any, Any, Value]]) -> Value:
        if self._loop_was_blocked:
            return await self.call(lambda: asyncio.run(function()))
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=[self._loop], daemon=True).start()
        loop, task = self._loop, None

        async def tracked() -> Value:
            nonlocal task
            task = asyncio.current_task()
            return await function()

        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(tracked(), loop))
        except asyncio.CancelledError:
            if not await _responds(loop):
                self._loop_was_blocked = True
                if task is None or asyncio.current_task(loop) is not task:
                    raise Starved from None
            raise

    def close(self) -> None:
        while self._idle:
            self._idle.pop().put(None)
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)


def _start_thread() -> "queue.SimpleQueue[Callable[[], None] | None]":
    jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def work() -> None:
        while job := jobs.get():
            job()

    threading.Thread(target=work, name="spanjury-agent", daemon=True).start()
    return jobs


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        while True:
            try:
                return loop.run_forever()
            except (SystemExit, KeyboardInterrupt):
                continue  # one task raised it, and whoever awaits that task gets it too


async def _responds(loop: asyncio.AbstractEventLoop) -> bool:
    ping: Future[None] = Future()
    loop.call_soon_threadsafe(ping.set_result, None)
    done, _ = await asyncio.wait([asyncio.wrap_future(ping)], timeout=STUCK_SECONDS)
    return bool(done)
