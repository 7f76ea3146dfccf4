"""Lets attempts play side by side, or one alone."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Turnstile:
    def __init__(self) -> None:
        self._entrance = asyncio.Lock()
        self._inside: set[asyncio.Future[None]] = set()

    @asynccontextmanager
    async def entered(self, is_alone: Callable[[], bool]) -> AsyncIterator[None]:
        """`is_alone` is asked at the entrance, since those who went before may change it."""
        async with self._entrance:
            if is_alone():
                if self._inside:
                    await asyncio.wait(self._inside)
                yield
                return
            self._inside.add(left := asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            self._inside.discard(left)
            left.set_result(None)
