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
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.runs.exchange import export_run
    from spanjury_evaluator.storage.archive import Archive

    with open_store() as store:
        text = export_run(Archive(store), reference)
    write_file(output, text) if output else print(text)


@runs.command("import")
def import_(files: list[Path]) -> None:
    """Store exported runs. A stored run is replaced only by a later state of itself."""
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.runs.exchange import import_runs, parse_run
    from spanjury_evaluator.storage.archive import Archive

    parsed = [parse_run(file.read_bytes(), str(file)) for file in files]
    with open_store() as store:
        taken = import_runs(Archive(store), parsed)
    for file, run in zip(files, parsed, strict=True):
        if not any(run is each for each in taken):
            say(f"Skipped {file}: the stored run is the same, newer or more finished.")
        print(one_line(run.id))
