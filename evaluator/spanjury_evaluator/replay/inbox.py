"""The spans that an agent reports, on their way to the store."""

import json
import threading
import time
from concurrent.futures import Future
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from spanjury._export.encode import MAX_REQUEST_BYTES, requests
from spanjury._replay.reporter import ID_BYTES
from spanjury._replay.wire import Attempt, Frame
from spanjury.attributes import RUN_ID, SESSION_ID
from spanjury.masking import mask
from spanjury_collector.errors import StoreUnavailable, UserError
from spanjury_collector.records import Receipt, Signal
from spanjury_collector.store import Store

CUT_SHORT = "a child process had not finished this when its case ended"

_TRACE_ID_BYTES = 16


class Inbox:
    """It knows which spans are open, and so can end those whose process never will."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.RLock()
        self._open: dict[bytes, dict[bytes, bytes]] = {}  # notes, by trace and then by both ids
        self._ended_here: set[bytes] = set()
        # OTLP requests that are joined end to end make one request.
        self._waiting: dict[Signal, bytearray] = {"logs": bytearray(), "traces": bytearray()}
        self._commits: list[Future[Receipt]] = []
        self._refusal: UserError | None = None

    def take(self, kind: Frame, payload: bytes) -> None:
        ids, trace_id = payload[:ID_BYTES], payload[:_TRACE_ID_BYTES]
        with self._lock:
            if kind is Frame.LOG:
                self._add("logs", payload)
            elif kind is Frame.SPAN_STARTED:
                self._open.setdefault(trace_id, {})[ids] = payload[ID_BYTES:]
            elif ids not in self._ended_here:
                if (spans := self._open.get(trace_id)) and spans.pop(ids, None) and not spans:
                    del self._open[trace_id]
                self._add("traces", payload[ID_BYTES:])

    def open_turns(self) -> dict[str, SpanContext]:
        """The span of each turn that is being played, by its session."""
        with self._lock:
            roots = [next(iter(spans.items())) for spans in self._open.values()]
        marks = ((ids, json.loads(note)["attributes"]) for ids, note in roots)
        return {
            mark[SESSION_ID]: _context(ids, int.from_bytes(ids[_TRACE_ID_BYTES:]))
            for ids, mark in marks
            if RUN_ID in mark and SESSION_ID in mark
        }

    def end_all(self, error: str) -> None:
        """The worker has gone, so each of its open spans fails."""
        with self._lock:
            traces, self._open = self._open, {}
            for spans in traces.values():
                for ids, note in reversed(spans.items()):
                    self._end(ids, json.loads(note), error)

    def end_children(self, attempt: Attempt) -> None:
        """A call counts although the child process that made it was killed or left behind."""
        with self._lock:
            for trace_id in attempt.trace_ids:
                spans = self._open.pop(trace_id.to_bytes(_TRACE_ID_BYTES), {})
                for ids, text in reversed(spans.items()):
                    if (note := json.loads(text))["in_child"]:
                        self._end(ids, note, attempt.error or CUT_SHORT)

    def flush(self) -> None:
        """Store what has come. A lost span would look like a call that the agent never made."""
        with self._lock:
            for signal in self._waiting:
                self._submit(signal)
            commits, self._commits = self._commits, []
        failures = [self._refusal, *(commit.exception() for commit in commits)]
        if failure := next(filter(None, failures), None):
            raise StoreUnavailable(
                "the agent's spans could not be stored: {failure}", failure=failure
            )

    def _end(self, ids: bytes, note: dict[str, Any], error: str) -> None:
        span = ReadableSpan(
            mask(note["name"]),
            _context(ids, int.from_bytes(ids[_TRACE_ID_BYTES:])),
            parent=_context(ids, note["parent"]) if note["parent"] else None,
            resource=Resource.get_empty(),
            attributes=note["attributes"],
            status=Status(StatusCode.ERROR, mask(error)),
            start_time=note["start"],
            end_time=time.time_ns(),
            instrumentation_scope=InstrumentationScope(note["scope"]),
        )
        self._ended_here.add(ids)
        for _, request in requests([span]):
            self._add("traces", request)

    def _add(self, signal: Signal, request: bytes) -> None:
        if len(self._waiting[signal]) + len(request) > MAX_REQUEST_BYTES:
            self._submit(signal)
        self._waiting[signal] += request

    def _submit(self, signal: Signal) -> None:
        request, self._waiting[signal] = self._waiting[signal], bytearray()
        try:
            if request:
                self._commits.append(self._store.submit(signal, bytes(request)))
        except UserError as error:
            self._refusal = error


def _context(ids: bytes, span_id: int) -> SpanContext:
    trace_id = int.from_bytes(ids[:_TRACE_ID_BYTES])
    return SpanContext(trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))
