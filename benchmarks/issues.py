"""Listing the issues of a million sessions.

A thousand sessions are really indexed, and SQL copies their rows across a month of traffic, five
versions and 100,000 users. Each day is an insert of its own, and no merge is forced.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Status, TracesData

from benchmarks.harness import Row, main
from benchmarks.otlp_load import Prose, agent_trace
from spanjury_collector.store import Store, open_store
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.issues import list_issues

REAL, DAYS = 1000, 30
ERRORS = (
    "upstream timed out after {n} ms",
    "HTTP 503 from replica {n}",
    "database connection {n} was reset",
    "库存服务超时（{n}毫秒）",
)

_COPY = """
INSERT INTO {table} SELECT * EXCEPT (Copy, Shift) REPLACE (
    concat(SessionId, '-', Copy) AS SessionId, StartNs - Shift AS StartNs,
    Timestamp - toIntervalNanosecond(Shift) AS Timestamp, '1.{version}' AS ServiceVersion, {own})
FROM (SELECT * FROM {table} WHERE SessionId NOT LIKE '%-%') AS real CROSS JOIN (
    SELECT number AS Copy, toInt64(number * {step_ns}) AS Shift FROM numbers({first}, {count})
) AS copies"""
_OWN = {
    "index_sessions": "LastTurnNs - Shift AS LastTurnNs",
    "index_failures": "AtMs - intDiv(Shift, 1000000) AS AtMs, "
    "cityHash64(SessionId, Copy) % 100000 AS UserHash",
}


class _Words(Prose):
    """With no numbers, which in an answer would be identifiers that the agent made up."""

    def __call__(self, mean_bytes: int) -> str:
        return re.sub(r"\d+", "some", super().__call__(mean_bytes))


def measure(quick: bool) -> Iterator[Row]:
    for name in ("SPANJURY_SETTINGS", "SPANJURY_CLICKHOUSE_URL"):
        os.environ.pop(name, None)
    sessions = 31_000 if quick else 1_000_000
    for share in (0.1, 0.5):
        with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), url="") as store:
            fill(store, sessions, share)
            found = list_issues(Index(store))
            about = f"{found.total} issues in {found.failed:,} of {sessions:,} sessions"
            yield Row(f"List {about}", "s", _median_seconds(partial(list_issues, Index(store))))
            command = [sys.executable, "-m", "spanjury_cli", "issues"]
            env = os.environ | {"SPANJURY_HOME": folder}
            run = partial(subprocess.run, command, env=env, check=True, capture_output=True)
            yield Row(f"`spanjury issues`, {about}", "s", _median_seconds(run))


def fill(store: Store, sessions: int, failing: float) -> None:
    rng, block = random.Random(1), ScopeSpans()
    say, start = _Words(rng, chinese=False), time.time_ns() - 3600 * 10**9
    for number in range(REAL):
        spans = agent_trace(rng, say, f"s{number}", start + number * 10**9)
        # The load's chunks reach no prompt and its arguments have no source, which would fail all.
        spans = [span for span in spans if not span.name.startswith("retrieval")]
        for attribute in (each for span in spans for each in span.attributes):
            if attribute.key == "gen_ai.tool.call.arguments":
                attribute.value.string_value = "{}"
        if number % round(1 / failing) == 0:
            error = rng.choice(ERRORS).format(n=rng.randrange(10**4))
            call = [span for span in spans if span.name.startswith("execute_tool")][-1]
            call.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message=error))
        block.spans.extend(spans)
    request = TracesData(resource_spans=[ResourceSpans(scope_spans=[block])])
    request.resource_spans[0].resource.attributes.add(
        key="service.version"
    ).value.string_value = "2"
    store.ingest("traces", request.SerializeToString())
    Index(store).catch_up()

    copies = sessions // REAL - 1
    for day in reversed(range(DAYS)):
        first, last = (1 + copies * each // DAYS for each in (day, day + 1))
        values = {"first": first, "count": last - first, "version": (DAYS - 1 - day) // 6}
        step_ns = DAYS * 86400 * 10**9 // copies
        for table, own in _OWN.items():
            store.command(_COPY.format(table=table, own=own, step_ns=step_ns, **values))


def _median_seconds(job: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    return median(once() for _ in range(5))


if __name__ == "__main__":
    main(measure)
