"""Every timing, as one table. The gate's simulation is no timing: `python -m benchmarks.gate`."""

import subprocess
import sys

NAMES = (
    "ingest",
    "tracing",
    "rebuild",
    "indexer",
    "replay",
    "model_proxy",
    "scoring",
    "diagnosis.speed",
    "sampling",
    "issues",
    "compare",
    "commands",
    "dashboard",
)

failed = False
for number, name in enumerate(NAMES):
    # A process each, so that none inherits another's memory, home or tracer provider.
    command = [sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as benchmark:
        for position, line in enumerate(benchmark.stdout or ()):
            if number == 0 or position > 1:  # the table's head stands once
                print(line, end="", flush=True)
    failed |= benchmark.returncode != 0
sys.exit(failed)
