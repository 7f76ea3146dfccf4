"""Where telemetry goes. Each method returns how many of its items did not get there."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, Protocol
from urllib.parse import urlsplit

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from spanjury._export.logs import sdk

Signal = Literal["traces", "logs"]
# Takes one OTLP protobuf request, and raises if it cannot.
Receiver = Callable[[Signal, bytes], object]


class Destination(Protocol):
    def send_spans(self, spans: Sequence[ReadableSpan]) -> int: ...
    def send_logs(self, logs: Sequence[sdk.ReadableLogRecord]) -> int: ...


@dataclass
class ToExporter:
    exporter: SpanExporter

    def send_spans(self, spans: Sequence[ReadableSpan]) -> int:
        return len(spans) if self.exporter.export(spans) is SpanExportResult.FAILURE else 0

    def send_logs(self, logs: Sequence[sdk.ReadableLogRecord]) -> int:
        return 0


@dataclass
class ToReceiver:
    receive: Receiver

    def send_spans(self, spans: Sequence[ReadableSpan]) -> int:
        from spanjury._export.encode import requests

        for _, request in requests(spans):
            self.receive("traces", request)
        return 0

    def send_logs(self, logs: Sequence[sdk.ReadableLogRecord]) -> int:
        from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs

        self.receive("logs", encode_logs(logs).SerializeToString())
        return 0


def _bypassing_proxies(endpoint: str | None, signal: Signal) -> dict[str, Any]:
    """`http_proxy` would get the spans that are meant for a collector on this machine."""
    from urllib.request import getproxies

    url = urlsplit(
        endpoint
        or os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
        or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
        or "http://localhost"
    )
    is_local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
    if not (is_local and getproxies()):
        return {}
    session = import_module("requests").Session()
    session.trust_env = False
    return {"session": session}


class ToCollector:
    """OpenTelemetry's own exporters, which bring the OTEL_* settings, TLS and retries."""

    def __init__(self, endpoint: str | None) -> None:
        # Imported now: neither an exiting interpreter nor a forking one can import safely.
        from spanjury._export.encode import requests

        self._requests = requests
        self._endpoint = endpoint
        self._spans = self._exporter("traces", "trace_exporter", "OTLPSpanExporter")

    @cached_property
    def _logs(self) -> Any:
        return self._exporter("logs", "_log_exporter", "OTLPLogExporter")

    def _exporter(self, signal: Signal, module: str, name: str) -> Any:
        if os.environ.get(f"OTEL_{signal.upper()}_EXPORTER", "").strip() == "none":
            return None
        protocol = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_PROTOCOL")
        grpc = (protocol or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "")).strip() == "grpc"
        endpoint = self._endpoint
        if endpoint and not grpc:
            endpoint = f"{endpoint.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}"
        package = f"opentelemetry.exporter.otlp.proto.{'grpc' if grpc else 'http'}"
        options = {} if grpc else _bypassing_proxies(endpoint, signal)
        return getattr(import_module(f"{package}.{module}"), name)(endpoint=endpoint, **options)

    def send_spans(self, spans: Sequence[ReadableSpan]) -> int:
        if self._spans is None:
            return 0
        # Where the exporter's HTTP client takes bytes, its slow encoder can be passed by.
        try:
            post = self._spans._client.export
            return sum(count for count, body in self._requests(spans) if not post(body).success)
        except (AttributeError, TypeError):
            return ToExporter(self._spans).send_spans(spans)

    def send_logs(self, logs: Sequence[sdk.ReadableLogRecord]) -> int:
        return 0 if self._logs is None or self._logs.export(logs).name == "SUCCESS" else len(logs)
