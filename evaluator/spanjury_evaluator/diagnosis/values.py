"""Telling ids from other values, and finding one text's echo in another."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from spanjury_evaluator.domain.text import fold, leaves
from spanjury_evaluator.domain.values import decoded, shallow

_ID = re.compile(r"#?(?:(?=.*\d)(?=.*[A-Za-z])[-\w]{2,64}|\d{4,}|[A-Z]{6})|[-\w.+]+@[-\w.]+", re.A)
_MEASURE = re.compile(r"[\d.-]+[A-Za-z]{1,3}|\d{4}-\d\d-\d\d.*|(?:19|20)\d\d")
_ID_KEY = re.compile(r"(?:^|_)(?:id|number|no|sku|ref|email)s?$|[a-z](?:Id|No|Number)s?$|[单编]号$")
_MADE_BY_CALLER = re.compile(r"(?i)idempot|request.?id|trace|nonce|uuid|correlation|call.?id")
_PLAINLY_AN_ID = re.compile(r"#?[A-Z]{1,5}-?\d{4,}")
_TOKEN = re.compile(r"[\w.+-]+@[\w.-]*\w|\w(?:[\w-]*\w)?", re.A)
_WORDS = re.compile(r"[a-z0-9]+|[^\W\d_a-z]")
_LONGEST_MESSAGE = 4000
_ECHO = 6  # words, or Chinese characters, in a row


class Swap(NamedTuple):
    """A value that a call had, and those that it lacked in that argument."""

    argument: str
    wrong: str
    rights: list[str]


def is_id(value: str) -> bool:
    return bool(_ID.fullmatch(value)) and not _MEASURE.fullmatch(value)


def ids_in(text: str) -> list[str]:
    """Those with a digit or an @. In prose, six capitals are as often a word."""
    words = (word for word in _TOKEN.findall(text[:_LONGEST_MESSAGE]) if not word.isalpha())
    return list(dict.fromkeys(filter(is_id, words)))


def are_alike(one: str, other: str) -> bool:
    """Whether two values are different ids of a sort, and not two spellings of one."""
    if not (is_id(one) and is_id(other)):
        return False
    one, other = (re.sub(r"[-#_]", "", fold(each)) for each in (one, other))
    if one.endswith(other) or other.endswith(one):  # as "1042" is ORD-1042
        return False
    return abs(len(one) - len(other)) < 2 or not (one.isdecimal() or other.isdecimal())


def named_ids(arguments: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """The arguments that refer to something that must exist already, after their names."""
    if isinstance(arguments, dict):
        for name, value in arguments.items():
            yield from named_ids(value, name)
    elif isinstance(arguments, list | tuple):
        for value in arguments:
            yield from named_ids(value, key)
    elif isinstance(arguments, str | int) and is_id(text := str(arguments)):
        is_reference = _ID_KEY.search(key) or _PLAINLY_AN_ID.fullmatch(text)
        if is_reference and not _MADE_BY_CALLER.search(key):
            yield key, text


def record_of(text: str, value: str) -> set[str]:
    """The values of the first object in a JSON text that has this one as a field."""
    queue = [shallow(decoded(text))]
    for each in queue:
        fields = list(each.values()) if isinstance(each, dict) else each
        if isinstance(fields, list):
            if isinstance(each, dict) and any(field == value for field in fields):
                return set(leaves(each))
            queue += fields
    return set()


def echoes(texts: Iterable[str], sources: Iterable[str]) -> bool:
    """Whether a folded text shares a run of words with a source, or has all of a shorter one."""
    wanted: dict[int, set[tuple[str, ...]]] = defaultdict(set)  # by length
    for words in filter(None, map(_WORDS.findall, sources)):
        size = min(_ECHO, len(words))
        wanted[size].update(_runs(words, size))
    return any(
        not runs.isdisjoint(_runs(words, size))
        for words in map(_WORDS.findall, texts)
        for size, runs in wanted.items()
    )


def _runs(words: list[str], size: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(size)), strict=False)
