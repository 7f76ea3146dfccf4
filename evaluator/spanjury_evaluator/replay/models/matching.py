"""Whether a request is the one that was recorded, but for times, generated ids and secrets."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from spanjury.masking import MASK, mask_values, unmask
from spanjury.masking.masks import MASKS
from spanjury.values import well_formed
from spanjury_evaluator.diagnosis.changes import DAY, FRESH
from spanjury_evaluator.replay.models.formats import Json
from spanjury_evaluator.replay.models.request import with_texts

# These say how a reply is delivered or billed, and not what it is.
_IDLE = ("stream", "stream_options", "user", "metadata", "prompt_cache_key", "safety_identifier")
_HOLE = re.compile(
    rf"(?P<secret>{re.escape(MASK)}\#\d+) | (?P<fresh>{FRESH.pattern}) | (?P<day>{DAY.pattern})",
    re.VERBOSE,
)
_SAYS_NOW = re.compile(
    r"(?:\btoday|\bcurrent(?:ly| (?:\w+ )?(?:date|time|day))|\bnow\b|[\n\0]\W*(?:date|time)\b\W*:"
    r"|今天|今日|现在|当前|[\n\0]\W*(?:日期|时间)[:：])[^\n\0。]{0,48}\Z",
    re.IGNORECASE,
)
_UNNUMBERED = re.compile(rf"{MASKS.pattern}(?!#)")
_ONE_WORD = re.compile(r"[!-~]+")
_HEX = re.compile(r"[0-9a-f]+")
_NUMBER = re.compile(r"\d+")


def essence(body: Json, folder: Path) -> Json:
    """What bears on the reply, with no path of this machine."""
    kept = {key: value for key, value in body.items() if key not in _IDLE}
    request: Json = renamed(_without_nulls(kept), machine_paths(folder))
    if isinstance(request.get("tools"), list):  # which may come out of a set
        request["tools"] = sorted(request["tools"], key=flatten)
    return request


def machine_paths(folder: Path) -> dict[str, str]:
    places = {str(Path.home()): "[home]", str(folder): "[folder]"}
    return {path: name for path, name in places.items() if len(path) > 1}


def hide_secrets(request: Json, reply: Any) -> tuple[Json, Any]:
    """With each credential as a numbered mask, which is the same on any machine."""
    numbers: dict[str, str] = {}

    def number(found: re.Match[str]) -> str:
        return numbers.setdefault(found[0], f"{MASK}#{len(numbers) + 1}")

    request, reply = mask_values(with_texts([request, reply], well_formed))
    request = with_texts(request, lambda text: MASKS.sub(number, text))
    # A word that stands unmasked in the request, as in cookie="peanut", is no secret in the reply,
    # and a replay could not put it back.
    _, reply = unmask([request, renamed(reply, numbers)])
    return request, with_texts(reply, lambda text: _UNNUMBERED.sub(number, text))


def renamed(value: Any, names: Mapping[str, str]) -> Any:
    """A JSON value with each of these texts replaced, wherever it is not part of a longer word."""
    if not names:
        return value
    olds = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?:(?<![0-9A-Za-z])|(?<=\\n))(?:{olds})(?![0-9A-Za-z])")
    return with_texts(value, lambda text: pattern.sub(lambda found: names[found[0]], text))


def flatten(value: Any) -> str:
    """One text for equal JSON values. Its strings stand unescaped, between NUL characters."""
    return "\0".join(_tokens(value))


def steady(text: str) -> str:
    """Without whatever might be a fresh value."""
    return _HOLE.sub("", text)


@dataclass(frozen=True)
class Match:
    is_whole: bool
    reach: int  # how many characters agree
    fresh: dict[str, str]  # the new value of each old one that changed
    secrets: dict[str, str]  # by mask


class Template:
    """A recorded request, with holes where another play may put other values."""

    def __init__(self, request: Any) -> None:
        self._text = flatten(request)
        self.size = self._text.count("\0")  # no hole changes this, so it rules most requests out

    @cached_property
    def _holes(self) -> list[re.Match[str]]:
        return list(_HOLE.finditer(self._text))

    @cached_property
    def steady(self) -> str:
        return steady(self._text)

    @property
    def has_secrets(self) -> bool:
        return MASK in self._text

    def match(self, text: str, given: str, known: Mapping[str, str]) -> Match:
        """`given` is what the case itself says, in which no value is fresh.

        `known` are the values that have changed so far in this play.
        """
        if text == self._text:
            return Match(True, len(text), {}, {})
        fresh: dict[str, str] = {}
        secrets: dict[str, str] = {}
        first, *ends = [*(hole.start() for hole in self._holes), len(self._text)]
        at, literal = 0, self._text[:first]
        for hole, end in zip(self._holes, ends, strict=True):
            if not text.startswith(literal, at):
                break
            at, old, literal = at + len(literal), hole[0], self._text[hole.end() : end]
            if hole.lastgroup == "secret":
                new = secrets[old] = _secret(text, at, literal)
            elif text.startswith(old + literal[:1], at):
                new = old
            elif (new := _new_value(hole, text, at)) and (
                known.get(old) == new or _is_fresh(hole, new, text, at, given)
            ):
                # A reply may name a weekday, or a date of the user's, for other reasons.
                if old not in given and _NUMBER.search(old):
                    fresh[old] = new
            else:
                new = ""
            if not new:
                return Match(False, at, fresh, secrets)
            at += len(new)
        else:
            if text[at:] == literal:
                return Match(True, len(text), fresh, secrets)
        return Match(False, at + _agreeing(literal, text, at), fresh, secrets)


def _new_value(hole: re.Match[str], text: str, at: int) -> str:
    old = hole[0]
    if _HEX.fullmatch(old) and _HEX.fullmatch(alike := text[at : at + len(old)]):
        return alike if not old.isdigit() or FRESH.fullmatch(alike) else ""
    found = _HOLE.match(text, at)
    return found[0] if found and found.lastgroup == hole.lastgroup else ""


def _is_fresh(hole: re.Match[str], new: str, text: str, at: int, given: str) -> bool:
    if hole.lastgroup == "fresh":
        return new not in given
    # A bare date or weekday is fresh only where the prompt is saying what day it is.
    if said := _SAYS_NOW.search(text, max(at - 80, 0), at):
        return said[0].strip("\0\n") + new not in given
    days = (date.today() + timedelta(days) for days in (-1, 0, 1))
    numbers = sorted(map(int, _NUMBER.findall(new)))
    return new not in given and any(numbers == sorted([d.year, d.month, d.day]) for d in days)


def _secret(text: str, at: int, following: str) -> str:
    """What stands where a credential was. Words that were added after it are no part of it."""
    end = text.find(following[:16], at + 1) if following else len(text)
    secret = text[at:end] if end > 0 else ""
    if _ONE_WORD.fullmatch(secret):
        return secret
    first_word = found[0] if (found := _ONE_WORD.match(text, at)) else ""
    if "\0" in secret or not secret:
        return first_word
    # A passphrase or a private key has spaces. It counts if masking its field hides it to its end.
    *_, name, before = ["", *text[:at].rsplit("\0", 2)]
    after = text[end:].partition("\0")[0]
    [hidden] = mask_values({name: before + secret + after}).values()
    return first_word if secret[-8:] in hidden else secret


def _agreeing(literal: str, text: str, at: int) -> int:
    """The length of their common start, by bisection, which is far quicker than a Python loop."""
    low, high = 0, len(literal)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if text.startswith(literal[:middle], at) else (low, middle - 1)
    return low


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _tokens(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield "{"
        for key in sorted(value):
            yield key
            yield from _tokens(value[key])
        yield "}"
    elif isinstance(value, list):
        yield "["
        for item in value:
            yield from _tokens(item)
        yield "]"
    else:
        is_whole = isinstance(value, float) and value.is_integer()
        yield well_formed(str(int(value) if is_whole else value))
