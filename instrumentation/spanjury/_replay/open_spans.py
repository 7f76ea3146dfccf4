"""The spans that are still open, which show where an agent was when its time ran out."""

from functools import cache

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider


class OpenSpans(SpanProcessor):
    def __init__(self) -> None:
        self._spans: dict[int, Span] = {}

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if span.parent:
            self._spans[span.context.span_id] = span

    def on_end(self, span: ReadableSpan) -> None:
        self._spans.pop(span.context.span_id, None)

    def fail(self, trace_id: int, message: str) -> None:
        """End a trace's open spans with an error, innermost first. Its root is left open."""
        for span in reversed(list(self._spans.values())):
            if span.context.trace_id == trace_id:
                span.set_status(trace.StatusCode.ERROR, message)
                span.end()


@cache
def open_spans(provider: TracerProvider) -> OpenSpans:
    """A provider cannot drop a processor, so each gets one for good."""
    provider.add_span_processor(watcher := OpenSpans())
    return watcher
