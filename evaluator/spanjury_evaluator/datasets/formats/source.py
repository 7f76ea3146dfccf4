"""What every format shares: a file's text, its limits, and values that remember their spelling."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import chardet

from spanjury.values import well_formed
from spanjury_collector.errors import BadValue, UserError
from spanjury_collector.phrases import Phrase, joined

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
TOO_DEEP = Phrase("values are nested more than {limit} deep", limit=MAX_DEPTH)

_ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "utf-16": "UTF-16",
    "gb18030": "GBK",
    "big5hkscs": "Big5",
    "cp932": "Shift JIS",
    "cp949": "Korean",
    "cp1252": "Windows-1252",
}
# A word from its first byte beyond ASCII. No encoding of ours has a separator inside a character.
_NOT_ASCII = re.compile(rb"[\x80-\xff][^\t-/:-?]*")
_SAMPLED_WORDS = 20_000
# chardet's confidence is low on any short text, so what tells is its lead over the runner-up.
# `python -m benchmarks.encodings` measures these.
_LEAST_CONFIDENCE, _CLEAR_RATIO, _CLEAR_LEAD = 0.006, 5, 0.17

KeyPath = tuple[str | int, ...]


class Unreadable(BadValue):
    """Text that is not valid in its format."""

    def __init__(self, message: Phrase | str, line: int | None = None, /, **facts: object) -> None:
        super().__init__(message, **facts)
        self.line = line


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted number or boolean: `1.10` is a number as an argument, but text as an id."""

    text: str
    value: object


@dataclass(frozen=True, slots=True)
class Document:
    """A value, and a way to find the line of any part of it once a fault needs one."""

    value: Any
    line_of: Callable[[KeyPath], int]
    sheet: str | None = None

    def part(self, key: str | int) -> "Document":
        return Document(self.value[key], lambda path: self.line_of((key, *path)), self.sheet)


def nearest_line(lines: dict[KeyPath, int], path: KeyPath) -> int:
    """The line of a path, or of the closest value around it that has one."""
    return next((lines[path[:n]] for n in range(len(path), -1, -1) if path[:n] in lines), 1)


def plain(value: Any, depth: int = 0) -> Any:
    """The value as ordinary JSON data."""
    if depth > MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {plain(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return value.value if isinstance(value, Bare) else value


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(
            "cannot read {path}: {reason}", path=path, reason=(error.strerror or "error").lower()
        ) from None
    if len(data) > MAX_BYTES:
        raise UserError(
            "{path} is larger than {limit} MB; split it", path=path, limit=MAX_BYTES // 2**20
        )
    return data


def decode(data: bytes) -> tuple[str, str]:
    """The text, with its line ends as they are, and the name of its encoding."""
    guesses = chardet.detect_all(
        _sample(data),
        ignore_threshold=True,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )
    best = guesses[0]["confidence"]
    likely = [g["encoding"] for g in guesses if g["encoding"] and _is_close(g["confidence"], best)]
    is_sure = len(likely) == 1 and best >= _LEAST_CONFIDENCE
    encoding = likely[0] if is_sure else "utf-8"
    try:
        return data.decode(encoding), encoding
    except UnicodeError:
        problem = Phrase("the encoding is unclear")
        if likely and not is_sure:
            names = joined(" or ", (_ENCODINGS.get(name, name) for name in likely))
            problem = Phrase("the encoding is unclear, and may be {names}", names=names)
        raise Unreadable(
            '{problem}; save it as UTF-8 (in Excel, Save As "CSV UTF-8" or .xlsx)', problem=problem
        ) from None


def _sample(data: bytes) -> bytes:
    """The words that are not plain ASCII, which says nothing and would crowd them out."""
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return data[:2]  # The mark says it all, and words cut from UTF-16 would be invalid.
    words = islice(_NOT_ASCII.finditer(data), _SAMPLED_WORDS)
    return b"".join(data[max(word.start() - 1, 0) : word.end()] + b" " for word in words)


def _is_close(confidence: float, best: float) -> bool:
    return best <= _CLEAR_RATIO * confidence and best - confidence < _CLEAR_LEAD


def text_of(data: bytes) -> str:
    return decode(data)[0].replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    return text_of(read_bytes(path))
