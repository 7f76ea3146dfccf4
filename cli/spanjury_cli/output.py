"""What every command shares: results go to standard output, messages to standard error."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def print_json(value: object) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=2, inf_nan_mode="null").decode())


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def console(*, stderr: bool = False) -> "Console":
    """A console that prints recorded text as it is, never as markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)
