"""Looking at what is stored: a session's trace, what its spans support, SQL and the index."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from spanjury_cli.output import JsonFlag, one_line, print_json, say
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
    from spanjury_evaluator.services.production.sessions import read_masked
    from spanjury_evaluator.services.settings import load_settings

    rules = load_settings().traces
    with open_store() as store:
        found = read_masked(store, [session_id], rules).get(session_id)
    if found is None:
        raise _unknown(session_id)
    if as_json:
        print_json(found.with_messages())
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
    from spanjury.masking import mask_values
    from spanjury_cli.render.doctor import print_checkups
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.doctor import examine, latest_sessions
    from spanjury_evaluator.services.settings import load_settings

    rules = load_settings().traces
    with open_store() as store:
        ids = latest_sessions(store) if session_id is None else [session_id]
        checkups = mask_values(examine(store, ids, rules))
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
    from spanjury_cli.render.indexing import indexing_bar
    from spanjury_collector.sql import COOKBOOK
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.index import Index

    if query == "-":
        query = sys.stdin.buffer.read().decode(errors="replace")
    recipes = {recipe.name: recipe.sql for recipe in COOKBOOK}
    text = "SHOW TABLES" if query is None else recipes.get(query, query)
    with open_store() as store, indexing_bar() as progress:
        table = Index(store, progress=progress).run_sql(text)
    if as_json or output is Format.json:
        print_json(table.records())
    elif output is Format.csv:
        sys.stdout.write(table.to_csv())
    else:
        from spanjury_cli.render.table import print_table

        print_table(table.columns, table.rows)
        if query is None:
            print()
            print_table(["Recipe", "Shows"], [[each.name, str(each.shows)] for each in COOKBOOK])


@app.command()
def index(
    follow: Annotated[bool, typer.Option("--follow", help="Go on as spans arrive.")] = False,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes to use.")] = 1,
    shard: Annotated[
        str | None, typer.Option(metavar="K/N", help="Take the Kth of N shares of the sessions.")
    ] = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Read every session again.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Bring the index of sessions up to date. `serve` does so too, as does a query of it."""
    import signal
    import threading
    from contextlib import suppress

    from spanjury_cli.render.indexing import indexing_bar
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.index import Index
    from spanjury_evaluator.services.index.service import (
        catch_up_together,
        indexing,
        parse_shard,
        split,
    )
    from spanjury_evaluator.services.settings import load_settings

    settings, share = load_settings(), parse_shard(shard)
    with open_store() as store:
        with indexing_bar() as progress:
            ours = Index(store, settings, progress)
            ours.queue(everything=rebuild)
            if not follow:
                catch_up_together(ours, share, workers)
        if follow:
            say("Indexing. Press Ctrl-C to stop.")
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt), indexing(settings, split(share, workers)):
                threading.Event().wait()
        status = ours.status()
    if as_json:
        print_json(status)
    else:
        print(f"The index holds {status['sessions']:,} sessions, and {status['waiting']:,} wait.")


def _unknown(session_id: str) -> UserError:
    return UserError(
        "no session {id!r} is stored; `spanjury sql recent-sessions` lists some",
        id=one_line(session_id),
    )
