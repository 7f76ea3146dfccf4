"""The OTLP protocol and its guards, over real sockets."""

import base64
import gzip
import json
import logging
import shutil
import ssl
import subprocess
import time
import urllib.request
import zlib
from concurrent.futures import Future, ThreadPoolExecutor

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc_metrics
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import metric_exporter as http_metrics
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from spanjury_collector.otlp.requests import MAX_REQUEST_BYTES
from spanjury_collector.records import Receipt
from spanjury_collector.server import Config, intake, receiving
from tests.collector.helpers import (
    JSON,
    PROTOBUF,
    as_json,
    get,
    log,
    logs,
    post,
    span,
    spans_of,
    traces,
)

EXTRA = [Route("/api/extra", lambda _: PlainTextResponse("extra"), methods=["GET", "POST"])]


def config(tls=None, **more):
    listener = {"endpoint": "127.0.0.1:0", **({"tls": tls} if tls else {})}
    protocols = {"grpc": listener, "http": listener}
    return Config.model_validate({"receivers": {"otlp": {"protocols": protocols}}, **more})


@pytest.fixture(scope="module")
def at(db):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spanjury_collector.server.receivers.home_token", lambda: "the-homes-own")
        with receiving(db, config(), EXTRA) as listening:
            patch.undo()
            yield listening


def call(url, request, service="trace.v1.TraceService", trust=None, **options):
    target, direct = url.partition("//")[2], [("grpc.enable_http_proxy", 0)]
    with (
        grpc.secure_channel(target, grpc.ssl_channel_credentials(trust), direct)
        if trust
        else grpc.insecure_channel(target, direct)
    ) as channel:
        export = channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")
        return export(request, timeout=60, **options)


def refusal(*args, **options):
    with pytest.raises(grpc.RpcError) as raised:
        call(*args, **options)
    return raised.value


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_stock_sdk_exports_without_complaint(db, at, session, protocol, caplog):
    if protocol == "grpc":
        spans = grpc_traces.OTLPSpanExporter(at.grpc, compression=grpc.Compression.Gzip)
        metrics = grpc_metrics.OTLPMetricExporter(at.grpc)
    else:
        spans = http_traces.OTLPSpanExporter(f"{at.http}/v1/traces")
        metrics = http_metrics.OTLPMetricExporter(f"{at.http}/v1/metrics")
    tracers, meters = TracerProvider(), MeterProvider([PeriodicExportingMetricReader(metrics)])
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    tracers.get_tracer("t").start_span("hi", attributes={"session.id": session, "l": ["a"]}).end()
    meters.get_meter("m").create_counter("calls").add(1)
    tracers.shutdown()
    meters.shutdown()
    assert [each.attributes["l"] for each in spans_of(db, session)] == ['["a"]']
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_every_way_to_send(db, at, session):
    def one():
        return traces(span(session))

    named = {"attributes": [{"key": "session.id", "value": {"stringValue": session}}]}
    document = json.dumps(as_json(named)).encode()
    replies = [
        post(at.http, gzip.compress(one()) + gzip.compress(one()), Content_Encoding="gzip"),
        post(at.http, zlib.compress(one()), Content_Encoding="deflate"),
        post(at.http, one(), "/api/public/otel/v1/traces", Authorization="Basic eDp5"),
        post(at.http, b""),
        post(at.http, logs(log("http", {"session.id": session})), "/v1/logs"),
        post(at.http, iter([document[:9], document[9:]]), kind=f"{JSON}; charset=utf-8"),
    ]
    seen = [(reply.status, reply.headers["Content-Type"], reply.body) for reply in replies]
    assert seen == [(200, PROTOBUF, b"")] * 5 + [(200, JSON, b"{}")]
    assert call(at.grpc, logs(log("grpc", {"session.id": session})), "logs.v1.LogsService") == b""
    assert call(at.grpc, b"") == b""
    found = db.sessions([session])[session]
    assert (len(found.spans), [record.body for record in found.logs]) == (5, ["http", "grpc"])


def test_partial_success(at):
    request = traces(span(), span(trace_id=b"short"))
    for reply in (post(at.http, request).body, call(at.grpc, request)):
        partial = ExportTraceServiceResponse.FromString(reply).partial_success
        assert partial.rejected_spans == 1
        assert "trace id" in partial.error_message
    reply = post(at.http, json.dumps(as_json({"spanId": "0" * 16})), kind=JSON)
    assert json.loads(reply.body)["partialSuccess"]["rejectedSpans"] == "1"


def test_status_codes(at):
    bomb = gzip.compress(bytes(MAX_REQUEST_BYTES + 1), 1)
    replies = [
        (400, post(at.http, b"\x0a\x7fshort")),
        (400, post(at.http, gzip.compress(traces(span()))[:-9], Content_Encoding="gzip")),
        (404, post(at.http, b"", "/")),
        (405, post(at.http, b"", method="PUT")),
        (413, post(at.http, bomb, Content_Encoding="gzip")),
        (413, post(at.http, bytes(MAX_REQUEST_BYTES + 1))),
        (413, post(at.http, (bytes(2**20) for _ in range(65)))),
        (415, post(at.http, b"x", Content_Encoding="br")),
    ]
    for status, reply in replies:
        assert reply.status == status
        assert Status.FromString(reply.body).message
    assert post(at.http, b"{}", kind="text/plain").status == 415
    broken = post(at.http, b"{", kind=JSON)
    assert (broken.status, json.loads(broken.body)["code"]) == (400, 3)
    assert refusal(at.grpc, b"\x0a\x7fshort").code() == grpc.StatusCode.INVALID_ARGUMENT
    over = refusal(at.grpc, bytes(MAX_REQUEST_BYTES + 1), compression=grpc.Compression.Gzip)
    assert over.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert json.loads(get(at.http, "/healthz").body)["queued_bytes"] == 0


def test_grpc_takes_more_than_its_default_four_megabytes(db, at, session):
    call(at.grpc, traces(span(session, {"result": "x" * (8 << 20)})))
    assert len(spans_of(db, session)[0].attributes["result"]) == 8 << 20


def test_overload_asks_for_a_retry_and_passes(db, at, monkeypatch):
    request, stalled = traces(span(attributes={"pad": "x" * 1000})), Future()
    monkeypatch.setattr(intake, "BUDGET_BYTES", 1500)
    monkeypatch.setattr(db, "submit", lambda *_: stalled)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(call, at.grpc, request)
        while not json.loads(get(at.http, "/healthz").body)["queued_bytes"]:
            time.sleep(0.01)
        reply, error = post(at.http, request), refusal(at.grpc, request)
        stalled.set_result(Receipt(1))
        assert first.result() == b""
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert error.code() == grpc.StatusCode.UNAVAILABLE
    status = Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    assert RetryInfo.FromString(status.details[0].value).retry_delay.seconds == 1
    assert call(at.grpc, request) == b""


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Host": "rebound.example:4318"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_a_web_page_can_neither_read_nor_write(db, at, session, headers):
    assert post(at.http, traces(span(session)), **headers).status == 403
    token = {"Authorization": "Bearer the-homes-own"}
    assert get(at.http, "/api/extra", **token, **headers).status == 403
    assert spans_of(db, session) == []
    assert get(at.http, "/api/extra", Host="localhost:1", **token).body == b"extra"


def test_a_token_guards_everything_but_health(db, session):
    guarded = config(extensions={"bearertokenauth": {"token": "s3cret"}})
    request = traces(span(session))
    with receiving(db, guarded, EXTRA) as at:
        for wrong in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic é"}):
            assert post(at.http, request, **wrong).status == 401
            assert {get(at.http, p, **wrong).status for p in ("/metrics", "/api/extra")} == {401}
        assert refusal(at.grpc, request).code() == grpc.StatusCode.UNAUTHENTICATED
        assert spans_of(db, session) == []
        assert json.loads(get(at.http, "/healthz").body) == {"status": "ok"}
        basic = "Basic " + base64.b64encode(b"public:s3cret").decode()
        assert post(at.http, request, Authorization=basic, Host="collector.example").status == 200
        call(
            at.grpc,
            traces(span(session), span(span_id=b"")),
            metadata=[("authorization", "Bearer s3cret")],
        )
        lines = get(at.http, "/metrics", Authorization="Bearer s3cret").body.decode().splitlines()
    assert {
        "spanjury_received_requests_total 2",
        "spanjury_stored_spans_total 2",
        "spanjury_rejected_spans_total 1",
        'spanjury_refused_requests_total{reason="unauthorized"} 10',
        "spanjury_queued_bytes 0",
    } <= set(lines)


def test_a_signal_without_a_pipeline_is_refused(db):
    with receiving(db, config(service={"pipelines": {"traces": None}})) as at:
        assert post(at.http, traces(span())).status == 200
        assert post(at.http, logs(log("x")), "/v1/logs").status == 404
        assert refusal(at.grpc, b"", "logs.v1.LogsService").code() == grpc.StatusCode.UNIMPLEMENTED


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls(db, session, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cert))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting)
    with receiving(db, config({"cert_file": cert, "key_file": key})) as at:
        call(at.grpc, traces(span(session)), trust=cert.read_bytes())
        url = f"{at.http}/v1/traces"
        opener.open(
            urllib.request.Request(url, traces(span(session)), {"Content-Type": PROTOBUF})
        ).close()
    assert url.startswith("https://")
    assert len(spans_of(db, session)) == 2
