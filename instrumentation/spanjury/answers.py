"""The words in what agents return: text, messages, completions, graph states and results."""

from collections.abc import Mapping
from typing import Any

from spanjury.values import to_text

_TEXT_FIELDS = (
    *("content", "page_content", "text", "answer", "output", "final_output"),
    *("response", "reply"),
)
_ROLES = ("system", "user", "human", "assistant", "ai")


def field_of(value: object, *keys: str) -> Any:
    """The first of these keys or attributes that the value has."""
    if isinstance(value, str):
        return None
    for key in keys:
        found = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
        if found is not None and not callable(found):
            return found
    return None


def text_of(value: object) -> str:
    """The text that the value holds, or else the value as JSON."""
    text = find_text(value)
    return to_text(value) if text is None else text


def find_text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list):
        return _text_in_list(value)
    if isinstance(choices := field_of(value, "choices"), list):  # a completion, or a chunk of one
        message = field_of(choices[0], "message", "delta") if choices else None
        if message is not None or not choices:
            return find_text(field_of(message, "content")) or ""
    if (found := field_of(value, *_TEXT_FIELDS)) is not None:
        return text_of(found)
    messages = field_of(value, "messages")
    return find_text(messages[-1]) if isinstance(messages, list) and messages else None


def _text_in_list(items: list[object]) -> str | None:
    """A conversation's last message, or a message's blocks of text. Other lists are data."""
    kinds = [field_of(item, "role", "type") for item in items]
    if kinds and kinds[-1] in _ROLES:
        return find_text(items[-1])
    texts = [i for i, kind in zip(items, kinds, strict=True) if kind in ("text", "output_text")]
    return "".join(map(text_of, texts)) if texts else None
