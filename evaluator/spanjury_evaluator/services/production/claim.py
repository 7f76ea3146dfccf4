"""One sampler at a time, on one home or across the machines that share a server."""

import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.domain.run import Worker
from spanjury_evaluator.storage.production.sampling import other_claims, write_claim

LAPSE_SECONDS = 60  # for a holder on another machine; on this one, its death is seen at once


class Claim:
    """A sampler states its claim and then looks for others. Of two, at least one sees the other."""

    def __init__(self, store: Store) -> None:
        self._store, self._me = store, secrets.token_hex(8)

    @contextmanager
    def held(self) -> Iterator[None]:
        while not self._take():
            time.sleep(random.uniform(0.1, 1))
        done = threading.Event()
        renewer = threading.Thread(target=self._renew, args=[done], daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            self._state(held=False)

    def _take(self) -> bool:
        if self._is_contested():
            return False
        self._state(held=True)
        if contested := self._is_contested():
            self._state(held=False)
        return not contested

    def _is_contested(self) -> bool:
        others = other_claims(self._store, self._me, LAPSE_SECONDS)
        return any(Worker(host=host, pid=pid).is_alive() is not False for host, pid in others)

    def _renew(self, done: threading.Event) -> None:
        while not done.wait(LAPSE_SECONDS / 6):
            with suppress(UserError):  # the pass itself meets the outage
                self._state(held=True)

    def _state(self, *, held: bool) -> None:
        here = Worker.here()
        write_claim(self._store, self._me, here.host, here.pid, held=held)
