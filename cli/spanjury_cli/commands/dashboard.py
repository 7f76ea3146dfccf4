"""`spanjury dashboard`."""

from pathlib import Path
from typing import Annotated

import typer

from spanjury_cli.output import say

app = typer.Typer()

ConfigFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Default: ./otel-config.yaml, if it exists.")
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the dashboard's link.")]


@app.command()
def dashboard(
    host: Annotated[str, typer.Option(help="Beyond loopback, set SPANJURY_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8501,
    config: ConfigFile = None,
    no_browser: NoBrowser = False,
) -> None:
    """Serve the dashboard alone, without the collector."""
    from contextlib import suppress

    from spanjury_collector.server.config import configured_token
    from spanjury_dashboard.launch import access_with, listen, open_in_browser, url_of

    access = access_with(configured_token(config))
    with listen(host, port, access) as listener, suppress(KeyboardInterrupt):
        link = access.link(url_of(listener))
        say(f"Dashboard: {link} (Ctrl-C stops it)")
        if not no_browser:
            open_in_browser(link)
        from spanjury_dashboard.server import serve

        serve(listener, access)
