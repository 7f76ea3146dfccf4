"""Group commit: a commit costs milliseconds whatever its size, so waiting requests share one."""

import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from spanjury_collector.errors import BadRequest, QueryError, StoreUnavailable, TooLarge, phrase_of
from spanjury_collector.otlp.requests import prepare
from spanjury_collector.records import Receipt, Signal
from spanjury_collector.store.rows import insert_statement

if TYPE_CHECKING:
    from spanjury_collector.store import Store

_COMMIT_BYTES = 24 << 20
_WRITERS = 2
_WORTH_A_SECOND_COMMIT = 5 << 20  # waiting bytes
_UNREADABLE, _OUT_OF_MEMORY = 444, 241  # ClickHouse's error codes


@dataclass
class _Waiting:
    request: bytes
    receipt: Receipt
    done: Future[Receipt] = field(default_factory=Future)


class Committer:
    def __init__(self, store: "Store", signal: Signal) -> None:
        self._store = store
        self._signal: Signal = signal
        self._queue: deque[_Waiting] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._waiting_bytes = self._writing = 0
        self._writers = [threading.Thread(target=self._write, daemon=True) for _ in range(_WRITERS)]
        for writer in self._writers:
            writer.start()

    def submit(self, request: bytes) -> Future[Receipt]:
        waiting = _Waiting(*prepare(self._signal, request))
        waiting.done.set_running_or_notify_cancel()  # from here on, nobody can withdraw it
        if not waiting.receipt.stored:
            waiting.done.set_result(waiting.receipt)
            return waiting.done
        with self._changed:
            if self._closed:
                raise StoreUnavailable("the store is closed")
            self._queue.append(waiting)
            self._waiting_bytes += len(waiting.request)
            if self._due():
                self._changed.notify()
        return waiting.done

    def close(self) -> None:
        """Commit what is waiting, and take no more."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for writer in self._writers:
            writer.join()

    def _write(self) -> None:
        while batch := self._take():
            self._commit(batch)
            batch.clear()
            with self._changed:
                self._writing -= 1

    def _due(self) -> bool:
        least = _WORTH_A_SECOND_COMMIT if self._writing else 1
        return self._waiting_bytes >= least or self._closed

    def _take(self) -> list[_Waiting]:
        with self._changed:
            self._changed.wait_for(self._due)
            self._writing += 1
            batch, size = [], 0
            while self._queue and size < _COMMIT_BYTES:
                batch.append(self._queue.popleft())
                size += len(batch[-1].request)
            self._waiting_bytes -= size
            return batch

    def _commit(self, batch: list[_Waiting]) -> None:
        sql, settings = insert_statement(self._signal)
        parts = [part for one in batch for part in (_varint(len(one.request)), one.request)]
        try:
            self._store.load(sql, parts, settings)
        except Exception as error:
            if isinstance(error, QueryError) and len(batch) > 1:
                for one in batch:  # one bad request must not fail the others
                    self._commit([one])
            else:
                for one in batch:
                    one.done.set_exception(_blame(error))
        else:
            for one in batch:
                one.done.set_result(one.receipt)


def _blame(error: Exception) -> Exception:
    """Unless the request itself is at fault, the sender must keep it and try again."""
    code = error.code if isinstance(error, QueryError) else None
    if code == _UNREADABLE:
        return BadRequest("the request is not valid protobuf")
    if code == _OUT_OF_MEMORY and str(error).startswith("Query memory"):  # not the server's
        return TooLarge("the request takes over 1 GiB as rows; send fewer spans at a time")
    return StoreUnavailable(phrase_of(error))


def _varint(number: int) -> bytes:
    groups = bytearray()
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    return bytes([*groups, number])
