"""The index as its users see it: bring it up to date, and query it."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from spanjury_collector.errors import StoreUnavailable
from spanjury_collector.sql import Table, run_sql
from spanjury_collector.sql.guard import views_read
from spanjury_collector.sql.views import INDEXED_VIEWS, choosing
from spanjury_collector.store import Store
from spanjury_collector.store.erasure import retention
from spanjury_collector.store.sessions import batches
from spanjury_evaluator.services.index.arrivals import queue_changes
from spanjury_evaluator.services.index.fingerprint import fingerprint
from spanjury_evaluator.storage.index import IndexStorage, store_time
from spanjury_evaluator.storage.index import Shard as Shard

if TYPE_CHECKING:
    from spanjury_evaluator.domain.settings.file import Settings
    from spanjury_evaluator.domain.trace import EvalTrace

Progress = Callable[[int, int], None]  # gets the sessions that are done, and the number of all

EVERY_SESSION = Shard()
SESSIONS_A_LISTING = 50_000
SETTLE_SECONDS = 2  # a follower leaves the rest of a turn this long to arrive
UNUSED_SECONDS = 86400  # an index that was made with other settings is then removed
DONE_SECONDS = 3600  # and so is a finished entry of the queue


class Index:
    """The index that these settings make of a store. By default they are `spanjury.yaml`."""

    def __init__(
        self, store: Store, settings: "Settings | None" = None, progress: Progress | None = None
    ) -> None:
        self.store, self._settings, self._progress = store, settings, progress

    @cached_property
    def settings(self) -> "Settings":
        from spanjury_evaluator.services.settings import load_settings

        return self._settings or load_settings()

    def catch_up(self, shard: Shard = EVERY_SESSION) -> str:
        """Index all that is stored by now. Returns the fingerprint that the rows carry."""
        return self._advance(shard, following=False)

    def queue(self, *, everything: bool = False) -> None:
        """Only queue sessions, for any process to take: those that have changed, or all."""
        storage, age = self._open()
        cursor = storage.cursor()
        if everything:
            cursor = replace(cursor, since=0, checksums={})
        queue_changes(storage, cursor, age, following=False)

    def follow(self, shard: Shard = EVERY_SESSION) -> None:
        """One pass of a process that keeps the index up. It leaves what may yet grow for later."""
        self._advance(shard, following=True)

    def now_ms(self) -> int:
        """By the store's clock, which also dates the rows."""
        return store_time(self.store) // 1000

    def read(self, ids: Sequence[str]) -> Iterator[list["EvalTrace"]]:
        """The whole traces of indexed sessions, unmasked, in batches of a bounded size."""
        from spanjury_evaluator.services.index.reading import read_indexed

        return read_indexed(self._open()[0], ids, self.settings.traces)

    def status(self) -> dict[str, Any]:
        storage, _ = self._open()
        _, waiting = storage.waiting(EVERY_SESSION, store_time(self.store), 1)
        return {"fingerprint": storage.fingerprint, "sessions": storage.count(), "waiting": waiting}

    def run_sql(self, text: str, **limits: Any) -> Table:
        """Run a user's query. Only one that reads the index waits for it."""

        def prepare(statement: str) -> Mapping[str, str]:
            read = views_read(self.store, statement)
            if read & INDEXED_VIEWS.keys():
                return choosing(self.catch_up())
            return choosing(self._open()[0].fingerprint) if "index_status" in read else {}

        return run_sql(self.store, text, prepare=prepare, **limits)

    def _open(self) -> tuple[IndexStorage, int]:
        age = retention(self.store)
        name = fingerprint(self.settings, age)
        return IndexStorage(self.store, name, self.settings.traces.session_keys), age

    def _advance(self, shard: Shard, *, following: bool) -> str:
        storage, age = self._open()
        before = storage.cursor()
        cursor = queue_changes(storage, before, age, following=following)
        if cursor.checked_at // DONE_SECONDS > before.checked_at // DONE_SECONDS:
            with suppress(StoreUnavailable):  # it can wait, and a query should not fail for it
                storage.tidy(UNUSED_SECONDS, DONE_SECONDS)
        until = store_time(storage.store) - (SETTLE_SECONDS * 10**6 if following else 0)
        worker, done = None, 0
        while True:
            ids, waiting = storage.waiting(shard, until, SESSIONS_A_LISTING)
            if not ids:
                break
            from spanjury_evaluator.services.index.worker import (
                Worker,  # a quick query needs no reader
            )

            worker = worker or Worker(storage, self.settings, cursor.horizon)
            total = done + waiting
            self._report(done, total)
            # In a random order, processes that work at the same time seldom take the same sessions.
            groups = list(batches(ids))
            for group in random.sample(groups, len(groups)):
                for count in worker.index(group, until, following=following):
                    self._report(done := done + count, total)
            if following:
                break
        return storage.fingerprint

    def _report(self, done: int, total: int) -> None:
        if self._progress:
            self._progress(done, total)
