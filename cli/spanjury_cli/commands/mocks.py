"""`spanjury mcp-proxy`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command("mcp-proxy")
def mcp_proxy(
    upstream: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[URL | -- COMMAND...]", help="The MCP server. Optional with --replay."
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Serve HTTP on this loopback port: /mcp and /sse."),
    ] = None,
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Serve standard input too. The default without --port.")
    ] = False,
    record: Annotated[Path | None, typer.Option(help="Write real calls to this mock file.")] = None,
    replay: Annotated[
        Path | None, typer.Option(help="Answer from this mock file. No real tool is called.")
    ] = None,
    mock: Annotated[
        str | None, typer.Option(help="The entry to replay, where the file has several.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(help="'Name: value' to send to the MCP server's URL.")
    ] = None,
) -> None:
    """Trace, record or mock an MCP server's tools, for an agent in any language."""
    from spanjury_evaluator.services.mcp_proxy import ProxyOptions, run_proxy

    run_proxy(ProxyOptions(upstream or (), header or (), port, stdio, record, replay, mock))
