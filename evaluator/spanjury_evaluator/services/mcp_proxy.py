"""Start the MCP proxy: connect upstream, then serve standard input, HTTP or both."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import Tool
from opentelemetry import trace
from pydantic import ValidationError

import spanjury
from spanjury.masking import mask
from spanjury.middleware import AsgiMiddleware
from spanjury.mock_wire import SECRET_VARIABLE
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.mock_files import TOOL_DEFINITIONS, load_mocks, read_entries
from spanjury_evaluator.domain.text import listing
from spanjury_evaluator.replay.mocks.proxy import UNTRACED, Proxy
from spanjury_evaluator.replay.mocks.recording import Recording
from spanjury_evaluator.system.http_client import client_for
from spanjury_evaluator.system.targets import is_url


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
    listener = None if options.port is None else _listen(options.port)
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


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(
            "cannot listen on port {port}: {reason}",
            port=port,
            reason=os.strerror(error.errno or 0),
        ) from None


async def _serve(proxy: Proxy, options: ProxyOptions, listener: socket.socket | None) -> None:
    async with _upstream(options) as proxy.upstream, asyncio.TaskGroup() as tasks:
        await proxy.refresh_tools()
        server = proxy.server()
        web = None
        if listener:
            app = AsgiMiddleware(server.streamable_http_app(), host=proxy.host)
            config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
            web = uvicorn.Server(config)
            tasks.create_task(web.serve([listener]))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            print(f"MCP proxy at {url}", file=sys.stderr, flush=True)
        if options.stdio or web is None:
            await _serve_stdio(server)
            if web:
                web.should_exit = True


async def _serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


@asynccontextmanager
async def _upstream(options: ProxyOptions) -> AsyncIterator[Client | None]:
    if not options.upstream:
        yield None
        return
    first, *rest = options.upstream
    connected, status = False, 200

    async def note_status(response: httpx2.Response) -> None:
        nonlocal status
        status = response.status_code  # the MCP client's error leaves it out

    try:
        async with AsyncExitStack() as stack:
            target: Any = StdioServerParameters(command=first, args=rest, env=dict(os.environ))
            if is_url(first):
                timeout = httpx2.Timeout(30, read=None)
                http = client_for(first, headers=_headers(options.headers), timeout=timeout)
                http.event_hooks["response"].append(note_status)
                await stack.enter_async_context(http)
                target = streamable_http_client(first, http_client=http)
            client = Client(target, cache=None, validate_tool_results=False)
            await stack.enter_async_context(client)
            connected = True
            yield client
    except Exception as error:
        cause = _innermost(error)
        if isinstance(cause, UserError):
            raise cause from None
        reason: Phrase | str = str(cause) or type(cause).__name__
        if status >= 400:
            reason = Phrase(
                "{reason} (HTTP {status}; check the URL, and --header for a key)",
                reason=reason,
                status=status,
            )
        raise UserError(
            "lost the MCP server {server}: {reason}"
            if connected
            else "cannot connect to the MCP server {server}: {reason}",
            server=mask(first),
            reason=reason,
        ) from None


def _headers(lines: Sequence[str]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise UserError("write --header as 'Name: value'")
    pairs = (line.split(":", 1) for line in lines)
    return {name.strip(): value.strip() for name, value in pairs}
