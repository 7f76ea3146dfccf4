"""`spanjury issues`: failures grouped by what would fix them, and decisions about them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from spanjury_cli.help import Commands
from spanjury_cli.output import JsonFlag, print_json
from spanjury_collector.errors import UserError

if TYPE_CHECKING:
    from spanjury_evaluator.services.index import Index

app = typer.Typer()
issues = typer.Typer(cls=Commands)
app.add_typer(issues, name="issues")

SHOWN = 20

Ids = Annotated[list[str], Argument(metavar="ID...")]


@issues.callback(invoke_without_command=True)
def list_issues(
    context: typer.Context,
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="Those of this run, such as latest.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="AGE", help="Only failures since, such as 6h or 7d.")
    ] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this service.name.")] = None,
    closed: Annotated[bool, Option("--all", help="Also the resolved and ignored.")] = False,
    limit: Annotated[
        int | None, Option(min=1, max=1000, help="Default: 20, or 1000 with --json.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List failures grouped by what would fix them, of production or of a run."""
    if context.invoked_subcommand:
        if run or since or agent or closed or limit or as_json:
            raise UserError("put options after `{command}`", command=context.invoked_subcommand)
        return
    from spanjury_evaluator.services.production import issues as service

    limit, closed = limit or (service.MOST_LISTED if as_json else SHOWN), closed or as_json
    with _index() as index:
        found = service.list_issues(index, run, since, agent, limit, closed)
    if as_json:
        print_json(found)
    else:
        from spanjury_cli.render.issues import print_issues

        print_issues(found, closed=closed, filtered=bool(since or agent))


@issues.command()
def show(id: Annotated[str, Argument(metavar="ID")], as_json: JsonFlag = False) -> None:
    """Show one issue, with its examples."""
    from spanjury_cli.render.issues import print_issue
    from spanjury_evaluator.services.production.issues import find_issue

    with _index() as index:
        found = find_issue(index, id)
    print_json(found.issues[0]) if as_json else print_issue(found)


@issues.command()
def resolve(ids: Ids, as_json: JsonFlag = False) -> None:
    """Mark issues as fixed. One that happens again is regressed."""
    _decide(ids, "resolve", as_json)


@issues.command()
def ignore(ids: Ids, as_json: JsonFlag = False) -> None:
    """Hide issues from the list, and raise no alert for them."""
    _decide(ids, "ignore", as_json)


@issues.command()
def reopen(ids: Ids, as_json: JsonFlag = False) -> None:
    """Take back `resolve` or `ignore`."""
    _decide(ids, "reopen", as_json)


def _decide(ids: list[str], action: str, as_json: bool) -> None:
    from spanjury_cli.render.issues import print_decided
    from spanjury_evaluator.services.production.issues import decide

    with _index() as index:
        changed = decide(index, ids, action)
    print_json({"issues": changed}) if as_json else print_decided(changed)


@contextmanager
def _index() -> Iterator["Index"]:
    from spanjury_cli.render.indexing import indexing_bar
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.index import Index

    with open_store() as store, indexing_bar() as progress:
        yield Index(store, progress=progress)
