"""Puts the model boundary into Python's HTTP clients, beneath any instrumentor of a model's client.

A live call keeps the agent's own client, with its proxy and TLS settings, and is not held back.
"""

import asyncio
import http.client
import io
import json
import os
import secrets
import subprocess
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from contextlib import closing, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

from spanjury._replay.models import (
    Answer,
    Live,
    check_unanswerable,
    decide,
    endpoint_of,
    is_watched,
    tell_of_program,
)

Function = Callable[..., Any]

_RELAYED = ("content-type", "retry-after")
# Programs that these run can call a model, and cannot be watched.
_RUNTIMES = ("node", "bun", "deno", "java", "dotnet", "ruby", "php", "go")
# One client may send through another, as httpx does through aiohttp.
_is_sending = ContextVar("spanjury.sending", default=False)


@cache
def intercept_clients() -> None:
    """While nothing is watched, these wrappers pass every call on as it is."""
    for name in ("httpx", "httpx2"):
        register_post_import_hook(_intercept_httpx, name)
    for module, method, wrapper in (
        ("urllib3.connectionpool", "HTTPConnectionPool.urlopen", _urllib3),
        ("urllib.request", "AbstractHTTPHandler.do_open", _urllib),
        ("aiohttp.client", "ClientSession._request", _aiohttp),
    ):
        register_post_import_hook(partial(_wrap, method, wrapper), module)
    _wrap("HTTPConnection.request", _guard_http_client, http.client)
    _wrap("Popen.__init__", _guard_command, subprocess)


def _wrap(method: str, wrapper: Function, module: Any) -> None:
    def while_watched(original: Function, instance: Any, args: Any, kwargs: Any) -> Any:
        if _is_sending.get() or not is_watched():
            return original(*args, **kwargs)
        return wrapper(original, instance, *args, **kwargs)

    wrap_function_wrapper(module, method, while_watched)


class _Sending:
    def __enter__(self) -> None:
        self._token = _is_sending.set(True)

    def __exit__(self, *_: object) -> None:
        _is_sending.reset(self._token)


def _intercept_httpx(httpx: Any) -> None:
    # This method lies above every transport, and below redirects and authentication.
    _wrap("Client._send_single_request", partial(_httpx, httpx), httpx)
    _wrap("AsyncClient._send_single_request", partial(_httpx_async, httpx), httpx)


def _httpx(httpx: Any, send: Function, _: object, request: Any) -> Any:
    if endpoint_of(request.method, str(request.url), _content(httpx, request)):
        request.read()
    if not isinstance(call := _decide_httpx(httpx, request), Live):
        return call or send(request)
    with _Sending():
        return _copying(httpx, send(request), call)


async def _httpx_async(httpx: Any, send: Function, _: object, request: Any) -> Any:
    if endpoint_of(request.method, str(request.url), _content(httpx, request)):
        await request.aread()
    if not isinstance(call := _decide_httpx(httpx, request), Live):
        return call or await send(request)
    with _Sending():
        return _copying(httpx, await send(request), call)


def _content(httpx: Any, request: Any) -> bytes | None:
    with suppress(httpx.RequestNotRead):
        return bytes(request.content)
    return None


def _decide_httpx(httpx: Any, request: Any) -> Any:
    """A response, a live call for which the request is ready, or None for any other request."""
    url, body = str(request.url), _content(httpx, request)
    if body is None or not (endpoint := endpoint_of(request.method, url, body)):
        return None
    call = decide(endpoint, url, body, request.headers.items())
    if isinstance(call, Answer):
        stream = httpx.ByteStream(call.body)
        response = httpx.Response(call.status, headers=call.headers, stream=stream, request=request)
        response.elapsed = timedelta()
        return response
    request.headers.update(call.headers)
    request.stream, request._content = httpx.ByteStream(call.body), call.body
    return call


def _copying(httpx: Any, response: Any, call: Live) -> Any:
    if call.number is not None and response.is_stream_consumed:  # as a mock transport's is
        call.report(response.status_code, response.content)
    elif call.number is not None:
        report = partial(call.report, response.status_code)
        response.stream = _stream_class(httpx)(response.stream, report)
    return response


@cache
def _stream_class(httpx: Any) -> type:
    return type("Copying", (_CopyingStream, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _CopyingStream:
    """Passes a body on as it comes. If the agent stops reading, the rest is read for the record."""

    def __init__(self, stream: Any, report: Callable[[bytes], None]) -> None:
        self._stream, self._report = stream, report
        self._chunks: list[bytes] = []
        self._rest: Any = None  # None before the first read
        self._is_over = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        self._rest = self._rest or iter(self._stream)
        while not self._is_over:
            self._is_over = True  # and it stays so if the read fails or is cancelled
            if (chunk := self._keep(next(self._rest, None))) is not None:
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._rest = self._rest or aiter(self._stream)
        while not self._is_over:
            self._is_over = True
            if (chunk := self._keep(await anext(self._rest, None))) is not None:
                yield chunk

    def close(self) -> None:
        with suppress(Exception):
            list(self)
        self._stream.close()

    async def aclose(self) -> None:
        with suppress(Exception):
            async for _ in self:
                pass
        await self._stream.aclose()

    def _keep(self, chunk: bytes | None) -> bytes | None:
        if chunk is None:
            self._report(b"".join(self._chunks))
        else:
            self._chunks.append(chunk)
            self._is_over = False
        return chunk


def _urllib3(
    send: Function,
    pool: Any,
    method: str,
    url: str,
    body: Any = None,
    headers: Any = None,
    *args: Any,
    **options: Any,
) -> Any:
    """Beneath `requests` and botocore."""
    from urllib3 import HTTPResponse

    whole = url if "://" in url else f"{pool.scheme}://{pool.host}{url}"
    if (call := _decide(method, whole, body, headers or {})) is None:
        return send(method, url, body, headers, *args, **options)
    preload = options.pop("preload_content", True)
    shape = {"preload_content": preload, "decode_content": options.get("decode_content", True)}
    if isinstance(call, Answer):
        return HTTPResponse(io.BytesIO(call.body), call.headers, call.status, **shape)
    with _Sending():
        sent = method, url, call.body, _replaced(headers or pool.headers, call.headers), *args
        if call.number is None:
            return send(*sent, preload_content=preload, **options)
        response = send(*sent, preload_content=False, **options)
    _copy_reads(response, call)
    if preload:
        response.read(cache_content=True)
    return response


def _copy_reads(response: Any, call: Live) -> None:
    """Report a urllib3 response's body once its reader has finished with it."""
    chunks: list[bytes] = []
    read, read_chunked, close = response.read, response.read_chunked, response.close
    unread: list[Iterator[bytes]] = []

    def finish() -> None:
        if chunks:
            call.report(response.status, b"".join(chunks))
            chunks.clear()

    def copying_read(*args: Any, **kwargs: Any) -> Any:
        chunks.append(chunk := read(*args, **kwargs))
        if response.isclosed():
            finish()
        return chunk

    def copying_chunks(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        rest = read_chunked(*args, **kwargs)
        unread.append(rest)
        try:
            for chunk in rest:
                chunks.append(chunk)
                yield chunk
        except GeneratorExit:  # as when the reader breaks off at `[DONE]`
            drain()
            raise
        finish()

    def drain() -> None:
        with suppress(Exception):
            chunks.extend(unread.pop() if unread else [read()])
            finish()

    def draining_close() -> None:
        drain()
        close()

    vars(response).update(read=copying_read, read_chunked=copying_chunks, close=draining_close)


def _urllib(send: Function, _: object, connection: Any, request: Any, **options: Any) -> Any:
    headers = dict(request.header_items())
    if (call := _decide(request.get_method(), request.full_url, request.data, headers)) is None:
        return send(connection, request, **options)
    if isinstance(call, Live):
        request.data = call.body
        for name, value in call.headers.items():
            request.add_unredirected_header(name, value)
        with _Sending():
            response = send(connection, request, **options)
        if call.number is None:
            return response
        with response:  # read whole: this client has no one place through which its reads pass
            call.report(response.status, body := response.read())
        kind = response.headers.get("content-type", "")
        call = Answer(response.status, kind, body.decode(errors="replace"))
    wire = io.BytesIO(_head(call.status, call.headers) + call.body)
    answer: Any = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: wire))  # type: ignore[arg-type]
    answer.begin()
    answer.url, answer.msg = request.full_url, answer.reason
    return answer


def _decide(method: str, url: str, body: Any, headers: Any) -> Answer | Live | None:
    body = body.encode() if isinstance(body, str) else body
    known = body if isinstance(body, bytes) else None
    if not (endpoint := endpoint_of(method, url, known)):
        return None
    if known is None:
        check_unanswerable(endpoint, "a streamed body")
        return None
    return decide(endpoint, url, known, headers.items())


def _aiohttp(send: Function, session: Any, method: str, url: Any, **options: Any) -> Any:
    """Its responses need a connection, so they come from a server that serves only this one."""
    headers = {**session.headers, **dict(options.get("headers") or {})}
    body = options.get("data")
    if options.get("json") is not None and endpoint_of(method, str(url), None):
        body = json.dumps(options["json"])
        headers.setdefault("Content-Type", "application/json")
    if (call := _decide(method, str(url), body, headers)) is None:
        return send(method, url, **options)
    kept = {name: options[name] for name in ("timeout", "raise_for_status") if name in options}

    async def respond() -> Any:
        with _Sending():
            if isinstance(call, Answer):
                relay = await _relay(call.status, call.headers, _once(call.body))
                return await send("GET", relay, **kept)
            sent = {"json": None, "data": call.body, "headers": _replaced(headers, call.headers)}
            if call.number is None:
                return await send(method, url, **options | sent)
            live = await send(method, url, **options | sent | {"raise_for_status": False})
            chunks = _CopyingStream(_chunks_of(live), partial(call.report, live.status))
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
                _head(status, told | {"transfer-encoding": "chunked", "connection": "close"})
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


def _head(status: int, headers: dict[str, str]) -> bytes:
    first = f"HTTP/1.1 {status} {http.client.responses.get(status, '')}"
    return "\r\n".join([first, *map(": ".join, headers.items()), "\r\n"]).encode()


def _replaced(headers: Any, changes: dict[str, str]) -> dict[str, str]:
    changed = {name.lower() for name in changes}
    return {name: text for name, text in headers.items() if name.lower() not in changed} | changes


def _guard_http_client(
    send: Function, _: object, method: str, url: str, body: Any = None, *args: Any, **options: Any
) -> Any:
    _guard("http.client", method, url, body)
    return send(method, url, body, *args, **options)


def _guard_command(start: Function, _: object, args: Any, *rest: Any, **options: Any) -> Any:
    """Such as `curl`, given a model's address."""
    listed = args if isinstance(args, list | tuple) else [args]
    words = " ".join(map(os.fsdecode, listed)).split()
    if words and (program := words[0].rpartition("/")[2]) in _RUNTIMES:
        tell_of_program(program)
    for word in (word.strip("'\"") for word in words):
        if word.startswith(("http://", "https://")):
            _guard(words[0].rpartition("/")[2], "POST", word, None)
    return start(args, *rest, **options)


def _guard(client: str, method: str, url: str, body: Any) -> None:
    body = body.encode(errors="replace") if isinstance(body, str) else body
    if endpoint := endpoint_of(method, url, body if isinstance(body, bytes) else None):
        check_unanswerable(endpoint, client)
