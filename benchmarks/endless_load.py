"""Distinct spans without end, at almost no cost to the sender.

A pool of requests is built once. Each pass over it gets new trace, span and session ids and
later times. Text recurs only a whole pool (38 MB) apart, far beyond a compressor's window.
"""

import base64
import itertools
import json
import random
import re
import struct
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from functools import cache
from pathlib import Path

import numpy as np
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from benchmarks.otlp_load import MS, Batch, build_batches, session_id
from spanjury_collector.records import Receipt
from spanjury_collector.store import open_store

BATCH_SPANS = 512
SPANS_PER_SESSION = 50
_POOL = 50  # requests, which hold a whole number of sessions
_POOL_SESSIONS = _POOL * BATCH_SPANS // SPANS_PER_SESSION
_FIRST_PASS = 100_000  # the pass's number stands in session ids, so its width must not change
_MARK = b"session-%d-" % _FIRST_PASS


class _Template:
    """One request, and where its ids and times are."""

    def __init__(self, batch: Batch) -> None:
        self.payload = payload = batch.payload
        ids, times, at = [], [], 0
        for span in TracesData.FromString(payload).resource_spans[0].scope_spans[0].spans:
            for id in filter(None, (span.trace_id[:8], span.span_id, span.parent_span_id)):
                ids.append(at := payload.index(id, at))
            for moment in (span.start_time_unix_nano, span.end_time_unix_nano):
                times.append(at := payload.index(struct.pack("<Q", moment), at + 8))
        self._ids, self._times = (np.add.outer(each, np.arange(8)) for each in (ids, times))
        marks = [found.end() - 7 for found in re.finditer(_MARK, payload)]
        self._sessions = np.add.outer(marks, np.arange(6))

    def render(self, number: int) -> Batch:
        data = np.frombuffer(self.payload, np.uint8).copy()
        data[self._ids] ^= np.frombuffer(random.Random(number).randbytes(8), np.uint8)
        later = data[self._times].view("<u8") + np.uint64(number * _POOL_SESSIONS * 50 * MS)
        data[self._times] = later.view(np.uint8)
        data[self._sessions] = np.frombuffer(b"%d" % (_FIRST_PASS + number), np.uint8)
        return Batch(data.tobytes(), BATCH_SPANS, "")


@cache
def _pool() -> list[_Template]:
    start = time.time_ns() - 12 * 3_600_000 * MS  # 40 million spans fit before the present
    batches = build_batches(_POOL, size=BATCH_SPANS, seed=_FIRST_PASS, start_ns=start)
    return [_Template(batch) for batch in batches]


def protobuf_batches() -> Iterator[Batch]:
    pool = _pool()
    return (template.render(number) for number in itertools.count() for template in pool)


def json_batches() -> Iterator[Batch]:
    """As OTLP/JSON. Only the trace ids change from pass to pass."""
    pool = [_as_json(template.payload) for template in _pool()]
    return (
        Batch(text.replace(b"@@@@", b"%04x" % number), BATCH_SPANS, "")
        for number in itertools.count()
        for text in pool
    )


def _as_json(payload: bytes) -> bytes:
    request = MessageToDict(TracesData.FromString(payload), use_integers_for_enums=True)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64decode(span[key]).hex()
        span["traceId"] = "@@@@" + span["traceId"][4:]
    return json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()


def session_ids(spans: int) -> list[str]:
    """The sessions that lie wholly within the first `spans` spans."""
    places = (divmod(index, _POOL_SESSIONS) for index in range(spans // SPANS_PER_SESSION))
    return [session_id(_FIRST_PASS + number, index) for number, index in places]


def fill(home: Path, spans: int) -> list[str]:
    """Store at least `spans` spans in a home, all within the last day. Returns their sessions."""
    pending: deque[Future[Receipt]] = deque()
    with open_store(home, url="") as store:
        for batch in itertools.islice(protobuf_batches(), -(-spans // BATCH_SPANS)):
            pending.append(store.submit("traces", batch.payload))
            if len(pending) > 32:
                pending.popleft().result()
        for future in pending:
            future.result()
    return session_ids(spans)
