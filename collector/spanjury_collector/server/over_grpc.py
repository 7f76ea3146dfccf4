"""OTLP over gRPC. Requests stay bytes: no message is built for them."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import grpc

from spanjury_collector.errors import UserError
from spanjury_collector.otlp.requests import MAX_REQUEST_BYTES
from spanjury_collector.records import Signal
from spanjury_collector.server import intake as rules
from spanjury_collector.server.config import Listener
from spanjury_collector.server.intake import PATIENCE_SECONDS, Intake, Refusal

_SERVICES: dict[str, Signal | None] = {
    "trace.v1.TraceService": "traces",
    "logs.v1.LogsService": "logs",
    "metrics.v1.MetricsService": None,  # accepted and dropped, so that a stock SDK logs no errors
}
_WORKERS = 128
_READERS = 8  # a message's size is unknown until it is read, so few are read at once


class _Exporter:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._readers = threading.Semaphore(_READERS)

    def export(self, signal: Signal | None, requests: Iterator[bytes], context: Any) -> bytes:
        if not self._intake.authorized(
            dict(context.invocation_metadata()).get("authorization", "")
        ):
            self._refuse(context, rules.UNAUTHORIZED, rules.NEEDS_TOKEN)
        if signal is None:
            return b""
        try:
            if not self._readers.acquire(timeout=PATIENCE_SECONDS / 6):
                raise rules.Overloaded("the collector is overloaded; try again shortly")
            try:
                future = self._intake.submit(signal, next(requests))
            finally:
                self._readers.release()
            return rules.response(signal, future.result(PATIENCE_SECONDS)).SerializeToString()
        except (UserError, TimeoutError) as error:
            self._refuse(context, *rules.refusal_for(error))
        except (grpc.RpcError, StopIteration):
            # gRPC has ended the call itself, and does not tell us why.
            self._refuse(context, rules.MALFORMED, "the message was cut off or over the size limit")

    def _refuse(self, context: Any, refusal: Refusal, message: str) -> NoReturn:
        status = self._intake.refuse(refusal, message)
        details = [("grpc-status-details-bin", status.SerializeToString())]
        # OpenTelemetry's Python exporter looks for the retry hint under a key of its own.
        details += [("google.rpc.retryinfo-bin", hint.value) for hint in status.details]
        context.set_trailing_metadata(details)
        context.abort(next(c for c in grpc.StatusCode if c.value[0] == refusal.grpc), message[:500])
        raise AssertionError  # abort raises


@contextmanager
def serving_grpc(intake: Intake, listener: Listener) -> Iterator[int]:
    """Yields the port. On leaving, calls in progress are finished."""
    exporter = _Exporter(intake)
    options = [
        ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
        ("grpc.so_reuseport", 0),
        ("grpc.keepalive_time_ms", 30_000),  # frees the reader of a sender that vanished
    ]
    with ThreadPoolExecutor(_WORKERS, "otlp-grpc") as workers:
        server = grpc.server(workers, options=options)
        for service, signal in _SERVICES.items():
            if signal is None or signal in intake.signals:
                # As a stream, the handler runs before the message is read.
                export: Any = grpc.stream_unary_rpc_method_handler(partial(exporter.export, signal))
                name = f"opentelemetry.proto.collector.{service}"
                handler = grpc.method_handlers_generic_handler(name, {"Export": export})
                server.add_generic_rpc_handlers([handler])
        address = listener.at(listener.port)
        if tls := listener.tls:
            pair = tls.key_file.read_bytes(), tls.cert_file.read_bytes()
            port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(address)
        server.start()
        try:
            yield port
        finally:
            server.stop(PATIENCE_SECONDS).wait()
