"""Setting up everything that a replay needs around the agent, and taking it down again."""

import os
import shutil
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from spanjury._replay.address import socket_folder
from spanjury._replay.agent import Agent, function_agent
from spanjury._replay.host import Host
from spanjury._replay.player import OpenCase, Player
from spanjury._replay.ready import ready_hook
from spanjury._replay.reporter import Reporter
from spanjury._replay.users import Ask
from spanjury._replay.wire import Attempt, Script
from spanjury._setup import diverted
from spanjury.mocks import mockable_tools
from spanjury_collector.errors import PortInUse, UserError
from spanjury_collector.store import Store
from spanjury_evaluator.datasets.files import mock_files
from spanjury_evaluator.datasets.mock_files import load_mocks
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.text import listing
from spanjury_evaluator.replay.attempts import CasePlayer, Connection
from spanjury_evaluator.replay.inbox import Inbox
from spanjury_evaluator.replay.mocks.delivery import open_delivery
from spanjury_evaluator.replay.models.boundary import Boundary
from spanjury_evaluator.replay.models.proxy_link import borrowing_proxies
from spanjury_evaluator.replay.models.serving import watching_here
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.replay.supervisor import Supervisor
from spanjury_evaluator.replay.users import open_users
from spanjury_evaluator.system.targets import is_url, load_target, setup_errors

PORT_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class ReachedAgent:
    connection: Connection
    inbox: Inbox
    boundary: Boundary
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _InProcess:
    """A live function, or the client of an HTTP agent."""

    player: Player
    tools: frozenset[str] = frozenset()

    async def load(self) -> set[str]:
        return set(self.tools)

    async def play(self, script: Script, ask: Ask | None, *, alone: bool) -> Attempt:
        return await self.player.play(script, ask)


@contextmanager
def reach_agent(
    store: Store, plan: Plan, run_id: str, function: Callable[..., Any] | None, boundary: Boundary
) -> Iterator[ReachedAgent]:
    """The agent, with its spans going to the store. A worker may still be loading it."""
    setup, target, inbox = plan.setup, plan.setup.target or "", Inbox(store)
    is_remote = function is None and is_url(target)
    if plan.request.python and (function or is_remote):
        raise UserError("`python` is for an agent named as file.py:function or module:function")
    with setup_errors(), ExitStack() as stack:
        stack.callback(_store_the_rest, inbox)
        if plan.request.mcp_proxies or (is_remote and setup.http.traced):
            stack.enter_context(_taking_spans(store))
        if boundary.is_watching or is_remote:  # a function may only pass the case on to a server
            stack.enter_context(borrowing_proxies(boundary, inbox))
        if boundary.is_watching and is_remote and not boundary.has_proxies:
            raise UserError(
                "the model calls of an HTTP agent are recorded and replayed by `spanjury "
                "model-proxy`: start one in this folder, and point the agent's base URL at it"
            )
        if boundary.is_watching and not is_remote:
            if function:
                stack.enter_context(watching_here(boundary.address))
            setup = setup.model_copy(update={"env": setup.env | boundary.stand_in_keys})
            plan = replace(plan, setup=setup, boundary_address=boundary.address)
        if not function and not is_remote:
            supervisor = stack.enter_context(closing(Supervisor(plan, run_id, inbox)))
            yield ReachedAgent(supervisor, inbox, boundary)
            return
        stack.enter_context(diverted(Reporter(inbox.take), instrument=not is_remote))
        cases: dict[str, OpenCase] = {}
        if function:
            agent = function_agent(function, setup.arguments, target, plan.case_arguments)
            tools = mockable_tools()
            stack.callback(shutil.rmtree, folder := socket_folder(), ignore_errors=True)
            stack.enter_context(Host(Path(folder) / "host", inbox.take, cases).serving())
        else:
            agent, tools = _http_agent(plan), frozenset()
        ready = ready_hook(setup.ready, lambda name: load_target(name, plan.folder), agent.headers)
        player = Player(agent, run_id, plan.limits.timeout, ready, cases)
        connection = _InProcess(stack.enter_context(closing(player)), tools)
        yield ReachedAgent(connection, inbox, boundary, agent.url, dict(agent.headers))


@asynccontextmanager
async def open_player(
    agent: ReachedAgent, plan: Plan, cases: Sequence[Case], *, mocks_all: bool = False
) -> AsyncIterator[CasePlayer]:
    """`mocks_all`: the caller will give mocks to cases that have none of their own."""
    mocks = _mocks_by_case(plan, cases)
    async with open_users(plan, cases, agent.boundary.cassette) as users:
        with setup_errors():
            tools = await agent.connection.load()
        async with open_delivery(
            [*mocks.values(), {}] if mocks_all else list(mocks.values()),
            decorated=tools,
            env=os.environ | plan.setup.env,
            agent_url=agent.url,
            headers=agent.headers,
            proxies=plan.request.mcp_proxies,
        ) as delivery:
            biz_code = plan.setup.biz_code
            yield CasePlayer(
                agent.connection,
                agent.inbox,
                plan.limits,
                delivery,
                mocks,
                biz_code,
                agent.boundary,
                users,
            )


def _http_agent(plan: Plan) -> Agent:
    from spanjury_evaluator.replay.http_agent import HttpAgent

    setup, url = plan.setup, plan.setup.target or ""
    remote = HttpAgent(
        url, setup.http, setup.arguments, os.environ | setup.env, plan.case_arguments
    )
    remote.check_listening()
    return Agent(
        remote.reply,
        remote.check,
        is_async=True,
        takes_approval=True,
        url=url,
        headers=remote.headers,
    )


def _store_the_rest(inbox: Inbox) -> None:
    with suppress(UserError):  # no result rests on these spans
        inbox.flush()


def _mocks_by_case(plan: Plan, cases: Sequence[Case]) -> dict[str, Any]:
    """A mocked case with no mock data gets empty mocks, under which no tool runs."""
    mocked = [case for case in cases if case.mocked]
    named = [case for case in mocked if case.mock_data_id and case.mocks is None]
    given = [
        *map(plan.find, plan.request.mocks),
        *(plan.folder / each for each in plan.setup.mocks),
    ]
    datasets = [plan.find(path) for path in plan.datasets]
    library = load_mocks(given or mock_files(datasets)) if named else {}
    if lacking := [
        f"{c.mock_data_id} (case {c.id})" for c in named if c.mock_data_id not in library
    ]:
        raise UserError(
            "no mock file beside the datasets or in --mocks has {lacking}", lacking=listing(lacking)
        )
    return {c.id: c.mocks or library.get(c.mock_data_id or "", {}) for c in mocked}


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
