"""`spanjury runs export` and `spanjury runs import`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from spanjury_cli.commands.options import Reference

runs = typer.Typer()


@runs.command()
def export(
    reference: Reference = "latest",
    output: Annotated[Path | None, Option("--output", "-o", help="[default: stdout]")] = None,
) -> None:
    """Write a run as JSON, with its cases and traces."""
    from spanjury_collector.files import write_file
    from spanjury_collector.store import open_store
    from spanjury_evaluator.runs.archive import Archive
    from spanjury_evaluator.runs.exchange import export_run

    with open_store() as store:
        text = export_run(Archive(store), reference)
    write_file(output, text) if output else print(text)


@runs.command("import")
def import_runs(files: list[Path]) -> None:
    """Store exported runs."""
    from spanjury_collector.store import open_store
    from spanjury_evaluator.runs.archive import Archive
    from spanjury_evaluator.runs.exchange import import_run, parse_run

    parsed = [parse_run(file.read_bytes(), str(file)) for file in files]
    with open_store() as store:
        for exported in parsed:
            import_run(Archive(store), exported)
            print(exported.id)
