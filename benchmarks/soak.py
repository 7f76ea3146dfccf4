"""Ingest, a replay, sampling and the dashboard on one home, while each is killed in turn.

    python -m benchmarks.soak [--minutes 10]

It exits 1 if anything acknowledged or finished was lost or done twice, or if memory grew.
"""

import argparse
import itertools
import os
import random
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from statistics import median

import psutil
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, TracesData
from playwright.sync_api import Error as BrowserError

from benchmarks.browser import chromium
from benchmarks.otlp_load import Prose, agent_trace
from benchmarks.servers import free_port
from spanjury_cli.demo import example_settings
from spanjury_collector.store import Store, open_store
from spanjury_evaluator.services.production.choosing import draw
from spanjury_evaluator.storage.archive import Archive

VICTIMS = ("serve", "store", "replay", "sampler", "dashboard") * 2
SESSIONS_A_SECOND = 10  # of ten spans each
RATE = 0.2
ALLOWED_GROWTH = 0.1, 20  # a share, plus MB

# The results table keeps only the newest version of a row. This keeps every write.
_EVERY_WRITE = """CREATE MATERIALIZED VIEW writes ENGINE = MergeTree ORDER BY RunId AS
    SELECT RunId, Position, Version FROM eval_results WHERE Status != 'pending'"""
_FINISHED = """SELECT RunId, Position, Version FROM eval_results FINAL
    WHERE Status != 'pending' AND RunId NOT LIKE 'sample:%'"""


class Soak:
    def __init__(self, folder: Path, store: Store) -> None:
        self.folder, self.store, self.archive = folder, store, Archive(store)
        self.http, self.page = free_port(), free_port()
        self.processes: dict[str, psutil.Popen] = {}
        self.over = threading.Event()
        self.acknowledged: dict[str, int] = {}  # spans, by session
        self.finished: set[tuple[object, ...]] = set()  # the cases seen to be so before a kill
        self.memory: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.counts = Counter[str]()

    def command(self, role: str) -> str:
        if role == "replay":
            if unfinished := [run for run in self.archive.runs().items if run.status != "done"]:
                self.counts["resumed runs"] += 1
                return f"runs resume {unfinished[0].id}"
            return "run --repeats 20 --concurrency 1"
        return {
            "serve": f"serve --no-dashboard --grpc-port 0 --http-port {self.http}",
            "sampler": f"sample --rate {RATE} --quiet-seconds 5",
            "dashboard": f"dashboard --port {self.page}",
        }[role]

    def start(self, role: str) -> None:
        command = [sys.executable, "-P", "-m", "spanjury_cli", *self.command(role).split()]
        with (self.folder / f"{role}.log").open("a") as log:
            self.processes[role] = psutil.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        if role == "replay":
            self.processes[role].nice(10)  # it alone works as fast as it can

    def find(self, role: str) -> psutil.Process | None:
        if role != "store":
            return self.processes[role]
        # Whichever command first missed it has started it, in this home's folder.
        folder, everyone = str(self.folder / "home" / "store"), psutil.process_iter(["cwd"])
        return next((each for each in everyone if each.info["cwd"] == folder), None)

    def tend(self, seconds: float, until: Callable[[], bool] = lambda: True) -> None:
        """Restart what has ended, as a service manager would, and note everyone's memory."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or not until():
            if time.monotonic() > deadline + 300:
                raise TimeoutError("the replay makes no progress")
            for role, process in self.processes.items():
                if (status := process.poll()) is not None:
                    if status != -9 and (status or role != "replay"):
                        self.counts["processes that ended by themselves"] += 1
                        print((self.folder / f"{role}.log").read_text()[-2000:], file=sys.stderr)
                    self.start(role)
            for role in set(VICTIMS):
                with suppress(psutil.Error):
                    if found := self.find(role):
                        self.memory[role][found.pid].append(found.memory_info().rss / 1e6)
            time.sleep(1)

    def is_mid_run(self) -> bool:
        return any(0 < run.finished < run.planned for run in self.archive.runs(limit=1).items)

    def kill(self, role: str) -> None:
        self.finished.update(map(tuple, self.store.table(_FINISHED)[1]))
        victim = self.find(role)
        assert victim
        victim.kill()
        print(f"{time.strftime('%X')} killed {role}", file=sys.stderr)

    def send(self) -> None:
        """One request a second, sent again until it is acknowledged, as an exporter does."""
        rng, began = random.Random(1), time.monotonic()
        say = Prose(rng, chinese=False)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://127.0.0.1:{self.http}/v1/traces"
        for second in itertools.count():
            names = [f"soak-{second}-{number}" for number in range(SESSIONS_A_SECOND)]
            traces = {id: agent_trace(rng, say, id, time.time_ns() - 10**10) for id in names}
            block = ResourceSpans(scope_spans=[ScopeSpans(spans=itertools.chain(*traces.values()))])
            body = TracesData(resource_spans=[block]).SerializeToString()
            request = urllib.request.Request(url, body, {"Content-Type": "application/x-protobuf"})
            pause = began + second - time.monotonic()
            while names[0] not in self.acknowledged:
                if self.over.wait(pause):
                    return
                pause = 0.5
                with suppress(OSError, HTTPException), direct.open(request, timeout=60):
                    self.acknowledged |= {id: len(spans) for id, spans in traces.items()}

    def browse(self) -> None:
        with chromium() as browser:
            page = browser.new_page()
            for path in itertools.cycle(("", "production")):
                if self.over.wait(10):
                    return
                with suppress(BrowserError):  # the dashboard is away just now
                    page.goto(f"http://127.0.0.1:{self.page}/{path}")
                    page.wait_for_selector("h1")
                    page.wait_for_selector('[data-test-script-state="notRunning"]')
                    self.counts["pages shown"] += 1
                    errors = page.get_by_test_id("stException").count()
                    self.counts["pages with an exception"] += errors

    def run(self, seconds: float) -> None:
        self.store.command(_EVERY_WRITE)
        try:
            with ThreadPoolExecutor() as threads:
                try:
                    for role in ("serve", "sampler", "dashboard", "replay"):
                        self.start(role)
                    jobs = [threads.submit(self.send), threads.submit(self.browse)]
                    pause = seconds / (len(VICTIMS) + 1)
                    for role in VICTIMS:
                        self.tend(pause, self.is_mid_run if role == "replay" else lambda: True)
                        self.kill(role)
                    self.tend(pause)
                finally:
                    self.over.set()
            for job in jobs:
                job.result()
            self.processes["replay"].wait(600)
            deadline = time.monotonic() + 90
            while self.unsampled() and time.monotonic() < deadline:
                time.sleep(1)
        finally:
            for process in self.processes.values():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
                process.wait()

    def sampled(self) -> set[str]:
        sql = "SELECT SessionId FROM eval_results WHERE RunId LIKE 'sample:%'"
        return {id for (id,) in self.store.table(sql)[1]}

    def unsampled(self) -> set[str]:
        return {id for id in self.acknowledged if draw(id) < RATE} - self.sampled()

    def findings(self) -> Iterator[tuple[str, int, bool]]:
        """What was counted, its count, and whether that must be zero."""
        sql = "SELECT SessionId, count() FROM spans WHERE SessionId LIKE 'soak-%' GROUP BY 1"
        stored = Counter({row[0]: row[1] for row in self.store.table(sql)[1]})
        sent = Counter(self.acknowledged)
        finished = set(map(tuple, self.store.table(_FINISHED)[1]))
        runs = self.archive.runs(limit=10_000).items
        sql = "SELECT RunId FROM writes GROUP BY RunId, Position HAVING uniqExact(Version) > 1"
        twice = Counter(id.startswith("sample:") for (id,) in self.store.table(sql)[1])
        yield "spans acknowledged", sent.total(), False
        yield "  lost", (sent - stored).total(), True
        yield "  doubled", sum(count for id, count in (stored - sent).items() if id in sent), True
        yield f"cases finished, in {len(runs)} runs", len(finished), False
        yield "  lost or replaced after a kill", len(self.finished - finished), True
        yield "  finished twice", twice[False], True
        yield "  never finished", sum(run.planned for run in runs) - len(finished), True
        yield "sessions scored", len(self.sampled()), False
        yield "  twice", twice[True], True
        yield "  drawn but not scored", len(self.unsampled()), True
        yield "  that were replays", sum(not id.startswith("soak-") for id in self.sampled()), True
        for name in ("resumed runs", "pages shown"):
            yield name, self.counts[name], False
        for name in ("pages with an exception", "processes that ended by themselves"):
            yield name, self.counts[name], True

    def report(self) -> bool:
        """Print what was found, and return whether all is well."""
        is_well = self.counts["pages shown"] > 0
        for name, count, must_be_zero in self.findings():
            print(f"{name:<40}{count:>9,}")
            is_well &= not (must_be_zero and count)
        print("\nMB in each quarter: the median in the longest life, or the replays' peak")
        for role, lives in sorted(self.memory.items()):
            sizes = _quarters(max(lives.values(), key=len), median)
            if role == "replay":  # a run holds its own results, so runs are compared
                sizes = _quarters(list(itertools.chain(*lives.values())), max)
            share, slack = ALLOWED_GROWTH
            is_flat = sizes[3] <= sizes[1] * (1 + share) + slack  # the first warms up
            figures = "".join(f"{size:>7.0f}" for size in sizes)
            print(f"{role:<10}{figures}  {'flat' if is_flat else 'GROWS'}")
            is_well &= is_flat
        return is_well


def _quarters(sizes: list[float], summary: Callable[[list[float]], float]) -> list[float]:
    cuts = [len(sizes) * quarter // 4 for quarter in range(5)]
    return [summary(sizes[start:end] or sizes) for start, end in itertools.pairwise(cuts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    for name in [name for name in os.environ if name.startswith(("SPANJURY_", "SUPPORT_AGENT_"))]:
        if "_TEST_" not in name:
            del os.environ[name]  # no judge, model or server of the developer's
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        os.environ["SPANJURY_HOME"] = str(folder / "home")
        os.environ["SPANJURY_SETTINGS"] = str(example_settings())
        with open_store() as store:
            soak = Soak(folder, store)
            soak.run(minutes * 60)
            sys.exit(0 if soak.report() else 1)


if __name__ == "__main__":
    main()
