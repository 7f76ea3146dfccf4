"""In a proof, one marked step gives another result than its own, in the shape of its own."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from enum import Enum
from typing import Any

from opentelemetry.context import create_key, get_value, set_value

from spanjury._context import using
from spanjury._steps.tools import as_declared
from spanjury.answers import field_of

_OVERRIDE = create_key("spanjury.override")
# Where a result that is a mapping or an object holds each field.
_NAMES = {
    "intents": ("intents", "intent"),
    "skill": ("skill",),
    "route": ("route",),
    "context": ("context", "messages"),
    "documents": ("documents", "results"),
    "id": ("id", "id_", "doc_id"),
    "text": ("text", "content", "page_content"),
}


def overriding(override: Mapping[str, Any] | None) -> AbstractContextManager[object]:
    """`override` has the step's `name`, and the `field` of its result that gets `value`."""
    return using(set_value(_OVERRIDE, override)) if override else nullcontext()


def overridden(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function still runs, so that its model calls are made and its result shows the shape."""
    override = get_value(_OVERRIDE)
    if not isinstance(override, Mapping) or override["name"] != name:
        return function

    def corrected(result: Any) -> Any:
        field, value = override["field"], override["value"]
        if field == "documents":
            value = _documents(result, value, function)
        return _with(result, field, value)

    async def awaited(pending: Any) -> Any:
        return corrected(await pending)

    def run(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return awaited(result) if inspect.iscoroutine(result) else corrected(result)

    return run


def _with(result: Any, field: str, value: Any) -> Any:
    name = next((name for name in _NAMES[field] if field_of(result, name) is not None), None)
    if name is None:
        return _like(result, value)
    change = {name: _like(field_of(result, name), value)}
    if isinstance(result, Mapping):
        return {**result, **change}
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        return dataclasses.replace(result, **change)
    if isinstance(result, tuple):
        return result._replace(**change)  # type: ignore[attr-defined]
    vars(result := copy(result)).update(change)
    return result


def _like(old: Any, value: Any) -> Any:
    if isinstance(old, list | tuple | set | frozenset):
        items = value if isinstance(value, list) else [value]
        first = next(iter(old), None)
        return type(old)(_like(first, item) if isinstance(first, Enum) else item for item in items)
    if isinstance(value, list):
        texts = (each["content"] if isinstance(each, dict) else str(each) for each in value)
        value = "\n".join(texts)
    return type(old)(value) if isinstance(old, Enum) else value


def _documents(result: Any, chunks: list[dict[str, Any]], search: Callable[..., Any]) -> Any:
    """Each as the first that was found. If none was, the function's annotation may tell."""
    found = field_of(result, *_NAMES["documents"]) or result
    if found and isinstance(found, list | tuple):
        return [_document(found[0], chunk) for chunk in chunks]
    if isinstance(found, str) or not any(chunk["id"] for chunk in chunks):
        return [chunk["text"] for chunk in chunks]
    plain = [{"id": c["id"], "text": c["text"], "content": c["text"]} for c in chunks]
    return as_declared(plain, search)


def _document(like: Any, chunk: dict[str, Any]) -> Any:
    if isinstance(like, tuple) and not hasattr(like, "_replace"):  # with its score
        return (_document(like[0], chunk), *like[1:])
    has_id = chunk["id"] and field_of(like, *_NAMES["id"]) is not None
    return _with(_with(like, "id", chunk["id"]) if has_id else like, "text", chunk["text"])
