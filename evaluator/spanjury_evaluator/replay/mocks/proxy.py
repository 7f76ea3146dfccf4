"""An MCP server that stands before another: it traces its tools, and records or mocks them."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from mcp import Client, types
from mcp.server import Server, ServerRequestContext
from mcp.shared.exceptions import MCPError
from opentelemetry import baggage, context, propagate, trace

import spanjury
from spanjury.attributes import MOCKED, SESSION_ID
from spanjury.mock_wire import CASE, REFUSED, HeldCase, Host
from spanjury.mocks import MockedError, Mocks, NoMock
from spanjury.values import to_json
from spanjury_evaluator.datasets.mock_files import Spec
from spanjury_evaluator.replay.mocks.mcp_results import as_outcome, as_result, failure, text_of
from spanjury_evaluator.replay.mocks.recording import Recording
from spanjury_evaluator.replay.mocks.upstream import UNTRACED, Upstream

Request = ServerRequestContext[Any]
_tracer = trace.get_tracer("spanjury")
# These keys of `_meta` describe the caller's own connection, and ours is another.
_OWN_META = ("io.modelcontextprotocol/", "progressToken", "progress_token")


@dataclass
class Proxy:
    upstream: Upstream | None
    secret: str | None = None
    recording: Recording | None = None
    replaying: bool = False  # if so, the upstream server is never asked to run a tool
    default: Spec | None = None  # what is replayed to calls that belong to no case of a run
    tools: dict[str, types.Tool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.host = Host(self.secret, lambda: self.tools)
        self._replays: dict[str, Mocks] = {}

    def server(self, greeted: Client | None) -> Server[Any]:
        """It offers what the real server offered in its handshake with `greeted`."""
        server = Server(
            "spanjury-mcp-proxy",
            instructions=greeted.instructions if greeted else None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            **(_passed_through(self.upstream, greeted) if self.upstream and greeted else {}),
        )
        server.middleware.clear()  # its spans would lack the session, arguments and result
        return server

    async def refresh_tools(self, request: Request | None = None) -> None:
        if self.upstream is None:
            return
        async with self.upstream.client(_authorization(request)) as client:
            page = await client.list_tools(meta=_meta(request))
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor, meta=_meta(request))
                tools += page.tools
        self.tools = {tool.name: tool for tool in tools}
        if self.recording:
            dumps = [t.model_dump(mode="json", by_alias=True, exclude_none=True) for t in tools]
            self.recording.define(dumps)

    async def _list_tools(self, request: Request, _: object) -> types.ListToolsResult:
        with trace.use_span(UNTRACED):
            await self.refresh_tools(request)
        return types.ListToolsResult(tools=list(self.tools.values()))

    async def _call_tool(
        self, request: Request, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tool, arguments = call.name, call.arguments or {}
        with ExitStack() as stack:
            stack.callback(context.detach, context.attach(_callers_context(request)))
            ticket, case = self._case()
            if case:
                case.calls += 1
            elif self.host.cases and not baggage.get_baggage(CASE):
                # With a ticket it would be a late call of an ended case, which harms no result.
                self.host.strays.add(tool)
            if case and not baggage.get_baggage(SESSION_ID):
                stack.enter_context(spanjury.session(ticket))
            stack.callback(spanjury.flush, 0)
            span = stack.enter_context(_tool_span(tool, arguments))
            try:
                if mocks := self._mocks(tool, ticket, case):
                    span.set_attribute(MOCKED, True)
                    result = as_result(mocks.answer(tool, arguments), self.tools.get(tool))
                else:
                    result = await self._forward(request, tool, arguments, ticket, case)
            except (MockedError, NoMock) as error:
                span.set_attributes({MOCKED: True, "error.type": type(error).__name__})
                result = failure(str(error))
            except Exception as error:
                span.set_status(trace.StatusCode.ERROR, _without_key(str(error), request))
                raise
            text = _without_key(text_of(result), request)
            if result.is_error:
                span.set_status(trace.StatusCode.ERROR, text)
            else:
                span.set_attribute("gen_ai.tool.call.result", text)
            return result

    def _case(self) -> tuple[str, HeldCase | None]:
        cases = self.host.cases
        ticket = str(baggage.get_baggage(CASE) or baggage.get_baggage(SESSION_ID) or "")
        if not ticket and len(cases) == 1:  # an agent that passes no context on, one case at a time
            only, case = next(iter(cases.items()))
            # It could be a mocked case's late call, so a guess never leads to a real tool.
            if case.mocks or not self.host.has_mocked:
                return only, case
        return ticket, cases.get(ticket)

    def _mocks(self, tool: str, ticket: str, case: HeldCase | None) -> Mocks | None:
        """What answers the call, or None where it may go upstream."""
        if case and case.mocks:
            return case.mocks
        if case is None and self.host.has_mocked:
            raise NoMock(
                f"{REFUSED} {tool}, called outside any open case after it had served mocks: "
                "give the run --mcp-proxy, or restart the proxy"
            )
        if not self.replaying:
            return None
        if self.default is None:
            raise NoMock(f"{REFUSED} {tool}: it has --replay, and the case is not a mocked one")
        return self._replays.setdefault(ticket, Mocks(self.default))

    async def _forward(
        self,
        request: Request,
        tool: str,
        arguments: dict[str, Any],
        ticket: str,
        case: HeldCase | None,
    ) -> types.CallToolResult:
        assert self.upstream is not None
        outcome = None
        try:
            async with self.upstream.client(_authorization(request)) as client:
                result = await client.call_tool(tool, arguments, meta=_meta(request))
            outcome = as_outcome(result)
            return result
        except MCPError as error:
            outcome = {"error": str(error)}
            raise
        finally:
            if self.recording and outcome:
                name = case.name if case else ticket or "recorded"
                outcome = json.loads(_without_key(json.dumps(outcome), request))
                self.recording.add(name, ticket, tool, arguments, outcome)


def _authorization(request: Request | None) -> str | None:
    headers: Mapping[str, str] = getattr(request and request.request, "headers", {})
    return headers.get("authorization")


def _without_key(text: str, request: Request) -> str:
    """Servers echo a key in their errors, and what they return is stored."""
    key = (_authorization(request) or "").rpartition(" ")[2]
    return text.replace(key, "***") if len(key) >= 8 else text


def _meta(request: Request | None) -> Any:
    given = (request.meta if request else None) or {}
    return {key: value for key, value in given.items() if not key.startswith(_OWN_META)} or None


def _callers_context(request: Request) -> context.Context:
    """From the call's `_meta`, as MCP specifies, or else from its HTTP headers."""
    headers = getattr(request.request, "headers", {})
    meta = {key: value for key, value in (request.meta or {}).items() if isinstance(value, str)}
    return propagate.extract({**headers, **meta}, context.Context())


def _tool_span(tool: str, arguments: dict[str, Any]) -> Any:
    attributes = {
        "mcp.method.name": "tools/call",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": to_json(arguments),
    }
    name = f"tools/call {tool}"
    return _tracer.start_as_current_span(
        name,
        kind=trace.SpanKind.SERVER,
        attributes=attributes,
        record_exception=False,  # its message may hold the caller's key
        set_status_on_exception=False,
    )


def _passed_through(upstream: Upstream, greeted: Client) -> dict[str, Any]:
    """Prompts and resources are not tools. They go upstream in every mode."""

    def handler(fetch: Callable[..., Awaitable[Any]], *fields: str) -> Callable[..., Any]:
        async def handle(request: Request, asked: object) -> Any:
            given = {name: getattr(asked, name, None) for name in fields}
            async with upstream.client(_authorization(request)) as client:
                return await fetch(client, **given, meta=_meta(request))

        return handle

    handlers = {}
    if greeted.server_capabilities.prompts:
        handlers["on_list_prompts"] = handler(Client.list_prompts, "cursor")
        handlers["on_get_prompt"] = handler(Client.get_prompt, "name", "arguments")
    if greeted.server_capabilities.resources:
        handlers["on_list_resources"] = handler(Client.list_resources, "cursor")
        handlers["on_list_resource_templates"] = handler(Client.list_resource_templates, "cursor")
        handlers["on_read_resource"] = handler(Client.read_resource, "uri")
    return handlers
