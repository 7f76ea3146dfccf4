"""What `spanjury model-proxy` adds to a call, and to the wait for a stream's first event."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median, quantiles

from benchmarks.harness import Row, main

# A model takes far longer than this, so the proxy traces one call before the next comes.
MODEL_SECONDS = 0.01
CHOICE = {"message": {"role": "assistant", "content": "It has shipped."}, "finish_reason": "stop"}
REPLY = json.dumps({"choices": [CHOICE]}).encode()
EVENT = b"data: %s\n\n" % json.dumps({"choices": [CHOICE | {"delta": CHOICE["message"]}]}).encode()


class Model(BaseHTTPRequestHandler):
    """It pauses in a stream, so a proxy that held the stream back would add that pause."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        is_stream = b'"stream": true' in self.rfile.read(int(self.headers["content-length"]))
        kind = b"text/event-stream" if is_stream else b"application/json"
        first, rest = (EVENT, b"data: [DONE]\n\n") if is_stream else (REPLY, b"")
        head = b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ncontent-length: %d\r\n\r\n"
        self.wfile.write(head % (kind, len(first + rest)) + first)
        if rest:
            time.sleep(MODEL_SECONDS)
            self.wfile.write(rest)


@contextmanager
def _proxy(upstream: int) -> Iterator[int]:
    options = ["--upstream", f"http://127.0.0.1:{upstream}", "--port", "0"]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(
            [sys.executable, "-m", "spanjury_cli", "model-proxy", *options],
            env=os.environ | {"SPANJURY_HOME": home},
            stderr=subprocess.PIPE,
        ) as process,
    ):
        try:
            assert process.stderr
            yield int(process.stderr.readline().rpartition(b":")[2])
        finally:
            process.terminate()


def _milliseconds(port: int, body: bytes, calls: int) -> list[float]:
    """Until the first line of each reply, which is all of one that is not streamed."""
    times = []
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for _ in range(calls):
            started = time.perf_counter()
            connection.request("POST", "/v1/chat/completions", body)
            response = connection.getresponse()
            assert b"shipped" in response.readline()
            times.append((time.perf_counter() - started) * 1000)
            response.read()
            time.sleep(MODEL_SECONDS)
    return times


def measure(quick: bool) -> Iterator[Row]:
    calls = 30 if quick else 500
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model, _proxy(model.server_port) as port:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        for job, kilobytes, is_stream in (
            ("a call", 4, False),
            ("a call", 100, False),
            ("a stream's first event", 4, True),
        ):
            messages = [{"role": "user", "content": "Where is my order now?\n" * 42}] * kilobytes
            body = json.dumps({"model": "m", "stream": is_stream, "messages": messages}).encode()
            direct, proxied = (_milliseconds(to, body, calls) for to in (model.server_port, port))
            name = f"Model proxy, added to {job}, {kilobytes} kB prompt"
            yield Row(name, "ms, median", median(proxied) - median(direct))
            yield Row(name, "ms, p95", quantiles(proxied, n=20)[-1] - quantiles(direct, n=20)[-1])
        model.shutdown()


if __name__ == "__main__":
    main(measure)
