"""The proxy's connections to the real MCP server: over standard input, streamable HTTP or SSE."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR
from opentelemetry import trace

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.system.http_client import client_for
from spanjury_evaluator.system.targets import is_url

# Under this unsampled parent, handshakes and listings do not become sessions of their own.
UNTRACED = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=False))
MOST_CONNECTIONS = 64  # beyond these, the one that has been idle longest is closed

_TIMEOUT = httpx2.Timeout(30, read=None)
_NOT_STREAMABLE = (400, 404, 405)  # what a server that speaks only SSE answers


class Unreachable(UserError):
    status: int | None = None  # of the server's HTTP reply, if it gave one


@dataclass
class _Connection:
    client: asyncio.Future[Client] = field(default_factory=asyncio.Future)
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    calls: int = 0  # in progress
    is_stale: bool = False
    status: int = 200  # the MCP client's errors leave it out


class Upstream:
    """One connection for each caller's `Authorization`, since servers tie a session to it."""

    def __init__(self, target: Sequence[str], headers: dict[str, str]) -> None:
        self._target, self._headers = target, headers
        self._is_sse = is_url(target[0]) and urlsplit(target[0]).path.rstrip("/").endswith("/sse")
        self._connections: dict[str | None, _Connection] = {}  # the latest used is last
        self._holders: set[asyncio.Task[None]] = set()

    async def connect(self) -> Client:
        """With no caller's key. Raises `Unreachable`."""
        return await self._connection(None).client

    @asynccontextmanager
    async def client(self, authorization: str | None) -> AsyncIterator[Client]:
        connection = self._connection(authorization if is_url(self._target[0]) else None)
        connection.calls += 1
        try:
            yield await asyncio.shield(connection.client)
        except Unreachable as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from None
        except MCPError as error:
            if error.code == CONNECTION_CLOSED or connection.is_stale:
                connection.closing.set()  # the next call connects again
            raise
        finally:
            connection.calls -= 1

    async def close(self) -> None:
        for connection in self._connections.values():
            connection.closing.set()
        await asyncio.gather(*self._holders)

    def _connection(self, authorization: str | None) -> _Connection:
        connection = self._connections.pop(authorization, None)
        if connection is None or connection.closing.is_set():
            connection = _Connection()
            # The MCP client must be closed by the task that opened it.
            holder = asyncio.create_task(self._hold(connection, authorization))
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        if len(self._connections) >= MOST_CONNECTIONS:
            for key in [key for key, each in self._connections.items() if not each.calls][:1]:
                self._connections.pop(key).closing.set()
        self._connections[authorization] = connection
        return connection

    async def _hold(self, connection: _Connection, authorization: str | None) -> None:
        is_sse = self._is_sse  # another connection may find out meanwhile
        try:
            with trace.use_span(UNTRACED):
                try:
                    await self._stay_connected(connection, authorization, is_sse=is_sse)
                except Exception:
                    may_be_sse = not is_sse and connection.status in _NOT_STREAMABLE
                    if connection.client.done() or not may_be_sse:
                        raise
                    await self._stay_connected(connection, authorization, is_sse=True)
        except Exception as error:
            if not connection.client.done():
                connection.client.set_exception(self._unreachable(error, connection.status))
        finally:
            connection.closing.set()

    async def _stay_connected(
        self, connection: _Connection, authorization: str | None, *, is_sse: bool
    ) -> None:
        async def note_status(response: httpx2.Response) -> None:
            connection.status = response.status_code
            # The SSE client would wait for ever for the reply to a message that was refused, and
            # a 404 says that the server has forgotten the session.
            if connection.client.done() and response.request.method == "POST":
                connection.is_stale |= response.status_code == 404
                if is_sse and response.is_error:
                    connection.closing.set()

        first, *rest = self._target
        async with AsyncExitStack() as stack:
            target: Any = StdioServerParameters(command=first, args=rest, env=dict(os.environ))
            if is_url(first):
                http = client_for(first, headers=self._headers, timeout=_TIMEOUT)
                http.headers.update({"Authorization": authorization} if authorization else {})
                http.event_hooks["response"].append(note_status)
                if is_sse:
                    target = sse_client(first, httpx_client_factory=lambda *_, **__: http)
                else:
                    await stack.enter_async_context(http)
                    target = streamable_http_client(first, http_client=http)
            mode = "legacy" if is_sse else "auto"
            client = Client(target, mode=mode, cache=None, validate_tool_results=False)
            async with asyncio.timeout(_TIMEOUT.connect if is_url(first) else None):
                await stack.enter_async_context(client)
            self._is_sse = is_sse
            connection.client.set_result(client)
            await connection.closing.wait()

    def _unreachable(self, error: BaseException, status: int) -> Unreachable:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        reason: Phrase | str = mask(str(error)) or type(error).__name__
        if status >= 400:
            reason = Phrase(
                "{reason} (HTTP {status}; check the URL, and --header for a key)",
                reason=reason,
                status=status,
            )
        unreachable = Unreachable(
            "cannot connect to the MCP server {server}: {reason}",
            server=mask(self._target[0]),
            reason=reason,
        )
        unreachable.status = status
        return unreachable
