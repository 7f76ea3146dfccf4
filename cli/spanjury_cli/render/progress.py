"""Progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spanjury_cli.output import console, say
from spanjury_evaluator.domain.run import Run

LOG_SECONDS = 10


@contextmanager
def counting(doing: str) -> Iterator[Callable[[int, int], None]]:
    with console(stderr=True).status(doing) as status:
        yield lambda done, total: status.update(f"{doing} {done} of {total}")


@contextmanager
def progress_bar() -> Iterator[Callable[[Run], None]]:
    """A bar on a terminal; in a log, a line now and then."""
    if not sys.stderr.isatty():
        next_line = 0.0

        def log(run: Run) -> None:
            nonlocal next_line
            if time.monotonic() >= next_line:
                next_line = time.monotonic() + LOG_SECONDS
                say(f"Run {run.id}: {run.finished} of {run.planned} cases")

        yield log
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda run: bar.update(
            task, description=f"Run {run.id}", completed=run.finished, total=run.planned
        )
