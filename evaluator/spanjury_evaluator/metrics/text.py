"""Comparing and quoting text."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from spanjury_evaluator.metrics.sentences import Said, say

_JSON = json.JSONEncoder(ensure_ascii=False, default=str)
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


def fold(text: str) -> str:
    """Text without its case, width and choice of white space."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def searchable(texts: Iterable[str | None]) -> str:
    """Recorded texts as one folded text. Tool results are often JSON with its Chinese escaped."""
    joined = "\n".join(filter(None, texts))
    if "\\" in joined:
        joined = _UNICODE_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), joined)
        joined += " " + joined.replace("\\n", " ").replace("\\t", " ").replace('\\"', '"')
    return fold(joined)


def mentions(folded: str, value: str) -> bool:
    """Whether the value occurs whole: `A1` is in `订单A1`, but not in `A12`."""
    value = fold(value)
    start = folded.find(value) if value else -1
    while start >= 0:
        end = start + len(value)
        if not _joined(folded[start - 1 : start], value[0]) and not _joined(
            value[-1], folded[end : end + 1]
        ):
            return True
        start = folded.find(value, start + 1)
    return False


def _joined(left: str, right: str) -> bool:
    pair = left + right
    return len(pair) == 2 and pair.isascii() and pair.isalnum()


def leaves(value: Any) -> Iterator[str]:
    """The strings and numbers in a JSON value, as a person would write them."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, float) and value.is_integer():
        yield str(int(value))
    elif value is not None and value != "" and not isinstance(value, bool):
        yield str(value)


def clip(text: str, most: int = 120) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most else line[: most - 1] + "…"


def show(value: Any) -> str:
    """A value as JSON, so that `"2"` and `2` read differently."""
    return clip(_JSON.encode(value), 80)


def listing(values: Iterable[Any], most: int = 4) -> Said:
    items = list(values)
    shown = [show(item) for item in items[:most]]
    first = Said(", ".join(shown), "、".join(shown)) if shown else say("none")
    more = len(items) - most
    return say("{first} and {more} more", first=first, more=more) if more > 0 else first
