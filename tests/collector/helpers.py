"""Building OTLP requests, and running `spanjury serve`."""

import http.client
import os
import random
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import psutil
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_random = random.SystemRandom()


def new_id(size=16):
    return _random.randbytes(size)


def value(plain):
    if isinstance(plain, list):
        return AnyValue(array_value={"values": map(value, plain)})
    if isinstance(plain, dict):
        return AnyValue(kvlist_value={"values": pairs(plain)})
    kinds = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}
    return AnyValue() if plain is None else AnyValue(**{f"{kinds[type(plain)]}_value": plain})


def pairs(attributes):
    return [{"key": key, "value": value(plain)} for key, plain in (attributes or {}).items()]


def span(session=None, attributes=None, **fields):
    start = fields.get("start_time_unix_nano", time.time_ns())
    defaults = {"trace_id": new_id(), "span_id": new_id(8), "name": "step"}
    defaults |= {"start_time_unix_nano": start, "end_time_unix_nano": min(start + 1000, 2**64 - 1)}
    attributes = ({"session.id": session} if session else {}) | (attributes or {})
    return Span(**defaults | fields, attributes=pairs(attributes))


def log(body, attributes=None, **fields):
    fields = {"observed_time_unix_nano": time.time_ns()} | fields
    return LogRecord(body=value(body), attributes=pairs(attributes), **fields)


def traces(*spans, resource=None):
    block = {"resource": {"attributes": pairs(resource)}, "scope_spans": [{"spans": spans}]}
    return TracesData(resource_spans=[block]).SerializeToString()


def logs(*records):
    return LogsData(resource_logs=[{"scope_logs": [{"log_records": records}]}]).SerializeToString()


def as_json(*spans):
    """An OTLP/JSON document, from the fields that differ from a plain valid span's."""
    plain = {"name": "step", "startTimeUnixNano": str(time.time_ns())}
    spans = [{"traceId": new_id().hex(), "spanId": new_id(8).hex()} | plain | s for s in spans]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def spans_of(store, session):
    found = store.sessions([session])
    return found[session].spans if found else []


def count(store, source="spans"):
    return store.table(f"SELECT count() FROM {source}")[1][0][0]


def post(url, body, path="/v1/traces", kind=PROTOBUF, method="POST", **headers):
    headers = {name.replace("_", "-"): text for name, text in headers.items()}
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as link:
        link.request(method, path, body, {"Content-Type": kind, **headers})
        reply = link.getresponse()
        reply.body = reply.read()
        return reply


def get(url, path, **headers):
    return post(url, None, path, JSON, "GET", **headers)


def store_process(parent=None):
    """The store process that this test, or a `serve` of its own, started last.

    An indexer that is still starting may be the one to start it.
    """
    children = psutil.Process(parent).children(recursive=parent is not None)
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return max(
        (c for c in alive if "engine.py" in " ".join(c.cmdline())), key=lambda c: c.create_time()
    )


@dataclass
class Serve:
    process: subprocess.Popen
    banner: str

    def url(self, name):
        return re.search(rf"{name} +(\S+)", self.banner)[1]

    @property
    def http(self):
        return self.url("OTLP/HTTP")


@contextmanager
def serve(*options, env=None, prefix=(), dashboard=False):
    command = [*prefix, sys.executable, "-P", "-m", "spanjury_cli", "serve", *options]
    command += ["--grpc-port=0", "--http-port=0"]
    command.append("--dashboard-port=0" if dashboard else "--no-dashboard")
    environment = os.environ | (env or {})
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            banner = ""
            while "Ready" not in banner:
                line = process.stderr.readline()
                assert line, banner
                banner += line
            yield Serve(process, banner)
        finally:
            process.terminate()
