"""Web middleware: a request joins its caller's trace and session, and may bring mocks."""

import asyncio
import contextvars
import json
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from opentelemetry import baggage, propagate, trace
from opentelemetry.context import get_current

from spanjury._context import using
from spanjury._setup import flush
from spanjury._steps.functions import NoFunction, replace_functions
from spanjury.mock_wire import (
    CASE,
    ERROR_HEADER,
    HEADER,
    MAX_BODY_BYTES,
    SECRET_VARIABLE,
    Host,
    Refused,
)
from spanjury.mocks import PASSTHROUGH, Mocks, mockable_tools, real_tools

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_FLUSH_SECONDS = 2.0


@dataclass(frozen=True)
class _Reply:
    status: int
    body: bytes
    headers: list[tuple[str, str]]


def _reply(status: int, body: object, *extra: tuple[str, str]) -> _Reply:
    text = json.dumps(body).encode()
    headers = [("content-type", "application/json"), ("content-length", str(len(text))), *extra]
    return _Reply(status, text, headers)


def _replace_functions(mocks: Mocks) -> None:
    try:
        replace_functions(tool for tool, rules in mocks.spec.items() if PASSTHROUGH not in rules)
    except NoFunction as error:
        raise Refused(422, str(error).encode("ascii", "backslashreplace").decode()) from None


def _ends_case(method: str, reply: _Reply) -> bool:
    """The run reads the case's trace next, so its spans should be there."""
    return method == "DELETE" and reply.status == 200


class _Middleware:
    def __init__(self, app: Any, *, mock_secret: str | None = None, host: Host | None = None):
        """Mocks are refused unless `mock_secret` or `SPANJURY_MOCK_SECRET` is set."""
        self.app = app
        self._host = host or Host(mock_secret or os.environ.get(SECRET_VARIABLE), mockable_tools)

    def _needs_body(self, method: str, headers: Mapping[str, str]) -> bool:
        mocking = HEADER in headers and self._host.secret
        return bool(mocking) and method == "PUT" and self._host.is_control(method, headers[HEADER])

    def _begin(
        self, stack: ExitStack, method: str, headers: Mapping[str, str], body: bytes
    ) -> _Reply | None:
        """Enter the request's context, or answer it where it is not for the agent."""
        header = headers.get(HEADER)
        try:
            if len(body) > MAX_BODY_BYTES:
                raise Refused(413, f"a case's mocks are limited to {MAX_BODY_BYTES >> 20} MiB")
            if header is not None and self._host.is_control(method, header):
                return _reply(200, self._host.control(method, header, body))
            mocks = None if header is None else self._host.mocks(header)
            if mocks:
                _replace_functions(mocks)
        except Refused as refusal:
            return _reply(refusal.status, {"error": str(refusal)}, (ERROR_HEADER, str(refusal)))
        context = propagate.extract(headers, get_current())
        if (span := trace.get_current_span()).is_recording():  # the web framework's own
            context = trace.set_span_in_context(span, context)
        stack.enter_context(using(context))
        if baggage.get_baggage(CASE):
            stack.callback(flush, 0)  # a run is waiting for these spans
        if mocks:
            stack.callback(lambda: self._host.strays.update(mocks.strays))
            stack.enter_context(mocks.active())
        elif self._host.secret:
            stack.enter_context(real_tools())
        return None


class AsgiMiddleware(_Middleware):
    """For FastAPI, Starlette and the like: `app.add_middleware(AsgiMiddleware)`."""

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers: dict[str, str] = {}
        for pair in scope["headers"]:
            name, value = (part.decode("latin-1") for part in pair)
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        body = await _read(receive) if self._needs_body(scope["method"], headers) else b""
        with ExitStack() as stack:
            if (reply := self._begin(stack, scope["method"], headers, body)) is None:
                await self.app(scope, receive, send)
                return
        if _ends_case(scope["method"], reply):
            await asyncio.to_thread(flush, _FLUSH_SECONDS)
        encoded = [(name.encode(), value.encode()) for name, value in reply.headers]
        await send({"type": "http.response.start", "status": reply.status, "headers": encoded})
        await send({"type": "http.response.body", "body": reply.body})


async def _read(receive: Receive) -> bytes:
    body = bytearray()
    while len(body) <= MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    return bytes(body)


class WsgiMiddleware(_Middleware):
    """For Flask, Django and the like: `app.wsgi_app = WsgiMiddleware(app.wsgi_app)`."""

    def __call__(
        self, environ: dict[str, Any], start_response: Callable[..., Any]
    ) -> Iterable[bytes]:
        headers = {
            key[5:].replace("_", "-").lower(): value
            for key, value in environ.items()
            if key.startswith("HTTP_")
        }
        method, body = environ["REQUEST_METHOD"], b""
        if self._needs_body(method, headers) and environ.get("CONTENT_LENGTH", "").isdecimal():
            length = min(int(environ["CONTENT_LENGTH"]), MAX_BODY_BYTES + 1)
            body = environ["wsgi.input"].read(length)
        response = _Response()
        if reply := response.run(self._begin, response.stack, method, headers, body):
            if _ends_case(method, reply):
                flush(_FLUSH_SECONDS)
            start_response(f"{reply.status} {HTTPStatus(reply.status).phrase}", reply.headers)
            return [reply.body]
        try:
            response.chunks = response.run(self.app, environ, start_response)
        except BaseException:
            response.close()
            raise
        return response


class _Response:
    """A WSGI body may be produced after the application returns, and still needs its context."""

    def __init__(self) -> None:
        self.run = contextvars.copy_context().run
        self.stack = ExitStack()
        self.chunks: Iterable[bytes] = ()

    def __iter__(self) -> Iterator[bytes]:
        chunks = self.run(iter, self.chunks)
        while (chunk := self.run(next, chunks, None)) is not None:
            yield chunk

    def close(self) -> None:
        if close := getattr(self.chunks, "close", None):
            self.stack.callback(close)
        self.run(self.stack.close)
