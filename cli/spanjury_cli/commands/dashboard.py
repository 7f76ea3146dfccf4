"""`spanjury dashboard`."""

from typing import Annotated

import typer

from spanjury_cli.output import say

app = typer.Typer()


@app.command()
def dashboard(
    host: Annotated[str, typer.Option(help="Beyond loopback, set SPANJURY_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8501,
) -> None:
    """Serve the dashboard alone, without the collector."""
    import os
    from contextlib import suppress

    from spanjury_dashboard.launch import listen, url_of

    token = os.environ.get("SPANJURY_TOKEN", "").strip()
    with listen(host, port, token) as listener, suppress(KeyboardInterrupt):
        say(f"Dashboard: {url_of(listener)} (Ctrl-C stops it)")
        from spanjury_dashboard.server import serve

        serve(listener, token)
