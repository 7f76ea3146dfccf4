"""What the hooks of all clients share."""

import http.client
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from wrapt import wrap_function_wrapper

from spanjury._replay.models import (
    Answer,
    Live,
    check_unanswerable,
    decide,
    endpoint_of,
    is_watched,
)

Function = Callable[..., Any]

# One client may send through another, as httpx does through aiohttp.
_is_sending = ContextVar("spanjury.sending", default=False)


def wrap(method: str, wrapper: Function, module: Any) -> None:
    def while_watched(original: Function, instance: Any, args: Any, kwargs: Any) -> Any:
        if _is_sending.get() or not is_watched():
            return original(*args, **kwargs)
        return wrapper(original, instance, *args, **kwargs)

    wrap_function_wrapper(module, method, while_watched)


class Sending:
    def __enter__(self) -> None:
        self._token = _is_sending.set(True)

    def __exit__(self, *_: object) -> None:
        _is_sending.reset(self._token)


def decide_on(method: str, url: str, body: Any, headers: Any) -> Answer | Live | None:
    body = body.encode() if isinstance(body, str) else body
    known = body if isinstance(body, bytes) else None
    if not (endpoint := endpoint_of(method, url, known)):
        return None
    if known is None:
        check_unanswerable(endpoint, "a streamed body")
        return None
    return decide(endpoint, url, known, headers.items())


class CopyingStream:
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


def response_head(status: int, headers: dict[str, str]) -> bytes:
    first = f"HTTP/1.1 {status} {http.client.responses.get(status, '')}"
    return "\r\n".join([first, *map(": ".join, headers.items()), "\r\n"]).encode()


def replaced(headers: Any, changes: dict[str, str]) -> dict[str, str]:
    changed = {name.lower() for name in changes}
    return {name: text for name, text in headers.items() if name.lower() not in changed} | changes
