"""aiohttp, where an agent or a library uses it directly."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import closing, suppress
from functools import partial
from typing import Any

from spanjury._replay.model_clients.sending import (
    CopyingStream,
    Function,
    Sending,
    decide_on,
    replaced,
    response_head,
)
from spanjury._replay.models import (
    Answer,
    endpoint_of,
)

_RELAYED = ("content-type", "retry-after")


def through_aiohttp(send: Function, session: Any, method: str, url: Any, **options: Any) -> Any:
    """Its responses need a connection, so they come from a server that serves only this one."""
    headers = {**session.headers, **dict(options.get("headers") or {})}
    body = options.get("data")
    if options.get("json") is not None and endpoint_of(method, str(url), None):
        body = json.dumps(options["json"])
        headers.setdefault("Content-Type", "application/json")
    if (call := decide_on(method, str(url), body, headers)) is None:
        return send(method, url, **options)
    kept = {name: options[name] for name in ("timeout", "raise_for_status") if name in options}

    async def respond() -> Any:
        with Sending():
            if isinstance(call, Answer):
                relay = await _relay(call.status, call.headers, _once(call.body))
                return await send("GET", relay, **kept)
            sent = {"json": None, "data": call.body, "headers": replaced(headers, call.headers)}
            if call.number is None:
                return await send(method, url, **options | sent)
            live = await send(method, url, **options | sent | {"raise_for_status": False})
            chunks = CopyingStream(_chunks_of(live), partial(call.report, live.status))
            told = {name: live.headers[name] for name in _RELAYED if name in live.headers}
            return await send("GET", await _relay(live.status, told, chunks), **kept)

    return respond()


async def _relay(status: int, headers: dict[str, str], chunks: AsyncIterable[bytes]) -> str:
    """The address of a server on loopback that gives this response once."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(Exception), closing(writer):  # the client then finds its response cut short
            if secret not in (await reader.readuntil(b"\r\n\r\n")).decode():
                return
            server.close()
            told = {name: text for name, text in headers.items() if name != "content-length"}
            writer.write(
                response_head(
                    status, told | {"transfer-encoding": "chunked", "connection": "close"}
                )
            )
            async for chunk in chunks:
                if not writer.is_closing():
                    writer.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            writer.write(b"0\r\n\r\n")

    secret, server = secrets.token_hex(16), await asyncio.start_server(serve, "127.0.0.1", 0)
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/{secret}"


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body


async def _chunks_of(response: Any) -> AsyncIterator[bytes]:
    async with response:
        async for chunk in response.content.iter_any():
            yield chunk
