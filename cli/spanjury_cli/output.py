"""What every command shares: results go to standard output, messages to standard error."""

import io
import os
import re
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def print_json(value: object) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=2, inf_nan_mode="null").decode())


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def one_line(text: str, most: int | None = 300) -> str:
    """Recorded text, without the line breaks and control codes that would steer a terminal."""
    if most is None:
        return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    from spanjury_evaluator.domain.text import clip

    return clip(text, most)


def reserve_stdout() -> redirect_stdout[TextIO]:
    """Send whatever an agent prints to standard error. The block returned prints results."""
    sys.stdout.flush()
    results = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):  # or a hard exit would lose the agent's lines
        sys.stdout.reconfigure(line_buffering=True)
    return redirect_stdout(results)


def console(*, stderr: bool = False) -> "Console":
    """A console that prints recorded text as it is, never as markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)
