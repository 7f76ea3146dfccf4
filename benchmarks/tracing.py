"""What tracing one tool call costs, with its export over OTLP/HTTP to a local receiver."""

import gzip
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.harness import Row, main, peer_python

CONTESTANT = Path(__file__).with_name("tracing_contestant.py")
EXPORTER = ("opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http")
PEERS = {
    "OpenInference": ("openinference-instrumentation", *EXPORTER),
    "Langfuse": ("langfuse", *EXPORTER),
}
BARE = "Bare OpenTelemetry span"


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    bodies: list[bytes] = []

    def do_POST(self) -> None:
        self.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response_only(200)
        self.send_header("content-length", "0")
        self.end_headers()


def _spans_received() -> int:
    count = 0
    while Receiver.bodies:
        body = Receiver.bodies.pop()
        plain = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
        for resource in ExportTraceServiceRequest.FromString(plain).resource_spans:
            count += sum(len(scope.spans) for scope in resource.scope_spans)
    return count


def _run(python: Path, name: str, calls: int, url: str) -> float:
    """CPU microseconds a call, over all threads. A contestant that drops spans does not count."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
    env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_MAX_QUEUE_SIZE": str(2 * calls)}
    command = [str(python), "-P", str(CONTESTANT), name, str(calls)]
    microseconds = float(subprocess.check_output(command, env=env))
    if (received := _spans_received()) != calls + 1:
        raise RuntimeError(f"{name} delivered {received} of {calls + 1} spans")
    return microseconds


def _import_milliseconds() -> float:
    source = (
        "import time, opentelemetry.sdk.trace.export, opentelemetry.propagate\n"
        "import opentelemetry.exporter.otlp.proto.http.trace_exporter\n"
        "start = time.process_time()\n"
        "from spanjury import init, session, tool\n"
        "print((time.process_time() - start) * 1000)"
    )
    return float(subprocess.check_output([sys.executable, "-c", source]))


def measure(quick: bool) -> list[Row]:
    calls, rounds = (2_000, 1) if quick else (20_000, 5)
    pythons = dict.fromkeys(("Spanjury", BARE), Path(sys.executable))
    pythons |= {name: peer_python(name.lower(), *packages) for name, packages in PEERS.items()}
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        runs = [{n: _run(p, n, calls, url) for n, p in pythons.items()} for _ in range(rounds)]
        server.shutdown()
    best = {name: min(run[name] for run in runs) for name in pythons}
    ours = best.pop("Spanjury")
    job = "Trace one tool call, export included"
    imported = min(_import_milliseconds() for _ in range(rounds))
    return [
        *(Row(job, "CPU µs", ours, name, theirs) for name, theirs in best.items()),
        Row("Import the SDK, beyond OpenTelemetry", "CPU ms", imported),
    ]


if __name__ == "__main__":
    main(measure)
