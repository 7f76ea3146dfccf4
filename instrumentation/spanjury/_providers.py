"""Put the pipeline on OpenTelemetry's providers, the application's own where it has them."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Sampler

from spanjury._context import warn_of_version
from spanjury._export.logs import api, sdk
from spanjury._export.pipeline import pipeline

# OpenInference writes several attributes a message, and OpenLLMetry an event a chunk.
_STOCK_LIMIT, _ROOMY_LIMIT = 128, 16_384

_joined: WeakSet[object] = WeakSet()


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
        add = loggers.add_log_record_processor
        _go_first(loggers, add, "_multi_log_record_processor", "_log_record_processors")
    return provider


def _join(provider: TracerProvider) -> None:
    _go_first(provider, provider.add_span_processor, "_active_span_processor", "_span_processors")
    limits = getattr(provider, "_span_limits", None)
    stated = any(name.startswith("OTEL_") and name.endswith("COUNT_LIMIT") for name in os.environ)
    for limit in ("max_span_attributes", "max_events"):
        if getattr(limits, limit, None) == _STOCK_LIMIT and not stated:
            setattr(limits, limit, _ROOMY_LIMIT)


def _go_first(provider: object, add: Callable[[Any], None], holder: str, field: str) -> None:
    """Ahead of the application's exporters, so that they too get scrubbed spans."""
    if provider in _joined:
        return
    _joined.add(provider)
    try:
        processors = getattr(provider, holder)
        setattr(processors, field, (pipeline(), *getattr(processors, field)))
    except (AttributeError, TypeError):
        warn_of_version()
        add(pipeline())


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

    def is_news(record: logging.LogRecord) -> bool:
        """An agent may set its own provider: that one is joined, so nothing is amiss."""
        return "Overriding of current TracerProvider" not in str(record.msg)

    take(provider)
    logging.getLogger(trace.__name__).addFilter(is_news)
    TracerProvider.__init__ = construct_and_join  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        TracerProvider.__init__ = construct  # type: ignore[method-assign]
        logging.getLogger(trace.__name__).removeFilter(is_news)
        for found, sampler in samplers:
            _set_sampler(found, sampler)


def _set_sampler(provider: TracerProvider, sampler: Sampler) -> None:
    provider.sampler = sampler
    for tracer in list(getattr(provider, "_tracers", {}).values()):
        tracer.sampler = sampler
