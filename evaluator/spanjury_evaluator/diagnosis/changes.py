"""How a text or a JSON value changed, leaving aside what is new on every play."""

import re
from string import ascii_letters, digits
from typing import Any

from spanjury.masking import mask, without_digests
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.text import clip, show
from spanjury_evaluator.domain.values import decoded

_DATE = r"\d{4}[-/年]\d\d?[-/月]\d\d?日?"
_TIME = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_WORD_START = r"(?:(?<![0-9A-Za-z])|(?<=\\n))"  # also after a line break in JSON text
# Times and generated ids. Both patterns are also parts of the one that matches cassettes.
FRESH = re.compile(
    rf"""{_WORD_START}(?:
          {_DATE}[T ]?(?:{_TIME}|\d\d?:\d\d|\d\d?[时点]\d\d?分(?:\d\d?秒)?) | {_TIME}
        | {_WEEKDAY},?[ ](?:{_MONTH}[ ]+\d\d?|\d\d?[ ]{_MONTH}[ ]\d{{4}})[ ]{_TIME}(?:[ ]\d{{4}})?
        | datetime\(\d{{4}}(?:,[ ]\d+){{4,6}} | 20\d{{6}}[T_-]\d{{6}}Z?
        | 1\d{{9}}(?:\d{{3}})?(?:\.\d+)?                    # seconds since 1970
        | [0-9a-fA-F]{{8}}(?:-[0-9a-fA-F]{{4}}){{3}}-[0-9a-fA-F]{{12}} | [0-9a-f]{{16,}}
        | (?:call|req|msg|resp|run|toolu|chatcmpl)[-_](?=[A-Za-z]*\d)[A-Za-z0-9]{{6,}}
        | (?=\d{{0,15}}[a-f])(?=[a-f]{{0,15}}\d)[0-9a-f]{{8,15}}  # the start of a UUID
        | 0[0-9A-HJKMNP-TV-Z]{{25}} | tmp[a-z0-9_]{{8}}         # a ULID, a temporary file
    )(?![0-9A-Za-z])""",
    re.VERBOSE,
)
DAY = re.compile(
    rf"""{_DATE} | \d\d?[/.]\d\d?[/.]\d{{4}} | \d\d?:\d\d(?:[ ][AP]M)?
    | {_MONTH}[ ]\d\d?,?[ ]\d{{4}} | \d\d?[ ]{_MONTH}[ ]\d{{4}}
    | (?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day | (?:星期|周)[一二三四五六日天]""",
    re.VERBOSE,
)
_IN_WORDS = ascii_letters + digits
_ABSENT = object()


class Steady:
    """Blanks out times and generated ids, but not those that the failure is about."""

    def __init__(self, evidence: str = "") -> None:
        self._evidence = evidence

    def text(self, text: str | None) -> str:
        return FRESH.sub(self._blank, without_digests(text or ""))

    def instructions(self, text: str) -> str:
        """A system prompt often says what day it is."""
        return DAY.sub(self._blank, self.text(text))

    def value(self, value: Any) -> Any:
        """JSON text is read, so that its spacing and the order of its keys do not count."""
        value = decoded(value)
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return value if self.text(str(value)) == str(value) else "…"

    def _blank(self, found: re.Match[str]) -> str:
        return found[0] if found[0] in self._evidence else "…"


def change(old: Any, new: Any) -> Phrase:
    """The first place at which two unequal values differ, such as `items.0.price`."""
    path = []
    while (both := _entries(old, new)) is not None:
        key, old, new = next(each for each in both if each[1] != each[2])
        path.append(str(key))
    if isinstance(old, str) and isinstance(new, str):
        how = _text_change(mask(old), mask(new))
    elif old is _ABSENT:
        how = Phrase("{new} was added", new=show(new))
    elif new is _ABSENT:
        how = Phrase("{old} is gone", old=show(old))
    else:
        how = Phrase("{old} became {new}", old=show(old), new=show(new))
    return Phrase("at {path}, {how}", path=clip(".".join(path), 60), how=how) if path else how


def _entries(old: Any, new: Any) -> list[tuple[Any, Any, Any]] | None:
    """Each key with its two values, if both are objects or both are arrays."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not isinstance(old, dict) or not isinstance(new, dict):
        return None
    return [(key, old.get(key, _ABSENT), new.get(key, _ABSENT)) for key in old | new]


def _text_change(old: str, new: str) -> Phrase:
    """What lies between their common start and their common end, in whole words."""
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    gone, added = (text[start : len(text) - end].strip() for text in (old, new))
    if gone and added:
        return Phrase("{old} became {new}", old=show(gone), new=show(added))
    if gone or added:
        return change(gone or _ABSENT, added or _ABSENT)
    return Phrase("only the spacing differs")


def _common_start(one: str, other: str) -> int:
    unlike = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    end = next(unlike, min(len(one), len(other)))
    is_in_a_word = any(text[end:] and text[end] in _IN_WORDS for text in (one, other))
    return len(one[:end].rstrip(_IN_WORDS)) if is_in_a_word else end
