"""Catch an agent's spans in tests and evaluations."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spanjury._export.destinations import Receiver, ToExporter, ToReceiver
from spanjury._export.outbox import Outbox
from spanjury._export.pipeline import pipeline
from spanjury._setup import diverted


@contextmanager
def redirect(to: SpanExporter | Receiver) -> Iterator[None]:
    """Trace as `init` would, but send everything to `to`, with nothing sampled out or dropped.

    `to` is an exporter, or a function of a signal's name and an OTLP protobuf request.
    """
    outbox = Outbox(lambda: ToReceiver(to) if callable(to) else ToExporter(to), lossless=True)
    try:
        with diverted(outbox):
            yield
    finally:
        outbox.flush(timeout=60)
        outbox.close()


class Captured:
    """The spans that have ended so far, as they would be exported."""

    def __init__(self, exporter: InMemorySpanExporter) -> None:
        self._exporter = exporter

    @property
    def spans(self) -> list[ReadableSpan]:
        if pipeline().redirects:
            pipeline().flush(None)
        return list(self._exporter.get_finished_spans())

    def one(self, name: str) -> ReadableSpan:
        found = [span for span in self.spans if span.name == name]
        if len(found) != 1:
            names = [span.name for span in self.spans]
            raise AssertionError(f"{len(found)} spans are named {name!r}, among {names}")
        return found[0]


@contextmanager
def capture() -> Iterator[Captured]:
    exporter = InMemorySpanExporter()
    with redirect(exporter):
        yield Captured(exporter)
