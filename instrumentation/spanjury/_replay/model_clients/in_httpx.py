"""httpx and httpx2, which the vendors' clients use."""

from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from typing import Any

from spanjury._replay.model_clients.sending import CopyingStream, Function, Sending, wrap
from spanjury._replay.models import (
    Answer,
    Live,
    decide,
    endpoint_of,
)


def intercept_httpx(httpx: Any) -> None:
    # This method lies above every transport, and below redirects and authentication.
    wrap("Client._send_single_request", partial(_httpx, httpx), httpx)
    wrap("AsyncClient._send_single_request", partial(_httpx_async, httpx), httpx)


def _httpx(httpx: Any, send: Function, _: object, request: Any) -> Any:
    if endpoint_of(request.method, str(request.url), _content(httpx, request)):
        request.read()
    if not isinstance(call := _decide_httpx(httpx, request), Live):
        return call or send(request)
    with Sending():
        return _copying(httpx, send(request), call)


async def _httpx_async(httpx: Any, send: Function, _: object, request: Any) -> Any:
    if endpoint_of(request.method, str(request.url), _content(httpx, request)):
        await request.aread()
    if not isinstance(call := _decide_httpx(httpx, request), Live):
        return call or await send(request)
    with Sending():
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
    return type("Copying", (CopyingStream, httpx.SyncByteStream, httpx.AsyncByteStream), {})
