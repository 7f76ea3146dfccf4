"""The judge's own limit on calls at once. It shrinks on rate limits and on nothing else."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    """Calls go alone until one gets past rate limits, so that what it learns is learnt once."""

    def __init__(self, most: int) -> None:
        self.limit = self._most = most
        self._free = asyncio.Semaphore(1)
        self._permits = 1  # free and held
        self._resume_at = 0.0
        self._successes = 0
        self._has_learnt = False

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        await self._free.acquire()
        try:
            while (wait := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            yield
        finally:
            self._has_learnt = self._has_learnt or time.monotonic() >= self._resume_at
            self._permits -= 1
            while self._permits < (self.limit if self._has_learnt else 1):
                self._permits += 1
                self._free.release()

    def back_off(self, seconds: float) -> None:
        """Hold every call back. Calls that were refused together halve the limit once."""
        now = time.monotonic()
        if now >= self._resume_at:
            self.limit = max(1, self.limit // 2)
        self._resume_at = max(self._resume_at, now + seconds)
        self._successes = 0

    def succeeded(self) -> None:
        self._successes += 1
        if self._successes >= 2 * self.limit:
            self.limit, self._successes = min(self._most, self.limit + 1), 0
