"""One event loop for the blocking runs of all cases, as an application with one thread has."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any

from opentelemetry.context import Context

from spanjury._context import using

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since a fork has no threads
_lock = threading.Lock()


def run_on_shared_loop(run: Coroutine[Any, Any, Any]) -> Any:
    with _lock, using(Context()):
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, daemon=True).start()
    result, error = asyncio.run_coroutine_threadsafe(_outcome(run), loop).result()
    if error is not None:
        raise error
    return result


async def _outcome(run: Coroutine[Any, Any, Any]) -> tuple[Any, BaseException | None]:
    try:
        return await run, None
    except BaseException as error:  # a `SystemExit` would otherwise stop the loop
        return None, error
