import os
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spanjury.testing import capture


@pytest.fixture
def traced(caplog):
    with capture() as captured:
        yield captured
    assert not caplog.get_records("call"), "tracing made noise in the application's log"


class Sink(ThreadingHTTPServer):
    """Keeps every OTLP request as sent, repeats included, which a store would hide."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []

    def _bodies(self, path, message):
        return [message.FromString(body) for at, _, body in self.requests if at == path]

    @property
    def spans(self):
        return [
            span
            for request in self._bodies("/v1/traces", ExportTraceServiceRequest)
            for resource in request.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]

    @property
    def logs(self):
        return str(self._bodies("/v1/logs", ExportLogsServiceRequest))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, self.headers, body))
        self.send_response_only(200)
        self.send_header("content-length", "0")
        self.end_headers()


@pytest.fixture
def sink():
    with Sink() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def program(tmp_path, sink):
    """Run source as its own process, which exports to the sink."""

    def run(source, *, under=(), **env):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            [*under, sys.executable, "program.py"],
            cwd=tmp_path,
            env={**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": sink.url, **env},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
