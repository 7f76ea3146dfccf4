"""The entry point: gathers the commands and turns user errors into exit status 2."""

import sys

import typer

from spanjury_cli.commands import (
    analysis,
    collector,
    datasets,
    demo,
    judges,
    mocks,
    production,
    runs,
    traces,
)
from spanjury_collector.errors import UserError

app = typer.Typer(
    help="Find which module of your AI agent broke, how often, and at what cost.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for area in (demo, runs, analysis, collector, traces, datasets, production, judges, mocks):
    app.add_typer(area.app)


def main() -> None:
    try:
        app(prog_name="spanjury")
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
