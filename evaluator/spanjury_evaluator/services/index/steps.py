"""A turn's steps as rows of the index."""

from collections.abc import Mapping
from typing import Any

from spanjury.masking import mask
from spanjury_collector.records import Span
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.trace import ModelCall, ModelStep, RetrievalStep, ToolStep, Turn
from spanjury_evaluator.domain.values import as_text

Row = dict[str, Any]

STEP_CHARACTERS = 1000  # that are kept of an input or output; a tool's arguments are kept whole
_LONGEST_CREDENTIAL = 2000
TOKENS = ("InputTokens", "OutputTokens", "CachedTokens", "CacheWriteTokens", "ReasoningTokens")


def step_rows(turn: Turn, place: Row, spans: Mapping[str, Span], prices: Prices) -> list[Row]:
    """`place` holds the columns that they share, and `spans` are the session's, by id."""
    calls = {call.span_id: call for call in turn.calls}
    rows = []
    for step in turn.steps:
        span = spans.get(step.span_id) or spans.get(step.parent_id or "")
        row = {
            "StartNs": turn.start_ns + round(step.start_ms * 1e6),
            **place,
            "TraceId": span.trace_id if span else turn.trace_id,
            "SpanId": step.span_id if step.has_span else None,
            "ParentSpanId": step.parent_id,
            "ServiceName": span.service if span else "",
            "Agent": step.agent,
            "Kind": step.kind,
            "Name": step.name,
            "Module": step.module,
            "DurationMs": step.duration_ms,
            "ExclusiveMs": step.exclusive_ms,
            "Ok": step.ok,
        }
        if step.error:
            row["Error"] = kept_text(step.error)
        if isinstance(step, ModelStep):
            row |= _model_call(step, calls[step.span_id], prices)
        elif isinstance(step, RetrievalStep):  # the chunks are mostly the same few pages
            found = step.output and [chunk.id for chunk in step.output]
            row |= {"Input": kept_text(step.input), "Output": kept_text(found)}
        else:
            row |= {"Input": kept_text(step.input), "Output": kept_text(step.output)}
        if isinstance(step, ToolStep):
            row |= {"Name": step.tool, "Input": as_text(step.input), "Mocked": step.mocked}
        rows.append(row)
    return rows


def _model_call(step: ModelStep, call: ModelCall, prices: Prices) -> Row:
    """The prompt is left out: each one repeats the conversation so far."""
    priced = call.input_tokens, call.output_tokens, call.cached_tokens, call.cache_write_tokens
    requests = step.output.tool_calls if step.output else ()
    return {
        "Model": call.model,
        "Module": call.module,
        **dict(zip(TOKENS, (*priced, call.reasoning_tokens), strict=True)),
        "Usd": prices.usd(call.model, *priced),
        "FirstTokenMs": call.first_token_ms,
        "DurationMs": call.duration_ms,
        "Ok": call.ok,
        "Output": kept_text(step.output and step.output.content),
        "Requests": [
            {"Tool": each.name, "Arguments": as_text(each.arguments)} for each in requests
        ],
    }


def kept_text(value: Any, most: int = STEP_CHARACTERS) -> str | None:
    """The start of the value's text. A credential that the cut would break up is masked first."""
    text = as_text(value)
    if text is None or len(text) <= most:
        return text
    return mask(text[: most + _LONGEST_CREDENTIAL])[:most]
