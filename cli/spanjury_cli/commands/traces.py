"""Looking at what is stored: a session's trace, what its spans support, and SQL."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from spanjury_cli.output import JsonFlag, one_line, print_json
from spanjury_collector.errors import UserError

app = typer.Typer()


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


@app.command()
def trace(
    session_id: Annotated[str, typer.Argument(help="A session id, or a trace id.")],
    as_json: JsonFlag = False,
) -> None:
    """Show what an agent did in one session."""
    from spanjury_collector.store import open_store
    from spanjury_evaluator.settings import load_settings
    from spanjury_evaluator.traces.rebuild import read_traces

    rules = load_settings().traces
    with open_store() as store:
        found = read_traces(store, [session_id], rules).get(session_id)
    if found is None:
        raise _unknown(session_id)
    if as_json:
        print_json(found)
    else:
        from spanjury_cli.render.trace import print_trace

        print_trace(found)


@app.command()
def doctor(
    session_id: Annotated[
        str | None, typer.Argument(help="A session id. By default, the 20 latest sessions.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say which metrics an agent's spans support, and what to add for the rest."""
    from spanjury_cli.render.doctor import print_checkups
    from spanjury_collector.store import open_store
    from spanjury_evaluator.settings import load_settings
    from spanjury_evaluator.traces.doctor import examine, latest_sessions

    rules = load_settings().traces
    with open_store() as store:
        ids = latest_sessions(store) if session_id is None else [session_id]
        checkups = examine(store, ids, rules)
    if not checkups and session_id is not None:
        raise _unknown(session_id)
    if not checkups:
        raise UserError(
            "no spans are stored yet: point the agent's OTLP exporter at `spanjury serve`, "
            "or use `spanjury import`"
        )
    if as_json:
        print_json({"agents": checkups})
    else:
        print_checkups(checkups)


@app.command()
def sql(
    query: Annotated[
        str | None,
        typer.Argument(help="A SELECT, a recipe's name, or - for standard input. None lists both."),
    ] = None,
    output: Annotated[Format, typer.Option("--format", help="How to print.")] = Format.table,
    as_json: JsonFlag = False,
) -> None:
    """Run read-only SQL on the stored spans and runs."""
    from spanjury_collector.sql import COOKBOOK, run_sql
    from spanjury_collector.store import open_store

    if query == "-":
        query = sys.stdin.buffer.read().decode(errors="replace")
    recipes = {recipe.name: recipe.sql for recipe in COOKBOOK}
    with open_store() as store:
        table = run_sql(store, "SHOW TABLES" if query is None else recipes.get(query, query))
    if as_json or output is Format.json:
        print_json(table.records())
    elif output is Format.csv:
        sys.stdout.write(table.to_csv())
    else:
        from spanjury_cli.render.table import print_table

        print_table(table.columns, table.rows)
        if query is None:
            print()
            print_table(["Recipe", "Shows"], [[each.name, each.title] for each in COOKBOOK])


def _unknown(session_id: str) -> UserError:
    return UserError(
        f"no session {one_line(session_id)!r} is stored; `spanjury sql recent-sessions` lists some"
    )
