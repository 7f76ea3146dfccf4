"""`spanjury compare` on two large runs, as a command: imports and loading are included."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.harness import Row, main
from spanjury_collector.store import open_store
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.domain.run import FullRun
from spanjury_evaluator.library import evaluate
from spanjury_evaluator.services.runs.exchange import import_runs
from spanjury_evaluator.storage.archive import Archive

ROOT = Path(__file__).parent.parent


def enlarged(run: FullRun, cases: int, name: str) -> FullRun:
    """Copies of the example's results, each made a case of its own. One in ten fails."""
    random, results = Random(name), []
    for number in range(cases):
        result = run.cases[number % len(run.cases)]
        asked = {"id": f"c{number}", "user_input": f"{result.case.user_input} ({number})"}
        changes = {
            "id": asked["id"],
            "position": number,
            "status": "fail" if random.random() < 0.1 else "pass",
            "case": result.case.model_copy(update=asked),
        }
        results.append(result.model_copy(update=changes))
    counts = {"planned": cases, "finished": cases, "summary": summarize(results)}
    return run.model_copy(update={"id": name, "cases": tuple(results), **counts})


def seconds(*references: str) -> float:
    """The best of three."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        command = [sys.executable, "-m", "spanjury_cli", "compare", *references]
        done = subprocess.run(command, capture_output=True, text=True)
        times.append(time.perf_counter() - started)
        if "cases paired" not in done.stdout:
            raise RuntimeError(done.stderr)
    return min(times)


def measure(quick: bool) -> Iterator[Row]:
    cases = 300 if quick else 10_000
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SPANJURY_HOME"] = folder
        example = evaluate(f"{ROOT}/examples/support_agent/agent.py:answer", ROOT / "datasets")
        runs = [enlarged(example, cases, name) for name in ("base", "new")]
        files = [Path(folder, f"{run.id}.json") for run in runs]
        with open_store() as store:
            for run, file in zip(runs, files, strict=True):
                import_runs(Archive(store), [run])
                file.write_text(run.model_dump_json(), "utf-8")
            yield Row(f"Compare two stored runs of {cases:,} cases", "s", seconds("base", "new"))
        job = f"Compare two exported runs of {cases:,} cases, traces included"
        yield Row(job, "s", seconds(*map(str, files)))


if __name__ == "__main__":
    main(measure)
