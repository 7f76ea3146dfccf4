"""Retrievals and their chunks."""

from typing import Any

from spanjury.attributes import Module
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.model import Chunk, Retrieval, ToolCall
from spanjury_evaluator.traces.rules import TraceRules
from spanjury_evaluator.traces.tree import Node
from spanjury_evaluator.traces.values import as_list, as_number, as_text, decoded, dig, first

_LISTS = ("documents", "docs", "chunks", "results", "hits", "matches")
_TEXTS = ("content", "text", "page_content", "pageContent")


def retrievals(
    spans: list[Node], tools: list[ToolCall], around: set[str], rules: TraceRules
) -> list[Retrieval]:
    """Retrieval spans, and tools that the rules call searches unless they are `around` one."""
    found = [_from_span(span) for span in spans]
    if Module.RETRIEVAL in rules.modules:
        found += [
            _from_tool(call)
            for call in tools
            if call.span_id not in around and rules.module_of(call.name, {}) is Module.RETRIEVAL
        ]
    return found


def _from_span(span: Node) -> Retrieval:
    versions = [_chunks(node.read.documents()) for node in (span, *span.copies)]
    if span.read.role() is None:  # a plain step that the user calls retrieval
        versions.append(_chunks(_listed(span.read.output())))
    return Retrieval(
        span_id=span.span.span_id,
        query=span.known(lambda read: read.query()),
        chunks=next((chunks for chunks in versions if chunks is not None), None),
        ok=span.error is None,
    )


def _from_tool(call: ToolCall) -> Retrieval:
    arguments = call.arguments
    values = arguments.values() if isinstance(arguments, dict) else as_list(arguments)
    return Retrieval(
        span_id=call.span_id,
        query=next((value for value in values if isinstance(value, str)), None),
        chunks=_chunks(structure(call.result)),
        ok=call.ok,
    )


def _listed(value: Any) -> list[Any] | None:
    held = first(value, _LISTS) if isinstance(value, dict) else value
    return held if isinstance(held, list) else None


def _chunks(value: Any) -> tuple[Chunk, ...] | None:
    if value is None:
        return None
    documents = _listed(value)
    return tuple(map(_chunk, [value] if documents is None else documents))


def _chunk(document: Any) -> Chunk:
    if not isinstance(document, dict):
        return Chunk(text=as_text(document))
    text = first(document, _TEXTS)
    if text is None and document.keys() - {"id", "score", "metadata"}:
        text = document  # the application's own shape
    metadata = decoded(document.get("metadata"))
    return Chunk(
        id=as_text(document.get("id", dig(metadata, "id"))),
        text=as_text(text),
        score=as_number(document.get("score", dig(metadata, "score"))),
    )
