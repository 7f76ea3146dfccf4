"""Comparing and quoting text."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from spanjury.masking import mask
from spanjury_collector.phrases import Phrase, joined

_JSON = json.JSONEncoder(ensure_ascii=False, default=str)
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_LONGEST_SECRET = 4096
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?!,?\d)")
_LIST_COMMA = re.compile(r"(?<=\d)，(?=\d)")  # folding would make it a thousands separator
_NUMERALS = "零一二两三四五六七八九十百千万"
_NUMBER_START = r"(?<!\d)(?<!\d\.)(?<!^-)(?<![ (:=为是]-)0*"
_NUMBER_END = r"(?!\.?\d)"


def fold(text: str) -> str:
    """Text without its case, width and choice of white space."""
    spaced = _LIST_COMMA.sub(", ", text) if "，" in text else text
    return " ".join(normalized(spaced).casefold().split())


def normalized(text: str) -> str:
    """NFKC, in its two steps. In one, it takes ten times as long on Chinese with its commas."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text))


def contains(folded: str, label: str) -> bool:
    """Whether the text has the label. A number matches whole, so "7 days" is not in "17 days",
    and by its value, so "1000" is in "1,000.00"."""
    wanted = _without_thousands(fold(label))
    if not any(character.isdecimal() or character in _NUMERALS for character in wanted):
        return wanted in folded
    text = _without_thousands(folded)
    return wanted in text and _with_whole_numbers(wanted).search(text) is not None


def _without_thousands(text: str) -> str:
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text) if "," in text else text


@lru_cache(maxsize=4096)
def _with_whole_numbers(label: str) -> re.Pattern[str]:
    before = after = ""
    if label[0].isdecimal():
        before = _NUMBER_START
    elif label[0] in _NUMERALS:
        before = f"(?<![{_NUMERALS}])"
    if label[-1].isdecimal():
        zeros = "0*" if re.search(r"(?<![\d.])\d+\.\d+$", label) else r"(?:\.0+)?"
        after = zeros + _NUMBER_END
    elif label[-1] in _NUMERALS:
        after = "(?![十百千万])"
    return re.compile(before + re.escape(label) + after)


def searchable(texts: Iterable[str | None]) -> str:
    """Recorded texts as one folded text. Tool results are often JSON with its Chinese escaped."""
    joined = "\n".join(filter(None, texts))
    if "\\" in joined:
        joined = _UNICODE_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), joined)
        joined += " " + joined.replace("\\n", " ").replace("\\t", " ").replace('\\"', '"')
    return fold(joined)


def mentions(folded: str, value: str) -> bool:
    """Whether the value occurs whole: `A1` is in `订单A1`, but not in `A12`."""
    return last_mention(folded, value, len(folded)) >= 0


def last_mention(folded: str, value: str, limit: int) -> int:
    """Where the value last occurs whole before `limit`, or -1."""
    value = fold(value)
    start = folded.rfind(value, 0, limit) if value else -1
    while start >= 0:
        end = start + len(value)
        before, after = folded[start - 1 : start], folded[end : end + 1]
        if not _joined(before, value[0]) and not _joined(value[-1], after):
            break
        start = folded.rfind(value, 0, end - 1)
    return start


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
    """The start of a text, on one line and with no codes that would steer a terminal.

    It is masked before it is cut, since half a secret is not recognised.
    """
    line = _BLANKS.sub(" ", mask(text[: most * 4 + _LONGEST_SECRET])[: most * 4]).strip()
    return line if len(line) <= most else line[: most - 1] + "…"


def clip_lines(text: str, most: int) -> Phrase:
    """The start of a long text, masked and with its lines. It says how much was left out."""
    text = mask(text)
    if len(text) <= most:
        return Phrase("{text}", text=text)
    return Phrase("{start}… ({more:,} more characters)", start=text[:most], more=len(text) - most)


def show(value: Any) -> str:
    """A value as JSON, so that `"2"` and `2` read differently."""
    return clip(_JSON.encode(value), 80)


def show_each(values: Iterable[Any]) -> Phrase:
    return listing(values, 4, show)


def listing(items: Iterable[Any], most: int = 5, write: Callable[[Any], object] = str) -> Phrase:
    """The first few, and how many more there are: "a, b and 3 more"."""
    items = list(items)
    first = joined(", ", map(write, items[:most])) if items else Phrase("none")
    more = len(items) - most
    return Phrase("{first} and {more} more", first=first, more=more) if more > 0 else first


def closest(typed: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The name that was probably meant, if one is at least `cutoff` alike."""
    # The time to compare grows with the square of the length, and no name is this long.
    return next(iter(get_close_matches(typed[:100], list(names), 1, cutoff)), None)


def did_you_mean(typed: str, names: Iterable[str]) -> Phrase:
    """What to say after an unknown name: the one that was probably meant, or else all of them."""
    known = list(names)
    close = closest(typed, known)
    if meant := [close] if close else [name for name in known if typed and typed in name]:
        return Phrase("did you mean {name}?", name=joined(" or ", meant))
    return Phrase("there are: {names}", names=listing(known, 50))
