"""A queue and the thread that empties it. Unlike OpenTelemetry's, its flush keeps a deadline."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from opentelemetry.context import Context, attach
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import ReadableSpan

from spanjury._context import log
from spanjury._export.destinations import Destination
from spanjury._export.logs import sdk

Item = ReadableSpan | sdk.ReadableLogRecord


class Outlet(Protocol):
    """Where the pipeline puts what it has scrubbed."""

    @property
    def unsent(self) -> int: ...
    def started(self, span: ReadableSpan) -> None: ...
    def put(self, item: Item) -> None: ...
    def flush(self, timeout: float | None) -> bool: ...


def _setting(name: str, default: int) -> int:
    text = os.environ.get(f"OTEL_BSP_{name}", "").strip()
    return int(text) if text.isdecimal() and int(text) > 0 else default


class Outbox:
    def __init__(self, connect: Callable[[], Destination], *, lossless: bool = False) -> None:
        self._connect = connect
        self._capacity = float("inf") if lossless else _setting("MAX_QUEUE_SIZE", 20_000)
        self._batch = _setting("MAX_EXPORT_BATCH_SIZE", 4096 if lossless else 512)
        self._delay = _setting("SCHEDULE_DELAY", 500) / 1000
        self.reset()
        self._destination: Destination | None = connect()

    def reset(self) -> None:
        """Begin afresh. A forked child shares neither its parent's spans nor its connection."""
        self._destination = None
        self._queue: deque[Item] = deque()
        self._progress = threading.Condition()
        self._wake = threading.Event()
        self._worker: threading.Thread | None = None
        self._closed = False
        self._accepted = self._handled = self._lost = self._lost_at_flush = 0

    @property
    def unsent(self) -> int:
        return self._accepted - self._handled + self._lost

    def started(self, span: ReadableSpan) -> None:
        """OTLP carries only spans that have ended."""

    def put(self, item: Item) -> None:
        with self._progress:
            if len(self._queue) >= self._capacity:
                if not self._lost:
                    log.warning("spanjury: the export queue is full, so spans are being dropped")
                self._lost += 1
                return
            self._queue.append(item)
            self._accepted += 1
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, name="spanjury", daemon=True)
                self._start(self._worker)
        if len(self._queue) == self._batch:
            self._wake.set()

    @staticmethod
    def _start(worker: threading.Thread) -> None:
        try:
            worker.start()
        except RuntimeError:  # the interpreter is exiting
            log.debug("could not start the export thread", exc_info=True)

    def flush(self, timeout: float | None) -> bool:
        """Whether everything put since the last flush has arrived."""
        with self._progress:
            goal, lost = self._accepted, self._lost_at_flush
            self._wake.set()
            done = self._progress.wait_for(lambda: self._handled >= goal, timeout)
            self._lost_at_flush = self._lost
            return done and self._lost == lost

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _work(self) -> None:
        attach(Context())
        with suppress_instrumentation():
            while not self._closed:
                self._wake.wait(self._delay)
                self._wake.clear()
                while self._queue:
                    self._send_batch()

    def _send_batch(self) -> None:
        batch = [self._queue.popleft() for _ in range(min(self._batch, len(self._queue)))]
        logs = [item for item in batch if not isinstance(item, ReadableSpan)]
        spans = [item for item in batch if isinstance(item, ReadableSpan)]
        # Logs go first: a span's content must be there by the time that the span is.
        lost = self._send(logs, lambda destination: destination.send_logs(logs))
        lost += self._send(spans, lambda destination: destination.send_spans(spans))
        with self._progress:
            self._handled += len(batch)
            self._lost += lost
            self._progress.notify_all()

    def _send(self, items: Sequence[Item], send: Callable[[Destination], int]) -> int:
        """How many of the items were lost."""
        if not items:
            return 0
        try:
            self._destination = self._destination or self._connect()
            return send(self._destination)
        except Exception as error:
            log.warning("spanjury: could not export %d spans or logs: %s", len(items), error)
            return len(items)
