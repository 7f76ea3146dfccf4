"""What every format shares: a file's text, its limits, and values that remember their spelling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spanjury.values import well_formed
from spanjury_collector import decoding
from spanjury_collector.errors import BadValue, UserError
from spanjury_collector.phrases import Phrase

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
TOO_DEEP = Phrase("values are nested more than {limit} deep", limit=MAX_DEPTH)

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
    file: Path | None = None  # where another file named this one

    def part(self, key: str | int) -> "Document":
        return replace(self, value=self.value[key], line_of=lambda path: self.line_of((key, *path)))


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
    except (OSError, ValueError) as error:  # a path from a file may hold a null character
        reason = getattr(error, "strerror", None) or str(error)
        raise UserError("cannot read {path}: {reason}", path=path, reason=reason.lower()) from None
    if len(data) > MAX_BYTES:
        raise UserError(
            "{path} is larger than {limit} MB; split it", path=path, limit=MAX_BYTES // 2**20
        )
    return data


def decode(data: bytes) -> tuple[str, str]:
    """The text, with its line ends as they are, and the name of its encoding."""
    try:
        return decoding.decode(data)
    except BadValue as error:
        raise Unreadable(error.phrase) from None


def text_of(data: bytes) -> str:
    return decode(data)[0].replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    return text_of(read_bytes(path))
