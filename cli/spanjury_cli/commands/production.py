"""Sampling production, turning its failures into cases, and serving coding assistants."""

from pathlib import Path
from typing import Annotated

import typer

from spanjury_cli.output import JsonFlag, one_line, print_json, say
from spanjury_collector.errors import UserError

app = typer.Typer()


@app.command()
def sample(
    once: Annotated[bool, typer.Option("--once", help="Make one pass and stop.")] = False,
    rate: Annotated[
        float | None, typer.Option(metavar="R", help="The share to draw, from 0 to 1. Default: 0.1")
    ] = None,
    quiet_seconds: Annotated[
        float | None,
        typer.Option(metavar="N", help="The silence after which a session is over. Default: 60"),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Make one pass, and redo earlier results too.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Make one pass; print a run.")] = False,
) -> None:
    """Score a sample of the production sessions that have no result yet."""
    import asyncio
    import logging
    import signal
    from contextlib import suppress

    from spanjury_cli.render.indexing import catch_up
    from spanjury_cli.render.production import print_pass, say_scored
    from spanjury_collector.store import open_store
    from spanjury_evaluator.domain.settings.sampling import SamplingSettings
    from spanjury_evaluator.services.production.service import keep_sampling, sample_once
    from spanjury_evaluator.services.settings import load_settings

    settings = load_settings()
    sampling = (settings.sampling or SamplingSettings()).overridden(rate, quiet_seconds)
    settings = settings.model_copy(update={"sampling": sampling})
    logging.basicConfig(format="%(message)s")
    logging.getLogger("spanjury_evaluator.services.production").setLevel(logging.INFO)
    with open_store() as store:
        catch_up(store, settings)
        if once or again or as_json:
            run = asyncio.run(sample_once(store, settings, again=again))
            print_json(run) if as_json else print_pass(run, sampling)
            return
        say(f"Sampling {sampling.rate * 100:g}% of sessions. Press Ctrl-C to stop.")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            asyncio.run(keep_sampling(store, settings, say_scored))


@app.command()
def alerts(as_json: JsonFlag = False) -> None:
    """List production alerts, those that are firing first."""
    from spanjury_cli.render.production import print_alerts
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.production.alerts import list_alerts

    with open_store() as store:
        found = list_alerts(store)
    print_json(found) if as_json else print_alerts(found)


@app.command()
def disagreements(
    days: Annotated[float, typer.Option(min=0, max=10_000, help="How far back to look.")] = 7,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 25,
    as_json: JsonFlag = False,
) -> None:
    """List sessions that passed but were rated badly, or failed but were rated well."""
    from datetime import timedelta

    from spanjury_cli.render.indexing import catch_up
    from spanjury_cli.render.production import print_disagreements
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.production import browse
    from spanjury_evaluator.services.production.window import Window
    from spanjury_evaluator.services.settings import load_settings

    with open_store() as store:
        catch_up(store, load_settings())
        page = browse.disagreements(store, Window.last(timedelta(days=days)), limit=limit)
    print_json(page.items) if as_json else print_disagreements(page)


@app.command("to-case")
def to_case(
    sessions: Annotated[list[str] | None, typer.Argument(metavar="SESSION_ID...")] = None,
    sql: Annotated[
        str | None, typer.Option(metavar="QUERY", help="A query with a SessionId column.")
    ] = None,
    issue: Annotated[
        str | None, typer.Option(metavar="ID", help="A few unlike sessions of this issue.")
    ] = None,
    contains: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="What the last answer must contain.")
    ] = None,
    not_contains: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="What it must not contain.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A good last answer, for the judge.")
    ] = None,
    dataset: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file that the drafts are meant for.")
    ] = None,
    each: Annotated[bool, typer.Option("--each", help="Do not group similar failures.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn production sessions into draft cases, with mocks of their real tool results."""
    from spanjury_cli.render.indexing import indexing_bar
    from spanjury_cli.render.production import print_drafted
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.index import Index
    from spanjury_evaluator.services.production.drafting import draft_cases, sessions_from
    from spanjury_evaluator.services.production.issue_cases import unlike_sessions
    from spanjury_evaluator.services.settings import load_settings

    if sum(map(bool, (sessions, sql, issue))) != 1:
        raise UserError("give session ids, --issue or --sql")
    stated = {
        "expected_contains": contains,
        "expected_not_contains": not_contains,
        "reference_output": reference,
    }
    expectations = {name: value for name, value in stated.items() if value}
    settings = load_settings()
    with open_store() as store:
        with indexing_bar() as progress:
            index = Index(store, settings, progress)
            ids = sessions or (
                unlike_sessions(index, issue) if issue else sessions_from(index, sql or "")
            )
        drafted = draft_cases(
            store,
            ids,
            settings,
            dataset=dataset,
            expectations=expectations,
            grouped=not (each or issue),
        )
    faults = [one_line(f"{id}: {why}") for id, why in drafted.left_out.items()]
    if faults and not drafted.groups:
        raise UserError("; ".join(faults[:5]))
    for fault in faults:
        say(f"warning: left out {fault}")
    print_json(drafted) if as_json else print_drafted(drafted, labelled=bool(expectations))


@app.command()
def mcp() -> None:
    """Offer issues, runs, failures, traces and SQL to a coding assistant, read-only, over stdio."""
    from spanjury_collector.store import open_store
    from spanjury_evaluator.assistant import assistant_server
    from spanjury_evaluator.services.settings import load_settings

    rules = load_settings().traces
    with open_store() as store:
        assistant_server(store, rules).run()
