"""Each command as a whole process, and each API route, beside a running collector.

The usual input is 1,000 cases and 50,000 spans, and the large one ten times that.
"""

import itertools
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import httpx2

from benchmarks import servers
from benchmarks.compare import ROOT, enlarged
from benchmarks.endless_load import BATCH_SPANS, protobuf_batches, session_ids
from benchmarks.harness import Row, main
from benchmarks.replay import CONTESTANT, cases
from spanjury_collector.home import home_token
from spanjury_collector.store import open_store
from spanjury_evaluator import evaluate
from spanjury_evaluator.services.runs.exchange import import_runs
from spanjury_evaluator.storage.archive import Archive

SPANS_A_CASE = 50

# In an order in which each finds what it needs.
COMMANDS = (
    "import spans",
    "trace {session}",
    "doctor {session}",
    "sql 'SELECT count() FROM spans'",
    "sample --once --rate 0.1 --quiet-seconds 0",
    "alerts",
    "disagreements",
    "to-case {session}",
    "drafts list",
    "dataset check cases.json",
    "calibrate labels.jsonl",
    "run --name replay",
    "runs rescore replay",
    "run --recorded --dataset recorded.json",
    "runs list",
    "runs show new",
    "runs show new --case c7",
    "runs export new -o run.json",
    "runs import run.json",
    "baseline set main base",
    "compare base new",
    "gate new --baseline main",
    "trend",
    "report new",
    "backup backup.tar",
    "restore backup.tar",
    "delete --session {session}",
)
ROUTES = (
    "GET /api/runs",
    "GET /api/runs/new",
    "GET /api/runs/new/cases?status=fail",
    "POST /api/feedback",
    "POST /api/runs",
    "POST /api/runs/latest/cancel",
)


def measure(quick: bool) -> Iterator[Row]:
    with servers.spanjury() as server:
        spanjury = partial(_spanjury, server.folder)
        yield Row("`spanjury --help`", "ms", _median_ms(partial(spanjury, "--help")))
        cold = partial(spanjury, "sql 'SELECT 1'", home="cold")
        yield Row("`spanjury sql`, starting the store", "ms", _median_ms(cold))
        demo = partial(spanjury, "demo --no-dashboard", home="demo")
        yield Row("`spanjury demo --no-dashboard`", "ms", _median_ms(demo, 1))
    for size in [100] if quick else [1000, 10_000]:
        with servers.spanjury() as server:
            session = _prepare(server.folder, size)
            for command in COMMANDS:
                call = partial(_spanjury, server.folder, command.format(session=session))
                name = f"`{command.format(session='ID')}`, {size:,} cases"
                yield Row(name, "ms", _median_ms(call, 5 if command[:3] in ("tra", "sql") else 1))
            bodies = {
                "POST /api/feedback": {"session_id": session, "positive": True},
                "POST /api/runs": {"agent": "instant"},
            }
            base = server.http.removesuffix("/v1/traces")
            headers = {"Authorization": f"Bearer {home_token(server.folder / 'home')}"}
            with httpx2.Client(base_url=base, headers=headers) as client:
                for route in ROUTES:
                    ask = partial(_request, client, route, bodies.get(route))
                    times = 5 if route.startswith("GET") else 1
                    yield Row(f"`{route}`, {size:,} cases", "ms", _median_ms(ask, times))
            _spanjury(server.folder, "runs show --wait")


def _prepare(folder: Path, size: int) -> str:
    """Write the inputs and store two runs. Returns a session among the spans."""
    (folder / "spans").mkdir()
    batches = itertools.islice(protobuf_batches(), -(-size * SPANS_A_CASE // BATCH_SPANS))
    for number, batch in enumerate(batches):
        (folder / "spans" / f"{number}.pb").write_bytes(batch.payload)
    sessions = session_ids(size * SPANS_A_CASE)
    labelled = [{**case, "expectedContains": ["found"]} for case in cases(size)]
    recorded = [{**case, "sessionId": id} for case, id in zip(labelled, sessions, strict=True)]
    agent = {"target": f"{CONTESTANT}:answer", "datasets": ["cases.json"]}
    files = {"cases.json": labelled, "recorded.json": recorded}
    for name, content in {**files, "spanjury.yaml": {"agents": {"instant": agent}}}.items():
        (folder / name).write_text(json.dumps(content))
    labels = (
        {"question": "?", "context": text, "answer": text[n % 2 * 40 :], "faithful": n % 2 == 0}
        for n, text in enumerate(case["referenceOutput"] + " end" * 20 for case in cases(size))
    )
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    os.environ["SPANJURY_HOME"] = str(folder / "home")
    example = evaluate(f"{ROOT}/examples/support_agent/agent.py:answer", ROOT / "datasets")
    with open_store() as store:
        for name in ("base", "new"):
            import_runs(Archive(store), [enlarged(example, size, name)])
    return sessions[len(sessions) // 2]


def _spanjury(folder: Path, arguments: str, home: str = "home") -> None:
    command = [str(Path(sys.executable).with_name("spanjury")), *shlex.split(arguments)]
    env = {**os.environ, "SPANJURY_HOME": home}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode > 1 or "Traceback" in done.stderr:  # 1 is a gate's verdict
        raise RuntimeError(f"spanjury {arguments}: {done.stderr}")


def _request(client: httpx2.Client, route: str, body: object) -> None:
    method, path = route.split()
    client.request(method, path, json=body, timeout=120).raise_for_status()


def _median_ms(action: Callable[[], None], times: int = 5) -> float:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return median(seconds) * 1000


if __name__ == "__main__":
    main(measure)
