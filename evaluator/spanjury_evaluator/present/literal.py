"""Recorded text, made safe to show."""

import re
from collections.abc import Iterable, Sequence

# Control characters, which XML forbids and terminals obey, and marks that reorder a line.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# An underscore inside a word starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    """Characters that cannot be shown are spelt as escapes, such as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def markdown_text(text: str) -> str:
    """For the middle of a line or a table's cell."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def markdown_block(text: str) -> str:
    fence = "`" * max(3, _longest_fence(text) + 1)
    return f"{fence}text\n{printable(text)}\n{fence}"


def _longest_fence(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def markdown_code(text: str) -> str:
    """A code span, where no renderer makes links, mentions, formulas or emoji of the text."""
    line = one_line(text)
    if not line:
        return ""
    fence = "`" * (_longest_fence(line) + 1)
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{line}{pad}{fence}"


def _markdown_row(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def markdown_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = "|---" * len(head) + "|"
    return "\n".join([_markdown_row(*head), rule, *(_markdown_row(*row) for row in rows)])
