"""Get each case's mocks to the agent's tools, wherever they run, or stop the run."""

import json
import os
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from spanjury.masking import mask
from spanjury.mock_wire import ERROR_HEADER, HEADER, SECRET_VARIABLE, inline_ticket, sign
from spanjury.mocks import ANY_TOOL, PASSTHROUGH
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.mock_files import Spec, parse_spec

if TYPE_CHECKING:
    import httpx2


class _Unreachable(UserError):
    pass


class _NoMiddleware(UserError):
    pass


@dataclass(frozen=True)
class _Remote:
    """An agent behind the SDK's middleware, or an MCP proxy."""

    client: "httpx2.AsyncClient"
    url: str
    secret: str

    async def ask(self, method: str, ticket: str, content: object = None) -> Any:
        import httpx2

        body = b"" if content is None else json.dumps(content).encode()
        headers = {HEADER: sign(self.secret, method, ticket, body)}
        try:
            response = await self.client.request(method, self.url, content=body, headers=headers)
        except httpx2.HTTPError as error:
            reason = str(error) or type(error).__name__
            raise _Unreachable(
                "cannot reach {url} to give it mocks: {reason}", url=mask(self.url), reason=reason
            ) from None
        if refusal := response.headers.get(ERROR_HEADER):
            raise UserError("{url} refuses mocks: {refusal}", url=mask(self.url), refusal=refusal)
        with suppress(ValueError):
            answer = response.json()
            expected = {"OPTIONS": "mockable_tools", "PUT": "held", "DELETE": "ended"}[method]
            if isinstance(answer, dict) and expected in answer:
                return answer[expected]
        raise _NoMiddleware(
            "{url} does not take mocks (HTTP {status} to {method}), so its real tools would "
            "run: add spanjury.middleware to the agent, or put its tools behind `spanjury "
            "mcp-proxy` and list that under `mcp_proxies`",
            url=mask(self.url),
            status=response.status_code,
            method=method,
        )


@dataclass
class Delivery:
    is_function: bool  # a Python agent, whose mocks go with each script
    agent: _Remote | None = None
    proxies: list[_Remote] = field(default_factory=list)
    mockable: set[str] = field(default_factory=set)
    proxied: set[str] = field(default_factory=set)  # those of the tools that only a proxy has
    import_paths: list[str] = field(default_factory=list)  # of functions that mocks name
    proxied_calls: Counter[str] = field(default_factory=Counter)  # by session

    def for_agent(self, spec: Spec) -> Spec:
        """The agent lets a proxy's tools through, for the proxy to answer."""
        return spec | {tool: [PASSTHROUGH] for tool in self.proxied}

    @asynccontextmanager
    async def case(
        self, session_id: str, mocks: Mapping[str, Any] | None, name: str = ""
    ) -> AsyncIterator[dict[str, str]]:
        """Wrap one attempt at a case, and give the headers for its requests.

        `mocks` is None where the real tools may run. A proxy files its recording under `name`.
        """
        spec = None if mocks is None else parse_spec(mocks)
        held = {"name": name or session_id, "mocks": spec}
        headers = {}
        async with AsyncExitStack() as stack:
            for proxy in self.proxies:
                await proxy.ask("PUT", session_id, held)
                stack.push_async_callback(self._release, proxy, session_id)
            if self.agent and spec is not None:
                # A function that only other cases mock is refused in this one.
                spec = {path: [] for path in self.import_paths} | self.for_agent(spec)
                if (inline := inline_ticket(spec)) is None:
                    await self.agent.ask("PUT", session_id, held | {"mocks": spec})
                stack.push_async_callback(self._release, self.agent, session_id)
                headers[HEADER] = sign(self.agent.secret, "use", inline or session_id)
            yield headers

    async def _release(self, remote: _Remote, session_id: str) -> None:
        with suppress(_Unreachable):  # an agent that has gone down fails its own case
            ended = await remote.ask("DELETE", session_id)
            self.proxied_calls[session_id] += ended["calls"]
            stop_for_strays(ended["strays"])


def undecorated(tool: str) -> UserError:
    return UserError(
        "a mocked case called the real tool {tool}, which no mock can replace: mock its function "
        "by import path (module:function), decorate it with @spanjury.tool, put it behind "
        "`spanjury mcp-proxy`, or allow it with the rule `passthrough: true`",
        tool=tool,
    )


def stop_for_strays(strays: Iterable[str]) -> None:
    if names := ", ".join(sorted(strays)):
        raise UserError(
            "{names} was called without its case's context, so the results would be wrong: pass"
            " the context on to that thread, process or MCP call (see docs/mocks.md); an MCP "
            "proxy can do without it at --concurrency 1",
            names=names,
        )


@asynccontextmanager
async def open_delivery(
    specs: Iterable[Mapping[str, Any]],
    *,
    decorated: Iterable[str] = (),
    env: Mapping[str, str] = os.environ,
    agent_url: str | None = None,
    headers: Mapping[str, str] | None = None,
    proxies: Sequence[str] = (),
) -> AsyncIterator[Delivery]:
    """Check, without running the agent, that these mocks will stand in for its tools."""
    mocked = [parse_spec(spec) for spec in specs]
    secret = env.get(SECRET_VARIABLE, "")
    if (proxies or (agent_url and mocked)) and not secret:
        problem = Phrase(
            "mocks cannot be guaranteed" if mocked else "the proxy cannot tell cases apart"
        )
        raise UserError(
            "{problem}: set {variable} to the same value here and for the agent or MCP proxy "
            "(see docs/mocks.md)",
            problem=problem,
            variable=SECRET_VARIABLE,
        )
    delivery = Delivery(is_function=agent_url is None)
    delivery.mockable = mockable = set(decorated)
    async with AsyncExitStack() as stack:

        async def remote(url: str, headers: Mapping[str, str]) -> _Remote:
            from spanjury_evaluator.system.http_client import client_for

            client = await stack.enter_async_context(client_for(url, timeout=30, headers=headers))
            return _Remote(client, url, secret)

        delivery.proxies = [await remote(url, {}) for url in proxies]
        for proxy in delivery.proxies:
            delivery.proxied.update(set(await proxy.ask("OPTIONS", "probe")) - mockable)
        mockable.update(delivery.proxied)
        if agent_url and mocked:
            agent = await remote(agent_url, headers or {})
            try:
                mockable.update(await agent.ask("OPTIONS", "probe"))
                delivery.agent = agent
            except _NoMiddleware:
                # An agent in another language has no middleware: its tools are behind the proxy.
                if not proxies:
                    raise
        named = {tool for spec in mocked for tool in spec if PASSTHROUGH not in spec[tool]}
        if delivery.is_function or delivery.agent:  # which checks each path before a case begins
            paths = {name for name in named - mockable if ":" in name or "." in name}
            delivery.import_paths = sorted(named - mockable if ANY_TOOL in mockable else paths)
            mockable.update(paths)
        if mocked:
            _require(named, mockable)
        yield delivery


def _require(named: set[str], mockable: set[str]) -> None:
    if ANY_TOOL in mockable:  # a framework may make more tools as it runs
        for name in sorted(named - mockable):
            for meant in get_close_matches(name, mockable - named, n=1, cutoff=0.85):
                raise UserError(
                    "a mock names the tool {name}, and the agent has {meant}",
                    name=name,
                    meant=meant,
                )
        return
    if mockable and named <= mockable:
        return
    missing = ", ".join(sorted(named - mockable)) or Phrase("the agent's tools")
    known = (
        Phrase("only {mockable}", mockable=", ".join(sorted(mockable)))
        if mockable
        else Phrase("no tool")
    )
    raise UserError(
        "mocks cannot stand in for {missing}, so real tools could run: name each function by its "
        "import path (module:function), decorate it with @spanjury.tool, or serve it through "
        "`spanjury mcp-proxy` ({known} can be mocked now)",
        missing=missing,
        known=known,
    )
