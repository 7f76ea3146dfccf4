"""A replay with an instant agent and one instant judge call a case, beside other runners.

Each is timed as a whole process. Ours also traces each case, stores it and reads it back.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

import psutil

from benchmarks.harness import Row, main, peer_python
from benchmarks.otlp_load import Prose
from benchmarks.replay_contestant import CONCURRENCY

CONTESTANT = Path(__file__).with_name("replay_contestant.py")


def cases(count: int) -> list[dict[str, str]]:
    random = Random(7)
    voices = Prose(random, chinese=False), Prose(random, chinese=True)
    return [
        {"id": f"c{n}", "userInput": voices[n % 2](120), "referenceOutput": voices[n % 2](200)}
        for n in range(count)
    ]


@contextmanager
def instant_judge() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "benchmarks.instant_judge", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.terminate()


def timed(command: Sequence[object], folder: str, env: Mapping[str, str]) -> tuple[float, int, str]:
    """Seconds, the peak resident bytes of the process with its children, and its output."""
    with tempfile.TemporaryFile("w+") as output:
        began, peak = time.perf_counter(), 0
        arguments, variables = list(map(str, command)), {**os.environ, **env}
        process = psutil.Popen(arguments, cwd=folder, env=variables, stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                process.wait(0.2)
        seconds = time.perf_counter() - began
        output.seek(0)
        return seconds, peak, output.read()


def ours(count: int, url: str) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases.json").write_text(json.dumps(cases(count)))
        Path(folder, "spanjury.yaml").write_text(f"judge: {{concurrency: {CONCURRENCY}}}")
        command = [sys.executable, "-m", "spanjury_cli", "run", "--agent", f"{CONTESTANT}:answer"]
        command += ["--dataset", "cases.json", "--metric", "task_completion"]
        env = {
            "SPANJURY_HOME": "home",
            "SPANJURY_JUDGE_MODEL": "instant",
            "SPANJURY_JUDGE_BASE_URL": f"{url}/spanjury",
            "SPANJURY_JUDGE_API_KEY": "none",
        }
        seconds, peak, output = timed([*command, "--concurrency", CONCURRENCY], folder, env)
    if f"{count} of {count} passed" not in output or f"({count:,} calls, 0 cached)" not in output:
        raise RuntimeError(output)
    return count / seconds, peak


def theirs(name: str, python: Path | str, count: int, url: str) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases.json").write_text(json.dumps(cases(count)))
        command = [python, "-P", CONTESTANT, name, "cases.json", f"{url}/{name}"]
        seconds, peak, output = timed(command, folder, {})
    if str(count) not in output.split()[-3:]:
        raise RuntimeError(output[-2000:])
    return count / seconds, peak


def measure(quick: bool) -> Iterator[Row]:
    peers = {
        "deepeval": peer_python("deepeval", "deepeval"),
        "pydantic-evals": peer_python(
            "pydantic-evals", "pydantic-evals", "pydantic-ai-slim[openai]"
        ),
        "openai": Path(sys.executable),
    }
    with instant_judge() as url:
        for count in [40] if quick else [40, 4000]:
            rate, peak = ours(count, url)
            for name, python in peers.items():
                their_rate, their_peak = theirs(name, python, count, url)
                yield Row(f"Replay {count:,} judged cases", "cases/s", rate, name, their_rate)
                if name == "deepeval" and count > 40:
                    yield Row("Its peak memory", "MB", peak / 1e6, name, their_peak / 1e6)
        if not quick:
            rate, peak = ours(40_000, url)
            yield Row("Replay 40,000 judged cases", "cases/s", rate)
            yield Row("Its peak memory", "MB", peak / 1e6)


if __name__ == "__main__":
    main(measure)
