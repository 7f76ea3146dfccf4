"""The entry point: gathers the commands and turns user errors into exit status 2."""

import io
import os
import sys
import threading

import typer

from spanjury_cli.commands import (
    analysis,
    collector,
    dashboard,
    datasets,
    demo,
    issues,
    judges,
    mocks,
    production,
    prove,
    run,
    runs,
    traces,
)
from spanjury_cli.help import CommandsByTask
from spanjury_cli.output import say
from spanjury_collector.errors import UserError
from spanjury_collector.gc_tuning import collect_rarely
from spanjury_collector.phrases import Phrase

app = typer.Typer(
    cls=CommandsByTask,
    help="Find which module of your AI agent broke, how often, and at what cost.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
AREAS = (
    *(demo, run, runs, issues, prove, analysis, collector, dashboard),
    *(traces, datasets, production, judges, mocks),
)
for area in AREAS:
    app.add_typer(area.app)


def main() -> None:
    collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # a file or a pipe gets JSON, whatever the locale
    status = _run()
    # A user's module may have left threads that will never end, and Python would wait for them.
    deadline = threading.Timer(5, os._exit, [status])
    deadline.daemon = True
    deadline.start()
    sys.exit(status)


def _run() -> int:
    try:
        app(prog_name="spanjury")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except UserError as error:
        say(Phrase("error: {message}", message=error.phrase).in_language(_language()))
    except OSError as error:
        if error.filename is None:
            raise
        say(f"error: {error.filename}: {error.strerror}")
    return 2


def _language() -> str:
    """That of error messages. The first of these variables that is set decides."""
    names = ("SPANJURY_LANG", "LC_ALL", "LC_MESSAGES", "LANG")
    wanted = next(filter(None, map(os.environ.get, names)), "")
    return "zh" if wanted.lower().startswith("zh") else "en"
