"""Put the pipeline on OpenTelemetry's providers, the application's own where it has them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Sampler

from spanjury._export.logs import api, sdk
from spanjury._export.pipeline import pipeline

# OpenInference writes several attributes a message, and OpenLLMetry an event a chunk.
_STOCK_LIMIT, _ROOMY_LIMIT = 128, 16_384


def join_providers(service_name: str | None) -> TracerProvider:
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        resource = Resource.create({SERVICE_NAME: service_name} if service_name else {})
        trace.set_tracer_provider(TracerProvider(resource=resource, shutdown_on_exit=False))
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        raise TypeError(f"{type(provider).__name__} is not an OpenTelemetry SDK TracerProvider")
    _join(provider)
    if type(api.get_logger_provider()).__name__ == "ProxyLoggerProvider":
        api.set_logger_provider(sdk.LoggerProvider(provider.resource, shutdown_on_exit=False))
    if isinstance(loggers := api.get_logger_provider(), sdk.LoggerProvider):
        _go_first(loggers._multi_log_record_processor, "_log_record_processors")
    return provider


def _join(provider: TracerProvider) -> None:
    _go_first(provider._active_span_processor, "_span_processors")
    limits = provider._span_limits
    stated = any(name.startswith("OTEL_") and name.endswith("COUNT_LIMIT") for name in os.environ)
    for limit in ("max_span_attributes", "max_events"):
        if getattr(limits, limit) == _STOCK_LIMIT and not stated:
            setattr(limits, limit, _ROOMY_LIMIT)


def _go_first(processors: object, field: str) -> None:
    """Ahead of the application's exporters, so that they too get scrubbed spans."""
    others = (other for other in getattr(processors, field) if other is not pipeline())
    setattr(processors, field, (pipeline(), *others))


@contextmanager
def recording_everything(provider: TracerProvider) -> Iterator[None]:
    """Suspend sampling, and also join the providers that are made in the meantime."""
    samplers: list[tuple[TracerProvider, Sampler]] = []
    construct = TracerProvider.__init__

    def take(found: TracerProvider) -> None:
        samplers.append((found, found.sampler))
        _set_sampler(found, ALWAYS_ON)

    @wraps(construct)
    def construct_and_join(made: TracerProvider, *args: Any, **kwargs: Any) -> None:
        construct(made, *args, **kwargs)
        _join(made)
        take(made)

    take(provider)
    TracerProvider.__init__ = construct_and_join  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        TracerProvider.__init__ = construct  # type: ignore[method-assign]
        for found, sampler in samplers:
            _set_sampler(found, sampler)


def _set_sampler(provider: TracerProvider, sampler: Sampler) -> None:
    provider.sampler = sampler
    for tracer in list(provider._tracers.values()):
        tracer.sampler = sampler
