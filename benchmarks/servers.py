"""Spanjury, MLflow and Phoenix as servers on loopback, each on an empty store."""

import os
import socket
import sqlite3
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.harness import NO_TELEMETRY, peer_python
from spanjury_collector.store import open_store

# Phoenix has no setting for its gRPC host, and would listen on every interface.
_PHOENIX = """
from grpc.aio._server import Server
bind = Server.add_insecure_port
Server.add_insecure_port = lambda self, at: bind(self, at.replace("[::]", "127.0.0.1"))
from phoenix.server.main import main
main()
"""


@dataclass
class Running:
    process: psutil.Process
    folder: Path
    ready_seconds: float
    http: str
    grpc: str
    stored: Callable[[], int]  # distinct spans that a query finds
    headers: dict[str, str] = field(default_factory=dict)

    def memory(self) -> int:
        """Resident bytes of the server and its children."""
        total = 0
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total

    def disk(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.folder):
            for name in names:
                with suppress(FileNotFoundError):  # a merge took it
                    total += Path(folder, name).lstat().st_size
        return total


@contextmanager
def spanjury() -> Iterator[Running]:
    http, grpc = free_port(), free_port()
    command = [sys.executable, "-m", "spanjury_cli", "serve", "--no-dashboard"]
    command += ["--http-port", str(http), "--grpc-port", str(grpc)]
    environment = {"SPANJURY_HOME": "home", "SPANJURY_CLICKHOUSE_URL": "", "SPANJURY_TOKEN": ""}
    with (
        _started(command, environment, http, "/healthz") as (process, folder, ready),
        open_store(folder / "home", url="") as store,
    ):

        def stored() -> int:
            return int(store.table("SELECT count() FROM spans")[1][0][0])

        yield Running(process, folder, ready, *_endpoints(http, grpc), stored)


@contextmanager
def mlflow() -> Iterator[Running]:
    port = free_port()
    command = [str(peer_python("mlflow", "mlflow")), "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    command += ["--backend-store-uri", "sqlite:///mlflow.db"]
    # No download of model prices, and no job runners to compete with its one worker.
    environment = {"MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with _started(command, environment, port, "/health") as (process, folder, ready):
        stored, headers = _counter(folder / "mlflow.db"), {"x-mlflow-experiment-id": "0"}
        yield Running(process, folder, ready, _endpoints(port, 0)[0], "", stored, headers)


@contextmanager
def phoenix() -> Iterator[Running]:
    http, grpc = free_port(), free_port()
    # Phoenix imports a class that later releases of the SDK have dropped.
    python = peer_python("phoenix", "arize-phoenix", "opentelemetry-sdk<1.45")
    command = [str(python), "-c", _PHOENIX, "serve"]
    environment = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(http),
        "PHOENIX_GRPC_PORT": str(grpc),
        "PHOENIX_WORKING_DIR": ".",
    }
    with _started(command, environment, http, "/healthz") as (process, folder, ready):
        stored = _counter(folder / "phoenix.db")
        yield Running(process, folder, ready, *_endpoints(http, grpc), stored)


@contextmanager
def _started(
    command: Sequence[str], environment: dict[str, str], port: int, health: str
) -> Iterator[tuple[psutil.Process, Path, float]]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        variables = {**os.environ, **NO_TELEMETRY, **environment}
        process = psutil.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        try:
            while True:
                with suppress(OSError), direct.open(f"http://127.0.0.1:{port}{health}", timeout=9):
                    break
                if process.poll() is not None or time.perf_counter() - began > 300:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read().decode()}")
                time.sleep(0.02)
            yield process, Path(folder), time.perf_counter() - began
        finally:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                psutil.wait_procs(family, timeout=5)


def _counter(database: Path) -> Callable[[], int]:
    def count() -> int:
        with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True, timeout=120)) as reader:
            return int(reader.execute("SELECT count(*) FROM spans").fetchone()[0])

    return count


def _endpoints(http: int, grpc: int) -> tuple[str, str]:
    return f"http://127.0.0.1:{http}/v1/traces", f"grpc://127.0.0.1:{grpc}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
