"""What the benchmarks share: a row of results, peers' environments and the table."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(os.environ.get("SPANJURY_BENCH_PEERS", Path(__file__).parent.parent / ".peers"))

NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
}


@dataclass(frozen=True)
class Row:
    """One figure, beside a peer's from the same run where a peer does the same job."""

    job: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None

    def __str__(self) -> str:
        versus = (
            f"{self.peer} | {_figure(self.theirs)} | {_figure(self.ours / self.theirs)}"
            if self.theirs
            else " | | "
        )
        return f"| {self.job} | {self.unit} | {_figure(self.ours)} | {versus} |"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def peer_python(name: str, *packages: str) -> Path:
    """The interpreter of a peer's own environment, which is installed on first use."""
    folder = PEERS / name
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", str(python)]
        subprocess.run([*uv, *install, *packages], check=True)
        (folder / "installed").touch()
    return python


def main(measure: Callable[[bool], Iterable[Row]]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true", help="small inputs, to check the set-up")
    quick = parser.parse_args().quick
    os.environ.update(NO_TELEMETRY)
    print("| Job | Unit | Spanjury | Peer | Peer's | Ours / peer's |\n|---|---|--:|---|--:|--:|")
    for row in measure(quick):
        print(row, flush=True)
