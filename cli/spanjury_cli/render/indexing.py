"""Showing how far the index has caught up, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from spanjury_cli.output import console, say
from spanjury_collector.gc_tuning import collect_rarely
from spanjury_collector.store import Store
from spanjury_evaluator.services.index import Index, Progress

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

    from spanjury_evaluator.domain.settings.file import Settings

LOG_SECONDS = 10


@contextmanager
def indexing_bar() -> Iterator[Progress]:
    """A bar on a terminal; in a log, a line now and then. An index that is current shows none."""
    bar: Bar | None = None
    next_line = time.monotonic() + LOG_SECONDS

    def show(done: int, total: int) -> None:
        nonlocal bar, next_line
        if sys.stderr.isatty():
            bar = bar or stack.enter_context(_new_bar())
            bar.update(bar.task_ids[0], completed=done, total=total)
        elif time.monotonic() >= next_line:
            next_line = time.monotonic() + LOG_SECONDS
            say(f"Indexing: {done:,} of {total:,} sessions")

    collect_rarely()
    with ExitStack() as stack:
        yield show


def catch_up(store: Store, settings: "Settings") -> None:
    with indexing_bar() as progress:
        Index(store, settings, progress).catch_up()


def _new_bar() -> "Bar":
    from rich import progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    bar = progress.Progress(
        "Indexing sessions", *columns, console=console(stderr=True), transient=True
    )
    bar.add_task("")
    return bar
