"""Starting and flushing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter

from spanjury._context import follow_threads, log
from spanjury._export.destinations import ToCollector, ToExporter
from spanjury._export.outbox import Outbox, Outlet
from spanjury._export.pipeline import pipeline
from spanjury._export.scrub import Scrubber
from spanjury._instrumentors import CONTENT_SETTINGS, capture_content, instrument_libraries
from spanjury._providers import join_providers, recording_everything


def init(
    service_name: str | None = None,
    *,
    endpoint: str | None = None,
    exporter: SpanExporter | None = None,
    content: bool | None = None,
    mask: Iterable[str] = (),
    mask_credentials: bool | None = None,
    instrument: bool = True,
) -> None:
    """Start tracing, on the application's TracerProvider if it has one. It never raises.

    Args:
        service_name: The agent's name. By default `OTEL_SERVICE_NAME`.
        endpoint: The collector. By default `OTEL_EXPORTER_OTLP_ENDPOINT`, or the local one.
        exporter: Gets the spans in place of a collector.
        content: False keeps messages, arguments and results out. `SPANJURY_CONTENT`.
        mask: More to hide: "email", "phone", "china_id", "card" or regular expressions.
            Added to the names in `SPANJURY_MASK`.
        mask_credentials: False leaves keys, tokens and passwords as they are.
        instrument: False turns on no instrumentor of model clients and frameworks.
    """
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return
    try:
        patterns = [mask] if isinstance(mask, str) else list(mask)
        if content is not None or patterns or mask_credentials is not None:
            pipeline().scrubber = Scrubber.configured(content, patterns, mask_credentials)
        start(service_name, instrument=instrument)
        if pipeline().current is None:
            connect = partial(ToExporter, exporter) if exporter else partial(ToCollector, endpoint)
            pipeline().outbox = Outbox(connect)
    except Exception as error:
        log.warning("spanjury: tracing is off: %s: %s", type(error).__name__, error)


def start(service_name: str | None, *, instrument: bool) -> TracerProvider:
    """Everything but a destination."""
    if pipeline().scrubber.content:
        capture_content()
    provider = join_providers(service_name)
    follow_threads()
    if instrument:
        instrument_libraries()
    return provider


@contextmanager
def tracing_everything(*, instrument: bool = True) -> Iterator[None]:
    """Trace as `init` would, with nothing sampled out. The environment is put back afterwards."""
    # An agent sets this to silence a library's telemetry, which stays off: ours is made first.
    disabled = os.environ.pop("OTEL_SDK_DISABLED", None)
    unset = CONTENT_SETTINGS.keys() - os.environ.keys()
    try:
        provider = start(None, instrument=True) if instrument else join_providers(None)
    finally:
        if disabled is not None:
            os.environ["OTEL_SDK_DISABLED"] = disabled
    try:
        with recording_everything(provider):
            yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


@contextmanager
def diverted(outlet: Outlet, *, instrument: bool = True) -> Iterator[None]:
    """Trace everything, and send it to `outlet` in place of any collector."""
    with tracing_everything(instrument=instrument):
        redirects = pipeline().redirects
        redirects.append(outlet)
        try:
            yield
        finally:
            redirects.remove(outlet)


def flush(timeout: float | None = 10.0) -> bool:
    """Send what is queued. False if any span since the last flush has not arrived."""
    return pipeline().flush(timeout)


class Configurator:
    """The entry point for `opentelemetry-instrument`, which turns on instrumentors itself."""

    def configure(self, **_: object) -> None:
        init(instrument=False)
