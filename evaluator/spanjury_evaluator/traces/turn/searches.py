"""The query and the chunks of a search."""

from typing import Any

from spanjury_evaluator.domain.steps import Chunk
from spanjury_evaluator.domain.values import as_list, as_number, as_text, decoded, dig, first
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.tree import Node
from spanjury_evaluator.traces.turn.tools import ToolRun

_LISTS = ("documents", "docs", "chunks", "results", "hits", "matches")
_TEXTS = ("content", "text", "page_content", "pageContent")
# In a document or its metadata: LangChain's key first, then LlamaIndex's, Haystack's and others'.
_SOURCES = (
    *("source", "file_path", "file_name", "filename", "source_url", "source_uri", "url", "uri"),
    *("ref_doc_id", "doc_id", "document_id", "parent_document_id"),
)

Search = tuple[str | None, tuple[Chunk, ...] | None]


def search_in_span(span: Node) -> Search:
    chunks = span.known(lambda read: _chunks(read.documents()))
    if chunks is None and span.read.role() is None:  # a plain step that the user calls retrieval
        chunks = _chunks(_listed(span.read.output()))
    return span.known(lambda read: read.query()), chunks


def search_in_tool(run: ToolRun) -> Search:
    values = run.arguments.values() if isinstance(run.arguments, dict) else as_list(run.arguments)
    query = next((value for value in values if isinstance(value, str)), None)
    return query, None if run.error else _chunks(structure(run.result))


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
    if "lc" in document and isinstance(document.get("kwargs"), dict):  # as LangChain serialises it
        document = document["kwargs"]
    text = first(document, _TEXTS)
    if text is None and document.keys() - {"id", "score", "metadata", "source"}:
        text = document  # the application's own shape
    metadata = decoded(first(document, ("metadata", "meta")))
    source = first(metadata, _SOURCES) if isinstance(metadata, dict) else None
    return Chunk(
        id=as_text(document.get("id", dig(metadata, "id"))),
        source=as_text(source or first(document, _SOURCES)),
        text=as_text(text),
        score=as_number(document.get("score", dig(metadata, "score"))),
    )
