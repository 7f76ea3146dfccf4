"""Reading queued sessions and replacing their rows."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from spanjury_collector.store.erasure import delete_index_rows
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.index.reading import in_batches, size_of
from spanjury_evaluator.services.index.rows import RowMaker
from spanjury_evaluator.services.index.sessions import Owners
from spanjury_evaluator.storage.index import (
    PARTS,
    SESSIONS,
    Extent,
    IndexStorage,
    Traces,
    store_time,
)

MOST_SESSION_BYTES = 1 << 30
# A follower leaves a session for a second for each of these, so that a large one that keeps
# growing takes a bounded share of its time.
BYTES_A_SECOND = 1 << 20

log = logging.getLogger(__name__)


class Worker:
    """Needs no lock: rows carry the time of their reading, and the latest reading wins."""

    def __init__(self, storage: IndexStorage, settings: Settings, horizon: int) -> None:
        self._storage, self._rows = storage, RowMaker(settings)
        self._horizon_ns = horizon * 10**9 or None

    def index(self, ids: Sequence[str], until: int, *, following: bool = False) -> Iterator[int]:
        """Index those of the sessions that still wait. Yields the number done in each batch."""
        # In this order, a reading includes all that its entries and any earlier reading stand for.
        entries = self._storage.entries(ids)
        now = store_time(self._storage.store)
        traces = self._storage.traces([id for id in ids if id in entries])

        if following:
            waited = {id: (now - min(entries[id])) / 1e6 for id in traces}
            traces = {
                id: own for id, own in traces.items() if size_of(own) <= waited[id] * BYTES_A_SECOND
            }
        for batch in in_batches(traces):
            yield self._index(batch, entries, now, until)

    def _index(
        self, batch: Mapping[str, Traces], entries: Mapping[str, list[int]], now: int, until: int
    ) -> int:
        storage = self._storage
        lines, nameless = self._read(batch, version=now * 2)  # odd versions withdraw rows
        for table in (*PARTS, SESSIONS):
            storage.write(table, lines.pop(table, ()))
        extent = Extent.around(each for own in batch.values() for each in own.values())
        storage.withdraw_earlier_rows(list(batch), extent)
        # The span that named their session has expired, or was replaced.
        storage.queue(nameless - batch.keys(), until)

        left = storage.traces(list(batch))
        erased = [id for id, own in batch.items() if not own or own.keys() - left[id].keys()]
        if erased:  # after they were read, so these rows would bring deleted text back
            delete_index_rows(storage.store, erased)
            storage.queue((id for id in erased if left[id]), until)
        storage.finish({id: entries[id] for id in batch.keys() - set(erased)})
        return len(batch)

    def _read(
        self, batch: Mapping[str, Traces], version: int
    ) -> tuple[dict[str, list[bytes]], set[str]]:
        """The rows of each table, and the traces that turned out to name no session."""
        extents = {id: Extent.around(own.values()) for id, own in batch.items()}
        readable = {id: own for id, own in batch.items() if extents[id].size <= MOST_SESSION_BYTES}
        owners = Owners(*self._storage.telemetry(readable, self._horizon_ns))
        rulings = self._storage.rulings(list(readable), Extent.around(extents.values()))
        lines: dict[str, list[bytes]] = defaultdict(list)
        for id, traces in batch.items():
            stamp = {"Fingerprint": self._storage.fingerprint, "SessionId": id, "Version": version}
            start = extents[id].earliest
            if id not in readable:
                why = f"The session has over {MOST_SESSION_BYTES >> 20:,} MB of spans."
                rows = self._rows.unread(stamp, start, why)
            else:
                try:
                    rows = self._rows.of(stamp, start, owners.session(id, traces), rulings.get(id))
                except (
                    Exception
                ) as error:  # one session that breaks our code must not stop the rest
                    log.exception("session %r could not be read", id)
                    why = f"Spanjury could not read the session: {type(error).__name__}."
                    rows = self._rows.unread(stamp, start, why)
            for table, own in rows.items():
                lines[table] += own
        return lines, owners.nameless()
