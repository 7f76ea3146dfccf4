"""`spanjury demo`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    dashboard: Annotated[bool, typer.Option(help="Open the dashboard afterwards.")] = True,
    port: Annotated[int, typer.Option(help="The dashboard's. [default: 8501, or a free one]")] = 0,
) -> None:
    """Find and prove a recorded model's mistake, then find an example's planted faults."""
    from spanjury_cli.demo import evaluate_example, prove_real_mistake, show_dashboard
    from spanjury_collector.store import open_store

    with open_store() as store:
        prove_real_mistake(store)
        evaluate_example(store)
        if dashboard:
            show_dashboard(port)
