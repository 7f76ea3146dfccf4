"""urllib3, and so `requests`, and the standard library's urllib."""

import http.client
import io
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from spanjury._replay.model_clients.sending import (
    Function,
    Sending,
    decide_on,
    replaced,
    response_head,
)
from spanjury._replay.models import (
    Answer,
    Live,
)


def through_urllib3(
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
    if (call := decide_on(method, whole, body, headers or {})) is None:
        return send(method, url, body, headers, *args, **options)
    preload = options.pop("preload_content", True)
    shape = {"preload_content": preload, "decode_content": options.get("decode_content", True)}
    if isinstance(call, Answer):
        return HTTPResponse(io.BytesIO(call.body), call.headers, call.status, **shape)
    with Sending():
        sent = method, url, call.body, replaced(headers or pool.headers, call.headers), *args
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


def through_urllib(send: Function, _: object, connection: Any, request: Any, **options: Any) -> Any:
    headers = dict(request.header_items())
    if (call := decide_on(request.get_method(), request.full_url, request.data, headers)) is None:
        return send(connection, request, **options)
    if isinstance(call, Live):
        request.data = call.body
        for name, value in call.headers.items():
            request.add_unredirected_header(name, value)
        with Sending():
            response = send(connection, request, **options)
        if call.number is None:
            return response
        with response:  # read whole: this client has no one place through which its reads pass
            call.report(response.status, body := response.read())
        kind = response.headers.get("content-type", "")
        call = Answer(response.status, kind, body.decode(errors="replace"))
    wire = io.BytesIO(response_head(call.status, call.headers) + call.body)
    answer: Any = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: wire))  # type: ignore[arg-type]
    answer.begin()
    answer.url, answer.msg = request.full_url, answer.reason
    return answer
