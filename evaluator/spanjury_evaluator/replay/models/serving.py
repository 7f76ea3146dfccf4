"""The run's socket, on which the agent's processes ask about their model calls."""

import json
import logging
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

NO_KEY = "not-needed-in-a-replay"

Reply = Callable[..., dict[str, Any]]


@contextmanager
def serving(reply: Reply) -> Iterator[str]:
    """Gives the socket's address."""
    folder = socket_folder()

    def accept() -> None:
        with suppress(OSError):
            while True:
                answer_in_thread(Channel(listener.accept()[0]), reply)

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


def answer_in_thread(channel: Channel, reply: Reply) -> None:
    def answer() -> None:
        with channel.socket:
            for _, question in channel.frames():
                try:
                    channel.tell(**reply(**json.loads(question)))
                except Exception as error:  # to a proxy, hanging up would mean "go live"
                    logging.getLogger(__name__).exception("A model call could not be handled")
                    channel.tell(answer=vars(models.refusal(repr(error))), refused=True)

    threading.Thread(target=answer, daemon=True).start()


@contextmanager
def standing_in(keys: dict[str, str]) -> Iterator[None]:
    """For the clients that are made in this process. Its own keys are left as they are."""
    lacking = {name: key for name, key in keys.items() if not os.environ.get(name)}
    os.environ.update(lacking)
    try:
        yield
    finally:
        for name in lacking:
            os.environ.pop(name, None)


@contextmanager
def watching_here(address: str | None) -> Iterator[None]:
    """For an agent that runs in this process."""
    before = models.address
    models.watch(address)
    try:
        yield
    finally:
        models.watch(before)
