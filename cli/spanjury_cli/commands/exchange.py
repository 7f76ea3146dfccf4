"""`spanjury runs export` and `spanjury runs import`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from spanjury_cli.commands.options import Reference
from spanjury_cli.output import one_line, say

runs = typer.Typer()


@runs.command()
def export(
    reference: Reference = "latest",
    output: Annotated[Path | None, Option("--output", "-o", help="[default: stdout]")] = None,
) -> None:
    """Write a run as JSON, with its cases and traces."""
    from spanjury_collector.files import write_file
    from spanjury_evaluator.services.history import open_history
    from spanjury_evaluator.services.runs.exchange import export_run

    with open_history() as history:
        text = export_run(history, reference)
    write_file(output, text) if output else print(text)


@runs.command("import")
def import_(files: list[Path]) -> None:
    """Store exported runs. A stored run is replaced only by a later state of itself."""
    from spanjury_evaluator.services.history import open_history
    from spanjury_evaluator.services.runs.exchange import import_runs, parse_run

    parsed = [parse_run(file.read_bytes(), str(file)) for file in files]
    with open_history() as history:
        taken = import_runs(history, parsed)
    for file, run in zip(files, parsed, strict=True):
        if not any(run is each for each in taken):
            say(f"Skipped {file}: the stored run is the same, newer or more finished.")
        print(one_line(run.id))
