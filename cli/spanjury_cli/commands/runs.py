"""`spanjury runs`: the history, and one run's state."""

from typing import Annotated

import typer
from typer import Option

from spanjury_cli.commands import exchange, run
from spanjury_cli.commands.options import Reference
from spanjury_cli.help import Commands
from spanjury_cli.output import JsonFlag, print_json, say

app = typer.Typer()
runs = typer.Typer(
    cls=Commands, help="List, show, cancel, resume, re-score, export and import runs."
)
runs.add_typer(run.runs)
runs.add_typer(exchange.runs)
app.add_typer(runs, name="runs", no_args_is_help=True)


@runs.command("list")
def list_runs(
    agent: Annotated[str | None, Option(help="Only this agent's.")] = None,
    scope: Annotated[str | None, Option(help="Only those of this scope.")] = None,
    limit: Annotated[int, Option(min=1)] = 20,
    as_json: JsonFlag = False,
) -> None:
    """List runs, newest first."""
    from spanjury_cli.render.run import print_history
    from spanjury_evaluator.services.history import open_history

    with open_history() as history:
        page = history.listing(agent, scope, limit)
    print_json(page.items) if as_json else print_history(page)


@runs.command()
def show(
    reference: Reference = "latest",
    case: Annotated[str | None, Option(help="Show this case in full.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the run to end.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show a run's summary, or one of its cases."""
    from spanjury_cli.render.case import print_case
    from spanjury_cli.render.run import print_summary
    from spanjury_evaluator.present.run import RunView
    from spanjury_evaluator.services.history import open_history

    with open_history() as history:
        if wait:
            from spanjury_cli.render.progress import progress_bar
            from spanjury_evaluator.services.runs import background

            with progress_bar() as progress:
                reference = background.wait(history.store, reference, progress).id
        found = history.find(reference)
        if case is None:
            full = history.full(found, traces=as_json)
            print_json(full) if as_json else print_summary(full)
            return
        results = history.repeats(found, case, traces=True)
    if as_json:
        print_json(results)
    else:
        for result in results:
            print_case(RunView(found).case(result))


@runs.command()
def cancel(reference: Reference = "latest") -> None:
    """Stop a running run. It keeps its finished cases."""
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.runs import background

    with open_store() as store:
        ended = background.wait(store, background.cancel(store, reference).id)
    say(f"Run {ended.id} is {ended.status}, with {ended.finished} of {ended.planned} finished.")
