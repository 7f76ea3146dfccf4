"""Setting up everything that a replay needs around the agent, and taking it down again."""

import asyncio
import inspect
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import (
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from typing import Any
from urllib.parse import quote

from spanjury.testing import redirect
from spanjury_collector.errors import PortInUse, UserError
from spanjury_collector.store import Store
from spanjury_evaluator.cases.files import mock_files
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.mocks.delivery import open_delivery
from spanjury_evaluator.mocks.files import load_mocks
from spanjury_evaluator.phrases import listing
from spanjury_evaluator.replay.agent import Agent, function_agent
from spanjury_evaluator.replay.conversation import Player
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.replay.workers import Starved, Workers
from spanjury_evaluator.targets import is_url, load_target

READY_POLL_SECONDS = 0.05
PORT_POLL_SECONDS = 0.5


@contextmanager
def reach_agent(store: Store, plan: Plan, function: Callable[..., Any] | None) -> Iterator[Agent]:
    """The agent, with its environment set and its spans going to the store."""
    setup, target = plan.setup, plan.setup.target or ""
    is_remote = function is None and is_url(target)
    listens = bool(plan.request.mcp_proxies) or (is_remote and setup.http.traced)
    with _environment(setup.env), ExitStack() as stack:
        # Set to silence a library's own telemetry, which stays off: our provider is made first.
        with _environment({"OTEL_SDK_DISABLED": "false"}):
            stack.enter_context(redirect(store.ingest))
        if listens:
            stack.enter_context(_taking_spans(store))
        if not is_remote:
            yield function_agent(
                function or load_target(target, plan.folder), setup.arguments, target
            )
            return
        from spanjury_evaluator.replay.http_agent import HttpAgent

        remote = HttpAgent(target, setup.http, setup.arguments)
        remote.check_listening()
        yield Agent(remote.reply, is_async=True, url=target, headers=remote.headers)


@asynccontextmanager
async def open_player(
    agent: Agent, plan: Plan, run_id: str, cases: Sequence[Case]
) -> AsyncIterator[Player]:
    setup, mocks = plan.setup, _mocks_by_case(plan, cases)
    async with AsyncExitStack() as stack:
        workers = stack.enter_context(closing(Workers()))
        delivering = open_delivery(
            list(mocks.values()),
            agent_url=agent.url,
            headers=agent.headers,
            proxies=plan.request.mcp_proxies,
        )
        delivery = await stack.enter_async_context(delivering)
        ready = _readiness(setup.ready, plan, agent, workers) if setup.ready else None
        yield Player(agent, run_id, plan.limits, workers, delivery, mocks, ready, setup.biz_code)


def _mocks_by_case(plan: Plan, cases: Sequence[Case]) -> dict[str, Any]:
    """A mocked case with no mock data gets empty mocks, under which no tool runs."""
    mocked = [case for case in cases if case.mocked]
    named = [case for case in mocked if case.mock_data_id and case.mocks is None]
    request = plan.request
    given = [*request.mocks, *(plan.folder / path for path in plan.setup.mocks)]
    library = load_mocks(given or mock_files(request.datasets)) if named else {}
    if lacking := [
        f"{c.mock_data_id} (case {c.id})" for c in named if c.mock_data_id not in library
    ]:
        raise UserError(f"no mock file beside the datasets or in --mocks has {listing(lacking)}")
    return {c.id: c.mocks or library.get(c.mock_data_id or "", {}) for c in mocked}


def _readiness(
    hook: str, plan: Plan, agent: Agent, workers: Workers
) -> Callable[[str], Awaitable[None]]:
    """Wait until a URL answers 200, or a function returns true, for the session."""

    async def url_is_ready(session_id: str) -> bool:
        import httpx2

        from spanjury_evaluator.http_client import client_for

        url = hook.replace("{{session_id}}", quote(session_id))
        with suppress(httpx2.TransportError):
            async with client_for(url) as client:
                return (await client.get(url, headers=agent.headers)).status_code == 200
        return False

    check = url_is_ready if is_url(hook) else load_target(hook, plan.folder)
    call: Any = workers.run if inspect.iscoroutinefunction(check) else workers.call

    async def wait(session_id: str) -> None:
        try:
            while not await call(lambda: check(session_id)):
                await asyncio.sleep(READY_POLL_SECONDS)
        except Starved:
            raise
        except Exception as error:
            raise UserError(f"the readiness hook {hook} failed: {error!r}") from error

    return wait


@contextmanager
def _taking_spans(store: Store) -> Iterator[None]:
    """Receive other processes' spans whenever `spanjury serve` or another run does not."""
    from spanjury_collector.server import receiving

    def listen() -> bool:
        with suppress(PortInUse):
            return bool(stack.enter_context(receiving(store)))
        return False

    def take_over() -> None:
        while not ended.wait(PORT_POLL_SECONDS) and not listen():
            pass

    ended, waiter = threading.Event(), threading.Thread(target=take_over, daemon=True)
    with ExitStack() as stack:
        if not listen():
            waiter.start()
        try:
            yield
        finally:
            ended.set()
            if waiter.is_alive():
                waiter.join()


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
