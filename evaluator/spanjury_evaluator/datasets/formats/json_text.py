"""JSON, JSON5 and JSON Lines, also as pasted from a web page."""

import ast
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.formats.source import (
    TOO_DEEP,
    Bare,
    Document,
    KeyPath,
    Unreadable,
    nearest_line,
)

# The json5 library reads some tens of kilobytes a second, so it is the last resort.
MAX_JSON5_CHARACTERS = 200_000

_STRING = r""""(?:[^"\\]|\\.)*+(?:"|\\?\Z)|'(?:[^'\\\n]|\\.)*+'?"""
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_LITTER = re.compile(
    rf"(?P<string>{_STRING})"
    r"|[“”](?P<curly>(?:[^“”\n]|“[^“”\n]*+”)*+)”"
    rf"|(?P<blank>{_COMMENT}|,(?=(?:\s|{_COMMENT})*+[\]}}])|[^\S \t\n]|[\u200b\ufeff])",
    re.DOTALL,
)
_TOKEN = re.compile(rf"{_STRING}|[\[\]{{}}:]|[^\s\[\]{{}}:,]+", re.DOTALL)
_SPACE = re.compile(r"\s*")


class _RepeatedKey(Exception):
    pass


def parse_json(text: str, first_line: int = 1) -> Document:
    """The list of the values that stand one after another in the text."""
    try:
        values = _parse(text)
    except _RepeatedKey:
        raise _repeated_key(text, first_line) from None
    except json.JSONDecodeError as error:
        raise Unreadable(_explain(error), first_line + error.lineno - 1) from None
    except RecursionError:
        raise Unreadable(TOO_DEEP, first_line) from None
    except BadValue as error:
        raise Unreadable(error.phrase, first_line) from None
    except ValueError as error:
        raise Unreadable(str(error).partition(";")[0], first_line) from None
    return Document(values, partial(_line_of, text, first_line, {}))


def parse_value(text: str) -> Any:
    """The one value in a cell or a string."""
    try:
        values = parse_json(text).value
    except Unreadable:
        if (values := _python_values(text)) is None:
            raise
    if len(values) != 1:
        raise Unreadable("not valid JSON: expected one value")
    return values[0]


def _python_values(text: str) -> list[Any] | None:
    """pandas saves a list or a dict in a cell as Python prints it."""
    # NumPy leaves out the commas, and Python would join the texts.
    if re.search(r"\0\s*\0", re.sub(_STRING, "\0", text)):
        return None
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return [json.loads(json.dumps(ast.literal_eval(text.strip()), allow_nan=False))]
    return None


def _parse(text: str) -> list[Any]:
    try:
        return _plain_values(text)
    except json.JSONDecodeError:
        text = tidy(text)
    try:
        return _plain_values(text)
    except json.JSONDecodeError as error:
        if len(text) > MAX_JSON5_CHARACTERS:
            raise
        import json5

        try:
            return [json5.loads(text, **_hooks())]
        except ValueError:
            raise error from None


def _plain_values(text: str) -> list[Any]:
    values, position = [], 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = _decoder().raw_decode(text, space.end())
        values.append(value)
    return values


@cache
def _decoder() -> json.JSONDecoder:
    return json.JSONDecoder(strict=False, **_hooks())


def _hooks() -> dict[str, Any]:
    return {"object_pairs_hook": _object, "parse_float": _number, "parse_constant": _number}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise _RepeatedKey
    return members


def _number(text: str) -> Bare:
    if not math.isfinite(value := float(text)):
        raise BadValue("{text} is not a JSON number: put it in quotes, or write null", text=text)
    return Bare(text, value)


def tidy(text: str) -> str:
    """Drop comments, trailing commas and odd spaces, straighten quotes, and keep every line."""

    def replace(match: re.Match[str]) -> str:
        if match.lastgroup == "curly":
            return '"' + re.sub(r'(\\.)|"', lambda m: m[1] or r"\"", match["curly"]) + '"'
        return match["string"] or re.sub(r".", " ", match["blank"])

    return _LITTER.sub(replace, text)


def _explain(error: json.JSONDecodeError) -> Phrase:
    found = error.doc[error.pos : error.pos + 1]
    if found and found in "“”‘’":
        return Phrase("not valid JSON: use straight quotes in place of the curly quotes")
    if found and found in "，：｛｝［］【】":
        return Phrase(
            "not valid JSON: {found} is full-width punctuation; type it in English mode",
            found=found,
        )
    if not found:
        return Phrase("not valid JSON: the text ends before the value does")
    what = error.msg.removesuffix(" at").removesuffix(" starting")
    return Phrase(
        "not valid JSON: {problem} at column {column}",
        problem=what[0].lower() + what[1:],
        column=error.colno,
    )


def _places(text: str, line: int) -> Iterator[tuple[KeyPath, int]]:
    """The path and line of every key and list item, in order."""
    text = tidy(text)
    path: list[str | int] = [-1]
    position, after_colon = 0, False
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start())
        position, word = token.start(), token[0]
        if word in "]}":
            path.pop()
        elif word != ":" and not after_colon:
            last = path[-1]
            path[-1] = last + 1 if isinstance(last, int) else _key(word)
            yield tuple(path), line
        if word in "[{":
            path.append(-1 if word == "[" else "")
        after_colon = word == ":"


def _key(word: str) -> str:
    return str(_decoder().decode(word)) if word[0] == '"' else word.strip("'")


def _line_of(text: str, first_line: int, lines: dict[KeyPath, int], path: KeyPath) -> int:
    if not lines:
        lines.update(_places(text, first_line))
    return nearest_line(lines, path)


def _repeated_key(text: str, first_line: int) -> Unreadable:
    seen = set()
    for path, line in _places(text, first_line):
        if path in seen:
            return Unreadable("the key {key!r} is given twice", line, key=path[-1])
        seen.add(path)
    return Unreadable("a key is given twice", first_line)
