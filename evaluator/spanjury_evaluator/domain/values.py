"""Attribute text as values. Nothing here raises: what cannot be read is None."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json, to_json

# Deeper values stay text, so that a run which holds them can be written and read again.
MAX_NESTING = 64

_HOLDERS = (dict, list)
_ESCAPE = re.compile(
    r"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE
)


def decoded(value: Any) -> Any:
    """The value that JSON text holds. Anything else comes back as it is."""
    if not isinstance(value, str):
        return value
    try:
        return from_json(value, cache_strings="keys")
    except (ValueError, TypeError):
        if "\\ud" not in value and "\\uD" not in value:
            return value
    try:  # half an emoji, left by a cut
        return from_json(_ESCAPE.sub(lambda found: "\ufffd" if found[1] else found[0], value))
    except (ValueError, TypeError):
        return value


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else to_json(value).decode()


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_count(value: Any) -> int | None:
    number = None if value is None else as_number(value)
    return int(number) if number is not None and 0 <= number < 2**53 else None


def shallow(value: Any) -> Any:
    """The value itself, or its JSON text if it is nested too deeply to store."""
    if not isinstance(value, _HOLDERS):
        return value
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            inner
            for each in level
            for inner in (each.values() if isinstance(each, dict) else each)
            if isinstance(inner, _HOLDERS)
        ]
        if not level:
            return value
    return as_text(value)


def first(values: Mapping[str, Any], keys: Iterable[str]) -> Any:
    for key in keys:
        if key in values and (value := values[key]) is not None:
            return value
    return None


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def indexed(attributes: Mapping[str, str], prefix: str) -> list[dict[str, str]]:
    """Gather `prefix.N.key` attributes into one mapping for each N, in order."""
    items: dict[str, dict[str, str]] = {}
    for key, value in attributes.items():
        if prefix in key and key.startswith(prefix):  # `in` is the quicker way to say no
            index, _, rest = key[len(prefix) + 1 :].partition(".")
            if index.isdecimal():
                items.setdefault(index.zfill(9), {})[rest] = value
    return [items[index] for index in sorted(items)]
