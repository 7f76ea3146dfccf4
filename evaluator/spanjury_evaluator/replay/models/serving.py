"""The run's socket, on which the agent's processes ask about their model calls."""

import json
import os
import shutil
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from spanjury._replay import models
from spanjury._replay.address import socket_folder
from spanjury._replay.wire import Channel
from spanjury_evaluator.replay.models.boundary import Boundary

NO_KEY = "not-needed-in-a-replay"


@contextmanager
def serving(boundary: Boundary) -> Iterator[str]:
    """Gives the socket's address."""
    folder = socket_folder()

    def accept() -> None:
        with suppress(OSError):
            while True:
                answer_in_thread(Channel(listener.accept()[0]), boundary.reply)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(None)
        listener.bind(address := f"{folder}/models")
        listener.listen(socket.SOMAXCONN)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield address
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # which ends the wait in `accept`
            shutil.rmtree(folder, ignore_errors=True)


def answer_in_thread(channel: Channel, reply: Callable[..., dict[str, Any]]) -> None:
    def answer() -> None:
        with channel.socket:
            for _, question in channel.frames():
                channel.tell(**reply(**json.loads(question)))

    threading.Thread(target=answer, daemon=True).start()


def stand_in_keys(boundary: Boundary) -> dict[str, str]:
    """Clients insist on a key. With these, a call that got past the boundary would be refused."""
    if not boundary.cassette or not boundary.is_offline:
        return {}
    return dict.fromkeys(boundary.cassette.key_variables(), NO_KEY)


@contextmanager
def watching_here(address: str, keys: dict[str, str]) -> Iterator[None]:
    """For an agent that runs in this process. Its own keys are left as they are."""
    lacking = {name: key for name, key in keys.items() if name not in os.environ}
    os.environ.update(lacking)
    before = models.address
    models.watch(address)
    try:
        yield
    finally:
        models.watch(before)
        for name in lacking:
            os.environ.pop(name, None)
