"""The sampler: sessions scored a second, the cost of a pass, and what it takes from ingest.

SPANJURY_BENCH_SECONDS (60) is how long each load lasts, and SPANJURY_BENCH_SPANS (5,000,000) how
many spans are stored and indexed before the passes and the reads.
"""

import asyncio
import itertools
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, TracesData

from benchmarks import servers
from benchmarks.endless_load import BATCH_SPANS, fill, protobuf_batches
from benchmarks.harness import Row, main
from benchmarks.ingest import SENDERS
from benchmarks.otlp_load import Prose, agent_trace, send
from spanjury_collector.gc_tuning import collect_rarely
from spanjury_collector.store import Store, open_store
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.settings.sampling import SamplingSettings
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.browse import browse
from spanjury_evaluator.services.production.overview import overview
from spanjury_evaluator.services.production.service import sample_once
from spanjury_evaluator.services.production.window import Window

ALL = SamplingSettings(rate=1, quiet_seconds=0)
# A quarter of the load's sessions have an error, so the default rules would take far more than 1%.
ONE_PERCENT = SamplingSettings(rate=0.01, always=frozenset(), quiet_seconds=0)


def measure(quick: bool) -> Iterator[Row]:
    collect_rarely()  # as `spanjury sample` does
    os.environ.pop("SPANJURY_JUDGE_MODEL", None)
    for turns in (1, 5):
        rate = _sessions_a_second((200 if quick else 10_000) // turns, turns)
        yield Row(f"Read, score and store by rules, {turns * 10} spans each", "sessions/s", rate)
    yield from _passes(int(os.environ.get("SPANJURY_BENCH_SPANS", 5e4 if quick else 5e6)), quick)
    seconds = float(os.environ.get("SPANJURY_BENCH_SECONDS", 2 if quick else 60))
    alone = _spans_a_second("", seconds)
    for job, rules in (("", "always: []"), (", and every error", "")):
        beside = _spans_a_second(f"sampling: {{quiet_seconds: 2, rate: 0.01, {rules}}}", seconds)
        yield Row(f"Store spans while sampling 1%{job}", "spans/s", beside, "Not sampling", alone)


def _sample(store: Store, sampling: SamplingSettings) -> int:
    return len(asyncio.run(sample_once(store, Settings(sampling=sampling))).cases)


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _sessions_a_second(sessions: int, turns: int) -> float:
    rng = random.Random(1)
    say, start = Prose(rng, chinese=False), time.time_ns() - 3600 * 10**9
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), url="") as store:

        def send_sessions(numbers: range) -> None:
            spans = [
                span
                for number, turn in itertools.product(numbers, range(turns))
                for span in agent_trace(rng, say, f"s{number}", start + turn * 10**10)
            ]
            block = ResourceSpans(scope_spans=[ScopeSpans(spans=spans)])
            store.ingest("traces", TracesData(resource_spans=[block]).SerializeToString())

        send_sessions(range(-1, 0))
        _sample(store, ALL)  # loads the price list
        for first in range(0, sessions, 100):
            send_sessions(range(first, min(first + 100, sessions)))
        Index(store, Settings()).catch_up()
        began = time.perf_counter()
        assert _sample(store, ALL) == sessions
        return sessions / (time.perf_counter() - began)


def _passes(spans: int, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), url="") as store:
        fill(Path(folder), spans)
        Index(store, Settings()).catch_up()
        more = itertools.islice(protobuf_batches(), -(-spans // BATCH_SPANS), None)
        one_pass, stored = partial(_sample, store, ONE_PERCENT), f"{spans:,} spans"
        yield Row(f"First pass at 1% over {stored}", "s", _seconds(one_pass))
        for batches in (0, 10) if quick else (0, 10, 100, 1000):
            one_pass()  # moves the cursor past all that is stored
            for batch in itertools.islice(more, batches):
                store.ingest("traces", batch.payload)
            Index(store, Settings()).catch_up()
            job = f"Pass at 1% over {batches * BATCH_SPANS:,} new among {stored}"
            yield Row(job, "ms", _seconds(one_pass) * 1000)
        day = Window.last(timedelta(days=1))
        reads: dict[str, Callable[[], object]] = {
            "Overview of a day": partial(overview, store, day),
            "A page of sessions": partial(browse, store, day),
            "A search of sessions": partial(browse, store, day, search="000123"),
        }
        for job, read in reads.items():
            yield Row(
                f"{job}, among {stored}", "ms", median(_seconds(read) for _ in range(5)) * 1e3
            )


def _spans_a_second(settings: str, seconds: float) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        print(settings, file=file, flush=True)
        with patch.dict(os.environ, SPANJURY_SETTINGS=file.name), servers.spanjury() as server:
            batches = protobuf_batches()
            load = partial(send, server.http, batches, senders=SENDERS, max_seconds=seconds)
            elapsed = _seconds(load)
            return server.stored() / elapsed


if __name__ == "__main__":
    main(measure)
