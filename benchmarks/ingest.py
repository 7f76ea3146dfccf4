"""Storing and reading spans, beside MLflow and Phoenix.

SPANJURY_BENCH_SECONDS (120) is how long each protobuf load lasts, and SPANJURY_BENCH_SPANS
(5,000,000) how many spans are stored for the reads. A full run needs about 5 GB of disk.
"""

import os
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks import servers
from benchmarks.endless_load import fill, json_batches, protobuf_batches
from benchmarks.harness import Row, main
from benchmarks.otlp_load import Batch, HttpTransport, build_batches, loopback_url, send
from benchmarks.servers import Running
from spanjury_collector.store import open_store
from spanjury_evaluator.traces.rebuild import read_traces

SENDERS = 16
PEER_SECONDS = 30  # a peer only slows as its database grows, so the shorter load favours it


@dataclass(frozen=True)
class Figures:
    spans_per_second: float
    peak_megabytes: float
    bytes_per_span: float


def measure(quick: bool) -> Iterator[Row]:
    seconds = float(os.environ.get("SPANJURY_BENCH_SECONDS", 2 if quick else 120))
    brief, lone = min(seconds, PEER_SECONDS), 5 if quick else 50
    peers = {}
    # Phoenix acknowledges first and writes later. An endless load would starve its writer.
    loads = (("MLflow", servers.mlflow, None), ("Phoenix", servers.phoenix, 1 if quick else 8))
    for name, start, requests in loads:
        with start() as server:
            readable = _lone_request_ms(server, lone)
            load = _load(server, server.http, islice(protobuf_batches(), requests), brief)
            peers[name] = load, readable, server.ready_seconds
    with servers.spanjury() as server:
        ready, readable = server.ready_seconds, _lone_request_ms(server, lone)
    with servers.spanjury() as server:
        grpc = _load(server, server.grpc, protobuf_batches(), seconds)
    with servers.spanjury() as server:
        http = _load(server, server.http, protobuf_batches(), seconds)
    with servers.spanjury() as server:
        server.headers["Content-Type"] = "application/json"
        json = _load(server, server.http, json_batches(), brief)

    peak = max(each.peak_megabytes for each in (grpc, http, json))
    for name, (peer, peer_readable, peer_ready) in peers.items():
        for protocol, ours in (("gRPC", grpc), ("HTTP protobuf", http), ("HTTP JSON", json)):
            rates = ours.spans_per_second, f"{name} (HTTP protobuf)", peer.spans_per_second
            yield Row(f"Store spans, {protocol}", "spans/s", *rates)
        yield Row("Peak memory under load", "MB", peak, name, peer.peak_megabytes)
        yield Row("Disk", "bytes/span", http.bytes_per_span, name, peer.bytes_per_span)
        yield Row("Lone request until readable", "ms", readable, name, peer_readable)
        yield Row("Start on an empty store", "s", ready, name, peer_ready)
    yield from _reads(int(os.environ.get("SPANJURY_BENCH_SPANS", 50_000 if quick else 5_000_000)))


def _load(server: Running, endpoint: str, batches: Iterable[Batch], seconds: float) -> Figures:
    """Only spans that a query finds count, not those that were merely acknowledged."""
    spans, disk, peak, done = server.stored(), server.disk(), 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.25):
            peak = max(peak, server.memory())

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    sent = send(
        endpoint, batches, senders=SENDERS, max_seconds=seconds, timeout=120, headers=server.headers
    )
    elapsed = time.perf_counter() - began
    done.set()
    while (stored := server.stored() - spans) < sent.acked_spans and elapsed < seconds + 60:
        time.sleep(0.2)
        elapsed = time.perf_counter() - began
    time.sleep(3)  # for the files that merges replaced to go
    return Figures(stored / elapsed, peak / 1e6, (server.disk() - disk) / max(stored, 1))


def _lone_request_ms(server: Running, repeats: int) -> float:
    """From sending one turn's ten spans until a query has returned them."""
    transport, size = HttpTransport(loopback_url(server.http), server.headers, False), 10

    def store(batch: Batch, total: int) -> None:
        transport.export(batch.payload, 60)
        deadline = time.monotonic() + 60
        while server.stored() < total:
            if time.monotonic() > deadline:
                raise TimeoutError("an acknowledged request was not stored")
            time.sleep(0.002)

    batches = enumerate(build_batches(repeats, size=size), 1)
    return _median_ms(partial(store, batch, number * size) for number, batch in batches)


def _reads(spans: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), url="") as store:
        sessions, pick = fill(Path(folder), spans), random.Random(1).sample

        def read(ids: list[str]) -> None:
            assert len(read_traces(store, ids)) == len(ids)

        among = f"among {spans:,} spans"
        for job, size, repeats in (("One EvalTrace", 1, 50), ("300 EvalTraces", 300, 3)):
            median = _median_ms(partial(read, pick(sessions, size)) for _ in range(repeats))
            yield Row(f"{job}, {among}", "ms", median)


def _median_ms(actions: Iterable[Callable[[], object]]) -> float:
    def timed(action: Callable[[], object]) -> float:
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return statistics.median(map(timed, actions)) * 1000


if __name__ == "__main__":
    main(measure)
