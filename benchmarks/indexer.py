"""The indexer: its rate and memory, queries of the index, and what it takes from ingest.

`--spans N`, or SPANJURY_BENCH_SPANS (5,000,000), is how many spans are stored for the queries. The
rates are taken on a fifth of that. SPANJURY_BENCH_SECONDS (60) is how long each load lasts.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import psutil
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, TracesData

from benchmarks import servers
from benchmarks.endless_load import fill, protobuf_batches
from benchmarks.harness import Row, main
from benchmarks.ingest import SENDERS
from benchmarks.otlp_load import Prose, agent_trace, send
from spanjury_collector.gc_tuning import collect_rarely
from spanjury_collector.sql import COOKBOOK
from spanjury_collector.store import Store, open_store
from spanjury_collector.store.migrations import tables
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.index.rows import RowMaker


@dataclass(frozen=True)
class Cost:
    """Of one `spanjury index`, from its start to its end."""

    seconds: float
    cpu_seconds: float  # of the indexer and the store's process together
    megabytes: float  # the peak of the indexer's largest process


def measure(quick: bool) -> Iterator[Row]:
    for name in ("SPANJURY_SETTINGS", "SPANJURY_CLICKHOUSE_URL", "SPANJURY_INDEX_SHARD"):
        os.environ.pop(name, None)
    spans = int(os.environ.get("SPANJURY_BENCH_SPANS", 5e4 if quick else 5e6))
    yield from _rates(max(spans // 5, min(spans, 50_000)))
    yield from _large_sessions(20 if quick else 200)
    yield from _queries(spans)
    seconds = float(os.environ.get("SPANJURY_BENCH_SECONDS", 2 if quick else 60))
    alone, beside = (_stored_a_second(seconds, indexing) for indexing in (False, True))
    yield Row("Store spans beside the indexer", "spans/s", beside, "Indexer stopped", alone)


def _rates(spans: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), url="") as store:
        fill(Path(folder), spans)
        spans = store.table("SELECT count() FROM otel_traces")[1][0][0]
        one = _index(store, folder)
        yield Row(
            f"Index {spans:,} spans, store's work included", "spans/CPU s", spans / one.cpu_seconds
        )
        yield Row("Peak memory of the indexer", "MB", one.megabytes)
        _empty_index(store)
        two = _index(store, folder, "--workers", "2")
        rates = spans / two.seconds, "One process", spans / one.seconds
        yield Row("Index with two processes", "spans/s", *rates)
        _empty_index(store)
        yield from _parts(store, spans)


def _parts(store: Store, spans: int) -> Iterator[Row]:
    """All but the first part would remain however quick the reader and the rules were."""
    make_rows, interpreting = RowMaker.of, 0.0

    def timed(*arguments: Any) -> dict[str, list[bytes]]:
        nonlocal interpreting
        began = time.process_time()
        rows = make_rows(*arguments)
        interpreting += time.process_time() - began
        return rows

    collect_rarely()
    own_before, store_before = time.process_time(), _store_seconds()
    with mock.patch.object(RowMaker, "of", timed):
        Index(store, Settings()).catch_up()
    parts = {
        "Interpret, check and make rows": interpreting,
        "Fetch, decode and send": time.process_time() - own_before - interpreting,
        "The store's own work": _store_seconds() - store_before,
    }
    for part, seconds in parts.items():
        yield Row(part, "CPU µs a span", seconds / spans * 1e6)


def _empty_index(store: Store) -> None:
    for table in tables(store, index=True):
        store.command(f"TRUNCATE TABLE {table}")


def _large_sessions(sessions: int) -> Iterator[Row]:
    rng = random.Random(1)
    say, start = Prose(rng, chinese=False), time.time_ns() - 3600 * 10**9
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), url="") as store:
        for number in range(sessions):
            block = ScopeSpans()
            while block.ByteSize() < 1_000_000:
                began = start + len(block.spans) * 10**9
                block.spans.extend(agent_trace(rng, say, f"s{number}", began))
            request = TracesData(resource_spans=[ResourceSpans(scope_spans=[block])])
            store.ingest("traces", request.SerializeToString())
        yield Row(
            f"Peak memory, {sessions} sessions of 1 MB", "MB", _index(store, folder).megabytes
        )


def _queries(spans: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), url="") as store:
        sessions = fill(Path(folder), spans)
        _index(store, folder, "--workers", "2")
        index = Index(store, Settings())

        def ms(sql: str) -> float:
            """As `spanjury sql` runs it: with the guard, and the look for newer spans."""
            began = time.perf_counter()
            assert index.run_sql(sql).rows
            return (time.perf_counter() - began) * 1000

        (recipe,) = (each.sql for each in COOKBOOK if each.name == "latency-by-module")
        recipe = recipe.replace("= today()", ">= yesterday()")  # the load may cross midnight
        picked = random.Random(1).sample(sessions, 9)
        jobs = {
            "A day's latency by module": [recipe] * 9,
            "One session's row": [
                f"SELECT * FROM sessions WHERE SessionId = '{s}'" for s in picked
            ],
        }
        for job, queries in jobs.items():
            yield Row(f"{job}, among {spans:,} spans", "ms", median(map(ms, queries)))


def _store_seconds() -> float:
    """The CPU time of the embedded store's process so far."""
    (engine,) = (
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE and "engine.py" in " ".join(child.cmdline())
    )
    return float(sum(engine.cpu_times()[:2]))


def _index(store: Store, home: str, *options: str) -> Cost:
    def cpu_seconds() -> float:
        return _store_seconds() + sum(os.times()[2:4])

    command = [sys.executable, "-m", "spanjury_cli", "index", *options]
    began, cpu_before, peak = time.perf_counter(), cpu_seconds(), 0
    environment = os.environ | {"SPANJURY_HOME": home}
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, *(p.memory_info().rss for p in (process, *process.children())))
            time.sleep(0.05)
        log.seek(0)
        assert process.returncode == 0, log.read().decode()
    cost = Cost(time.perf_counter() - began, cpu_seconds() - cpu_before, peak / 1e6)
    assert Index(store, Settings()).status()["waiting"] == 0
    return cost


def _stored_a_second(seconds: float, indexing: bool) -> float:
    with servers.spanjury() as server:
        while not (found := [c for c in server.process.children() if _is_indexer(c)]):
            time.sleep(0.05)
        time.sleep(2)  # for it to start
        if not indexing:
            found[0].suspend()
        batches = protobuf_batches()  # which takes seconds
        began = time.perf_counter()
        send(server.http, batches, senders=SENDERS, max_seconds=seconds)
        elapsed = time.perf_counter() - began
        return server.stored() / elapsed


def _is_indexer(process: psutil.Process) -> bool:
    return "spanjury_evaluator.services.index.service" in process.cmdline()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--spans", type=int)
    own, sys.argv[1:] = parser.parse_known_args()
    if own.spans:
        os.environ["SPANJURY_BENCH_SPANS"] = str(own.spans)
    main(measure)
