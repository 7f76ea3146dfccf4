"""What both receivers share: the memory budget, the token and the counters."""

import base64
import hmac
import logging
import threading
import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from spanjury_collector.errors import BadRequest, StoreUnavailable, TooLarge
from spanjury_collector.records import Receipt, Signal
from spanjury_collector.store import Store
from spanjury_collector.store.space import check_health

log = logging.getLogger("spanjury.collector")

BUDGET_BYTES = 192 << 20
PATIENCE_SECONDS = 30  # for a body to arrive, and for the store to commit it
RETRY_SECONDS = 1
_ITEMS: dict[Signal, str] = {"traces": "spans", "logs": "logs"}


class Overloaded(StoreUnavailable):
    """More is waiting than the memory budget allows."""


@dataclass(frozen=True)
class Refusal:
    """One kind of refusal: its label in the counters, and its status over HTTP and gRPC."""

    reason: str
    http: int
    grpc: int

    def status(self, message: str) -> Status:
        status = Status(code=self.grpc, message=message)
        if self.http == 503:
            status.details.add().Pack(RetryInfo(retry_delay={"seconds": RETRY_SECONDS}))
        return status


UNAUTHORIZED = Refusal("unauthorized", 401, code_pb2.UNAUTHENTICATED)
FORBIDDEN = Refusal("forbidden", 403, code_pb2.PERMISSION_DENIED)
UNSUPPORTED = Refusal("unsupported", 415, code_pb2.INVALID_ARGUMENT)
TOO_LARGE = Refusal("too_large", 413, code_pb2.RESOURCE_EXHAUSTED)
MALFORMED = Refusal("malformed", 400, code_pb2.INVALID_ARGUMENT)
OVERLOADED = Refusal("overloaded", 503, code_pb2.UNAVAILABLE)
UNAVAILABLE = Refusal("store_unavailable", 503, code_pb2.UNAVAILABLE)
_REFUSALS = (UNAUTHORIZED, FORBIDDEN, UNSUPPORTED, TOO_LARGE, MALFORMED, OVERLOADED, UNAVAILABLE)
NEEDS_TOKEN = "send the header 'Authorization: Bearer TOKEN'"


def refusal_for(error: Exception) -> tuple[Refusal, str]:
    """Whatever is not the request's own fault must make the sender try again."""
    kinds = ((TooLarge, TOO_LARGE), (BadRequest, MALFORMED), (Overloaded, OVERLOADED))
    refusal = next((refusal for kind, refusal in kinds if isinstance(error, kind)), UNAVAILABLE)
    return refusal, str(error) or "timed out"


def response(signal: Signal, receipt: Receipt) -> Message:
    kind = ExportTraceServiceResponse if signal == "traces" else ExportLogsServiceResponse
    if not receipt.rejected:
        return kind()
    count = "rejected_spans" if signal == "traces" else "rejected_log_records"
    partial: Any = {count: receipt.rejected, "error_message": f"rejected {receipt.reason}"}
    return kind(partial_success=partial)


def carries(header: str, token: str) -> bool:
    """As a bearer token, or as the password of Basic authentication, which Langfuse's SDK sends."""
    scheme, _, secret = header.partition(" ")
    given = secret.strip().encode()
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(given).partition(b":")[2]
    return hmac.compare_digest(given, token.encode())


class Intake:
    def __init__(self, store: Store, signals: Collection[Signal], token: str) -> None:
        self.store, self.signals, self.token = store, signals, token
        self._lock = threading.Lock()
        self._counts = Counter[str]()
        self._refused = Counter[str]()
        self._logged: dict[str, float] = {}
        self._held = 0
        self._last_write_failed = False

    def authorized(self, header: str) -> bool:
        """Whether a request may send. Only a token that the user set is asked of senders."""
        return not self.token or carries(header, self.token)

    def hold(self, size: int) -> None:
        with self._lock:
            if self._held + size > BUDGET_BYTES:
                raise Overloaded("the collector is overloaded; try again shortly")
            self._held += size

    def release(self, size: int) -> None:
        with self._lock:
            self._held -= size

    def submit(self, signal: Signal, request: bytes) -> Future[Receipt]:
        """Queue a request. Its bytes count against the budget until its commit ends."""
        size = len(request)
        self.hold(size)
        try:
            future = self.store.submit(signal, request)
        except BaseException:
            self.release(size)
            raise
        with self._lock:
            self._counts.update(received_requests=1, received_bytes=size)
        future.add_done_callback(lambda done: self._settle(signal, size, done))
        return future

    def refuse(self, refusal: Refusal, message: str) -> Status:
        with self._lock:
            self._refused[refusal.reason] += 1
        self._warn(refusal.reason, f"refused a request: {message}")
        return refusal.status(message)

    def check_health(self) -> None:
        """Raise while writes are refused. Recovery needs no traffic, since a balancer stops it."""
        try_writing = self._last_write_failed
        check_health(self.store, try_writing=try_writing)
        if try_writing:
            self._last_write_failed = False

    def counters(self) -> dict[str, Any]:
        names = ["received_requests", "received_bytes"]
        names += [f"{fate}_{items}" for items in _ITEMS.values() for fate in ("stored", "rejected")]
        with self._lock:
            return {
                **{name: self._counts[name] for name in names},
                "refused_requests": {each.reason: self._refused[each.reason] for each in _REFUSALS},
                "queued_bytes": self._held,
            }

    def _settle(self, signal: Signal, size: int, done: Future[Receipt]) -> None:
        self.release(size)
        if isinstance(done.exception(), StoreUnavailable):
            self._last_write_failed = True
        if not done.exception():
            receipt = done.result()
            if receipt.stored:
                self._last_write_failed = False
            with self._lock:
                self._counts[f"stored_{_ITEMS[signal]}"] += receipt.stored
                self._counts[f"rejected_{_ITEMS[signal]}"] += receipt.rejected
            if receipt.rejected:
                self._warn("rejected", f"rejected {_ITEMS[signal]}: {receipt.reason}")

    def _warn(self, kind: str, message: str) -> None:
        """At most one line a minute of each kind."""
        if time.monotonic() - self._logged.get(kind, -60) >= 60:
            self._logged[kind] = time.monotonic()
            log.warning("%s", message)
