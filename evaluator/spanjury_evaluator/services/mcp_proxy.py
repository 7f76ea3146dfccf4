"""Start the MCP proxy: connect upstream, then serve standard input, HTTP or both."""

import asyncio
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError
from mcp.types import Tool
from opentelemetry import trace
from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

import spanjury
from spanjury.middleware import AsgiMiddleware
from spanjury.mock_wire import SECRET_VARIABLE
from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.mock_files import TOOL_DEFINITIONS, load_mocks, read_entries
from spanjury_evaluator.domain.text import listing
from spanjury_evaluator.replay.mocks.proxy import Proxy
from spanjury_evaluator.replay.mocks.recording import Recording
from spanjury_evaluator.replay.mocks.upstream import UNTRACED, Unreachable, Upstream
from spanjury_evaluator.system.listening import listen_on_loopback

_HOSTS = ["127.0.0.1:*", "localhost:*"]
_LOOPBACK_ONLY = TransportSecuritySettings(
    allowed_hosts=_HOSTS, allowed_origins=[f"http://{host}" for host in _HOSTS]
)


@dataclass(frozen=True)
class ProxyOptions:
    upstream: Sequence[str]  # a URL, or a command and its arguments
    headers: Sequence[str]
    port: int | None
    stdio: bool
    record: Path | None
    replay: Path | None
    mock: str | None


def run_proxy(options: ProxyOptions) -> None:
    if options.record and options.replay:
        raise UserError("choose --record or --replay, not both")
    if options.mock and not options.replay:
        raise UserError("--mock names an entry of the --replay file")
    if not options.upstream and not options.replay:
        raise UserError("name the MCP server: its URL, or its command after --")
    proxy = Proxy(None, os.environ.pop(SECRET_VARIABLE, None))
    if options.record:
        proxy.recording = Recording(options.record)
    if options.replay:
        _prepare_replay(proxy, options.replay, options.mock)
    listener = None if options.port is None else listen_on_loopback(options.port)
    spanjury.init("spanjury-mcp-proxy", instrument=False)
    try:
        with trace.use_span(UNTRACED):
            asyncio.run(_serve(proxy, options, listener))
    except* UserError as errors:
        raise _innermost(errors) from None


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _prepare_replay(proxy: Proxy, file: Path, mock: str | None) -> None:
    specs = load_mocks([file])
    if mock and mock not in specs:
        raise UserError(
            "{file} has no mock {mock!r}; it has {specs}",
            file=file,
            mock=mock,
            specs=listing(specs, 50),
        )
    proxy.replaying = True
    if mock or len(specs) == 1:
        proxy.default = specs[mock or next(iter(specs))]
    for name in (name for spec in specs.values() for name in spec):
        proxy.tools[name] = Tool(name=name, input_schema={"type": "object"})
    try:
        defined = read_entries(file).get(TOOL_DEFINITIONS, []) if file.is_file() else []
        proxy.tools |= {tool.name: tool for tool in map(Tool.model_validate, defined)}
    except (ValidationError, TypeError):
        raise UserError(
            "{file}: {key} must list MCP tools", file=file, key=TOOL_DEFINITIONS
        ) from None


async def _serve(proxy: Proxy, options: ProxyOptions, listener: socket.socket | None) -> None:
    async with AsyncExitStack() as stack:
        greeted = None
        if options.upstream:
            proxy.upstream = Upstream(options.upstream, _headers(options.headers))
            stack.push_async_callback(proxy.upstream.close)
            try:
                greeted = await proxy.upstream.connect()
                await proxy.refresh_tools()
            except Unreachable as error:
                # The server wants a key, and an agent that calls over HTTP may bring its own.
                if error.status not in (401, 403) or listener is None or options.headers:
                    raise
            except MCPError as error:
                raise UserError("the MCP server lists no tools: {error}", error=error) from None
        server = proxy.server(greeted)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        web = None
        if listener:
            app = AsgiMiddleware(_web_app(server), host=proxy.host)
            # Java's HTTP client may ask for an upgrade, and httptools then drops the body.
            config = uvicorn.Config(app, http="h11", log_level="error", timeout_graceful_shutdown=1)
            web = uvicorn.Server(config)
            tasks.create_task(web.serve([listener]))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            said = [f"MCP proxy at {url}/mcp", f"Over SSE at {url}/sse"]
            if proxy.upstream and not greeted:
                said.append("The server needs a key: each agent's Authorization is passed on.")
            print("\n".join(said), file=sys.stderr, flush=True)
        if options.stdio or web is None:
            async with stdio_server() as (reader, writer):
                await server.run(reader, writer, server.create_initialization_options())
            if web:
                web.should_exit = True


def _web_app(server: Server[Any]) -> ASGIApp:
    """Streamable HTTP at /mcp, and the older SSE transport at /sse."""
    streamable = server.streamable_http_app(transport_security=_LOOPBACK_ONLY)
    sse = SseServerTransport("/messages/", _LOOPBACK_ONLY)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == "/messages/":
            await sse.handle_post_message(scope, receive, send)
        elif scope.get("path") == "/sse" and scope.get("method") == "GET":
            with suppress(ValueError):  # a request from a web page, which was refused
                async with sse.connect_sse(scope, receive, send) as (reader, writer):
                    await server.run(reader, writer, server.create_initialization_options())
        else:
            await streamable(scope, receive, send)

    return app


def _headers(lines: Sequence[str]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise UserError("write --header as 'Name: value'")
    pairs = (line.split(":", 1) for line in lines)
    return {name.strip(): value.strip() for name, value in pairs}
