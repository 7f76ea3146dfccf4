"""`spanjury demo`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    dashboard: Annotated[bool, typer.Option(help="Open the dashboard afterwards.")] = True,
    port: Annotated[int, typer.Option(help="The dashboard's. [default: 8501, or a free one]")] = 0,
) -> None:
    """Evaluate the example agent, healthy and then with planted faults."""
    from spanjury_cli.demo import evaluate_example, show_dashboard
    from spanjury_collector.store import open_store

    with open_store() as store:
        evaluate_example(store)
        if dashboard:
            show_dashboard(port)
