"""Receiving spans, and looking after the store."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from spanjury_cli.commands.dashboard import ConfigFile, NoBrowser
from spanjury_cli.output import JsonFlag, one_line, print_json, say
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase, lines

app = typer.Typer()


@app.command()
def serve(
    config: ConfigFile = None,
    grpc_port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 4317.")] = None,
    http_port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 4318.")] = None,
    dashboard_port: Annotated[int, typer.Option(min=0, max=65535)] = 8501,
    no_dashboard: Annotated[bool, typer.Option("--no-dashboard", help="Do not start it.")] = False,
    no_browser: NoBrowser = False,
) -> None:
    """Receive OpenTelemetry spans and logs, sample them, and show the dashboard."""
    import os
    import signal
    import threading
    from contextlib import ExitStack

    from spanjury_collector.server import load_config, receiving
    from spanjury_collector.server.receivers import check_ports, keep_freed_memory
    from spanjury_collector.store import open_store
    from spanjury_collector.store.erasure import set_retention
    from spanjury_dashboard.launch import dashboard, open_in_browser
    from spanjury_evaluator.api import routes
    from spanjury_evaluator.services.index.service import indexing
    from spanjury_evaluator.services.settings import load_settings

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    settings = load_config(config, grpc_port=grpc_port, http_port=http_port)
    evaluation = load_settings()
    check_ports(settings)
    keep_freed_memory()
    if url := settings.exporters.clickhouse.url:
        if not os.environ.get("SPANJURY_CLICKHOUSE_URL"):
            say("Other commands reach this ClickHouse only if SPANJURY_CLICKHOUSE_URL is set.")
        os.environ["SPANJURY_CLICKHOUSE_URL"] = url  # for the dashboard, the sampler and runs
    with ExitStack() as stack:
        store = stack.enter_context(open_store())
        set_retention(store, settings.exporters.clickhouse.ttl)
        page = None
        if not no_dashboard:
            like = settings.protocols.http or settings.protocols.grpc
            assert like
            tls = (like.tls.cert_file, like.tls.key_file) if like.tls else None
            page = stack.enter_context(dashboard(like.host, dashboard_port, settings.token, tls))
        listening = stack.enter_context(receiving(store, settings, routes(store)))
        stack.enter_context(indexing(evaluation))
        sampler = "off; run `spanjury sample`, or put `sampling: {rate: 0.1}` in spanjury.yaml"
        if evaluation.sampling:
            from spanjury_evaluator.services.production.service import sampling

            sampler = stack.enter_context(sampling(store, evaluation))
        places = {
            "OTLP/gRPC": listening.grpc,
            "OTLP/HTTP": listening.http,
            "Dashboard": page,
            "Sampler": sampler,
            "Store": store.connection,
        }
        say("\n".join(f"{name:<10} {place}" for name, place in places.items() if place))
        say("Ready. Press Ctrl-C to stop.")
        if page and not no_browser:
            open_in_browser(page)
        stop.wait()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait


@app.command("import")
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Files or folders. Their format is recognised."),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Load OTLP files, exports of Tempo, Jaeger, Langfuse or Phoenix, or chat transcripts."""
    from spanjury_collector.formats.reading import WHAT_IS_READ
    from spanjury_collector.store import open_store
    from spanjury_collector.store.importing import import_files

    with open_store() as store:
        done = import_files(store, files)
    if not done.stored.total():
        nothing = Phrase("found nothing to import. {formats}", formats=WHAT_IS_READ)
        raise UserError(lines(done.faults + done.warnings or [nothing]))
    for warning in done.warnings:
        say(f"warning: {warning}")
    spans, logs = done.stored["traces"], done.stored["logs"]
    if as_json:
        warnings, errors = list(map(str, done.warnings)), list(map(str, done.faults))
        print_json({"spans": spans, "logs": logs, "warnings": warnings, "errors": errors})
    else:
        print(f"Imported {spans:,} spans and {logs:,} log records.")
        if done.sessions:
            names = [one_line(name) for name in done.sessions[:5]]
            more = ", ..." if len(done.sessions) > 5 else ""
            print(f"Sessions: {', '.join(names)}{more} (`spanjury trace SESSION_ID` shows one)")
        print("Next: spanjury issues")
    if done.faults:
        raise UserError(lines(done.faults))


@app.command()
def delete(
    session: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A session or trace id. Repeatable.")
    ] = None,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Every session of this user. Repeatable.")
    ] = None,
) -> None:
    """Delete sessions for good: spans, logs, and the results and drafts made from them."""
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.erasure import delete_sessions
    from spanjury_evaluator.services.settings import load_settings

    if not session and not user:
        raise UserError("say what to delete with --session ID or --user ID")
    with open_store() as store:
        rows = delete_sessions(store, session or (), user or (), load_settings())
    print(f"Deleted {_rows(rows)}.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new zip file.")]) -> None:
    """Write every span, log, run and record to one file. `serve` may keep running."""
    from spanjury_collector.store.backup import back_up, open_to_back_up

    with open_to_back_up() as store:
        print(f"Wrote {_rows(back_up(store, file))} to {file}.")


@app.command()
def restore(file: Annotated[Path, typer.Argument(help="A file from `spanjury backup`.")]) -> None:
    """Add a backup's data to the store. What is there already is kept, and not doubled."""
    from spanjury_collector.store import backup, open_store

    with open_store() as store:
        print(f"Restored {_rows(backup.restore(store, file))}.")


@app.command()
def move(
    url: Annotated[
        str,
        typer.Argument(envvar="SPANJURY_CLICKHOUSE_URL", help="The server or cluster to move to."),
    ],
) -> None:
    """Copy the embedded store to a ClickHouse server. The home is left as it is."""
    from spanjury_collector.home import home_folder
    from spanjury_collector.store import backup, open_store

    if not (home_folder() / "store").is_dir():
        raise UserError("there is no store in {home}; set SPANJURY_HOME", home=home_folder())
    with open_store(url=url or "-") as target, open_store(url="") as source:
        print(f"Copied {_rows(backup.copy(source, target))} to {target.connection}.")
    say("Set SPANJURY_CLICKHOUSE_URL to use the server from now on.")


def _rows(counts: Mapping[str, int]) -> str:
    tables = ", ".join(f"{table} {count:,}" for table, count in counts.items() if count)
    total = sum(counts.values())
    return f"{total:,} {'row' if total == 1 else 'rows'} ({tables})" if tables else "no rows"
