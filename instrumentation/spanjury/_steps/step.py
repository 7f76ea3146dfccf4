"""One running step: its span, and the context that its children see."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from opentelemetry import trace
from opentelemetry.context import attach, create_key, get_current, get_value, set_value

from spanjury._context import leave, log
from spanjury._steps.kinds import Attributes, Kind, gather
from spanjury.attributes import FIRST_CHUNK_SECONDS

_STEP = create_key("spanjury.step")
_tracer = trace.get_tracer("spanjury")
# A stream that never ends must not fill the memory.
_MAX_CHUNKS = 100_000


class Step:
    """`with step:` makes its span the current one, and may be repeated until `end`."""

    __slots__ = ("_chunks", "_context", "_kind", "_recorded", "_started", "_token", "span")

    def __init__(self, kind: Kind, name: str | None, given: object = None) -> None:
        attributes = kind.attributes | ({} if given is None else _read(kind.read_input, given))
        if kind.name_key and name:
            attributes[kind.name_key] = name
            name = f"{kind.label} {name}"
        try:
            self.span = _tracer.start_span(name or kind.label, attributes=attributes)
        except Exception:
            log.debug("could not start a span", exc_info=True)
            self.span = trace.INVALID_SPAN
        self._kind = kind
        self._context = set_value(_STEP, self, trace.set_span_in_context(self.span))
        self._started = time.perf_counter()
        self._chunks: list[object] | None = None
        self._recorded = False

    def record(self, result: object = None, /, **fields: object) -> None:
        """Record what a decorated function would return, or its fields by name."""
        self._recorded = True
        if self.span.is_recording():
            self.span.set_attributes(_read(self._kind.read_result, fields or result))

    def __enter__(self) -> None:
        self._token = attach(self._context)

    def __exit__(self, *_: object) -> None:
        # A generator may pause inside spans of its own, and must resume within them.
        self._context = get_current()
        leave(self._token)

    def returned(self, result: object) -> None:
        if not self._recorded:
            self.record(result)

    def yielded(self, chunk: object) -> None:
        if not self.span.is_recording():
            return
        if self._chunks is None:
            self._chunks = []
            self.span.set_attribute(FIRST_CHUNK_SECONDS, time.perf_counter() - self._started)
        if len(self._chunks) < _MAX_CHUNKS:
            self._chunks.append(chunk)

    def end(self, error: BaseException | None = None) -> None:
        try:
            if self._chunks:
                with suppress(Exception):
                    self.returned(gather(self._chunks))
            if error is not None and not _is_control_flow(error):
                self._fail(error)
            self.span.end()
        except Exception:
            log.debug("could not end a span", exc_info=True)
        # The context refers back to this step; without the cycle both are freed at once.
        del self._context

    def _fail(self, error: BaseException) -> None:
        message = kind = type(error).__name__
        with suppress(Exception):  # its `__str__` may raise
            message = f"{kind}: {error}".removesuffix(": ")
            self.span.record_exception(error)
        self.span.set_attribute("error.type", kind)
        self.span.set_status(trace.StatusCode.ERROR, message)


def current_step() -> Step | None:
    step = get_value(_STEP)
    return step if isinstance(step, Step) else None


def _is_control_flow(error: BaseException) -> bool:
    """A stream that its reader left, or a LangGraph interrupt or hand-off."""
    bases = {base.__name__ for base in type(error).__mro__}
    return not bases.isdisjoint(("GeneratorExit", "GraphBubbleUp"))


def _read(reader: Callable[[Any], Attributes], value: object) -> Attributes:
    try:
        return {key: found for key, found in reader(value).items() if found is not None}
    except Exception:
        log.debug("could not read a step's input or result", exc_info=True)
        return {}
