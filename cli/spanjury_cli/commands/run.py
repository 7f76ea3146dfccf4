"""The commands that score cases: `run`, `runs resume` and `runs rescore`. Also their set-up."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from spanjury_cli.commands.options import Cassette, RecordFlag, Reference
from spanjury_cli.output import JsonFlag, print_json, reserve_stdout, say
from spanjury_collector.errors import UserError

if TYPE_CHECKING:
    from spanjury_collector.store import Store
    from spanjury_evaluator.domain.request import RunRequest
    from spanjury_evaluator.domain.run import FullRun
    from spanjury_evaluator.domain.settings.file import Settings
    from spanjury_evaluator.services.recheck import LiveAgent
    from spanjury_evaluator.services.runs.runner import Progress

app = typer.Typer()
runs = typer.Typer()

Scope = Annotated[str | None, Option(help="A dataset type or a mode. [default: FULL]")]
Metrics = Annotated[list[str] | None, Option("--metric", help="Score only this. Repeatable.")]
Profile = Annotated[str | None, Option(help="rubric: rate five dimensions from 1 to 5.")]
JudgeModel = Annotated[str | None, Option(help="In place of SPANJURY_JUDGE_MODEL.")]
Datasets = Annotated[
    list[Path] | None, Option("--dataset", help="A case file or folder. Repeatable.")
]
Graph = Annotated[str | None, Option(help="One of the configured agent's graphs.")]
Concurrency = Annotated[int | None, Option(help="Cases at once. [default: 3]")]
Repeats = Annotated[int, Option(help="Play each case this many times.")]
Name = Annotated[str | None, Option(help="A name to find the run by.")]


def request_from(context: typer.Context) -> "RunRequest":
    """The request that a command's options spell out, each under the name of its field."""
    from spanjury_evaluator.domain.request import RunRequest, parse_request

    given = {name: value for name, value in context.params.items() if value is not None}
    return parse_request({name: given[name] for name in RunRequest.model_fields if name in given})


@app.command()
def run(
    context: typer.Context,
    agent: Annotated[
        str | None, Option(help="file.py:function, module:function, a URL or a configured name.")
    ] = None,
    datasets: Datasets = None,
    python: Annotated[
        Path | None, Option(help="The agent's interpreter. [default: its project's, else ours]")
    ] = None,
    recorded: Annotated[
        bool, Option("--recorded", help="Score stored sessions, by each case's sessionId.")
    ] = False,
    scope: Scope = None,
    metrics: Metrics = None,
    profile: Profile = None,
    graph: Graph = None,
    variant: Annotated[str | None, Option(help="One of the configured agent's variants.")] = None,
    mocks: Annotated[
        list[Path] | None, Option(help="A mock file. [default: those beside the datasets]")
    ] = None,
    mcp_proxies: Annotated[
        list[str] | None, Option("--mcp-proxy", help="The URL of a `spanjury mcp-proxy`.")
    ] = None,
    cassette: Cassette = None,
    record: RecordFlag = False,
    judge_model: JudgeModel = None,
    concurrency: Concurrency = None,
    repeats: Repeats = 1,
    timeout: Annotated[float | None, Option(help="Seconds a case. [default: 120]")] = None,
    retries: Annotated[
        int | None, Option(help="After a time-out or transport error. [default: 2]")
    ] = None,
    name: Name = None,
    detach: Annotated[bool, Option("--detach", help="Start it, print its id and return.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Replay cases against an agent, score them and name what broke."""
    from spanjury_evaluator.services.settings import load_settings

    request, settings = request_from(context), load_settings()
    if not detach:
        from spanjury_evaluator.services.runs.planning import plan_run
        from spanjury_evaluator.services.runs.tasks import execute_plan

        plan = plan_run(request, settings)
        live = None
        if settings.gate:
            from spanjury_evaluator.services.recheck import LiveAgent

            live = LiveAgent(plan)
        _carry_out(lambda store, bar: execute_plan(store, plan, bar), settings, as_json, live)
        return
    from spanjury_collector.store import open_store
    from spanjury_evaluator.services.runs.background import submit

    with open_store() as store:
        started = submit(store, request, settings)
    print_json(started) if as_json else print(started.id)
    say(f"Follow it with `spanjury runs show {started.id} --wait`.")


@app.command("model-proxy")
def model_proxy(
    upstream: Annotated[str, Option(help="The model's base URL. Nothing goes anywhere else.")],
    port: Annotated[int, Option(min=0, max=65535, help="On loopback.")] = 4320,
) -> None:
    """Trace, record or replay the model calls of an agent in any language.

    Point the agent's base URL at it. Runs on the same home find it by themselves.
    """
    from spanjury_evaluator.services.model_proxy import run_model_proxy

    run_model_proxy(upstream, port)


@runs.command()
def resume(reference: Reference = "latest", as_json: JsonFlag = False) -> None:
    """Finish a run that was cancelled, stopped or killed."""
    from spanjury_evaluator.services.history import open_history
    from spanjury_evaluator.services.recheck import LiveAgent
    from spanjury_evaluator.services.runs import tasks

    with open_history() as history:
        found = history.find(reference)
        settings = tasks.settings_of(found)  # its gate, too
        # A run that was done already is not played again: its agent may have changed since.
        replays = settings.gate and found.status != "done"
        live = LiveAgent(tasks.plan_of(found, settings)) if replays else None
        _carry_out(lambda store, bar: tasks.resume(store, found.id, bar), settings, as_json, live)


@runs.command()
def rescore(
    reference: Reference = "latest",
    metrics: Metrics = None,
    profile: Profile = None,
    judge_model: JudgeModel = None,
    name: Name = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a run's traces again, as a new run, without calling the agent."""
    from spanjury_evaluator.services.runs import tasks
    from spanjury_evaluator.services.settings import load_settings

    given = {"metrics": metrics, "profile": profile, "judge_model": judge_model, "name": name}
    changes = {key: value for key, value in given.items() if value}
    settings = load_settings()
    _carry_out(
        lambda store, bar: tasks.rescore(store, reference, changes, settings, bar),
        settings,
        as_json,
    )


def _carry_out(
    work: Callable[["Store", "Progress"], "FullRun"],
    settings: "Settings",
    as_json: bool,
    agent: "LiveAgent | None" = None,
) -> None:
    """Show a run's progress and result, and exit as its status and the gate say.

    With the run's `agent`, the gate may play cases again.
    """
    from spanjury_cli.render.progress import progress_bar
    from spanjury_cli.render.run import print_summary
    from spanjury_collector.store import open_store

    results, gated = reserve_stdout(), None
    with open_store() as store:
        with progress_bar() as progress:
            done = work(store, progress)
        try:
            if settings.gate and done.status == "done":
                from spanjury_evaluator.services.history import History
                from spanjury_evaluator.services.recheck import gate_with_recheck

                with progress_bar() as progress:
                    agent = agent and replace(agent, progress=progress)
                    rules = settings.gate, settings.folder
                    done, gated = gate_with_recheck(History(store), done, *rules, agent)
        finally:  # a gate that cannot be applied must not hide the run
            with results:
                print_json(done) if as_json else print_summary(done)
    if done.status != "done":
        say(f"error: {done.message}" if done.message else "Cancelled.")
        say(f"Finished cases are kept. Go on with `spanjury runs resume {done.id}`.")
        raise typer.Exit(130 if done.status == "cancelled" else 2)
    if gated:
        from spanjury_cli.render.analysis import print_gate
        from spanjury_evaluator.present.gate import GateView

        print_gate(GateView(gated), stderr=True)
    raise typer.Exit(int(gated is not None and not gated.passed))


@app.command()
def init(
    agent: Annotated[str, Option(help="file.py:function, or a URL.")] = "agent.py:answer",
) -> None:
    """Write a starter spanjury.yaml and a first case file."""
    import json
    from importlib.resources import files

    from spanjury_collector.files import write_file

    if Path("spanjury.yaml").exists():
        raise UserError("spanjury.yaml is already here")
    for name in ("spanjury.yaml", "cases.yaml"):
        if not Path(name).exists():
            text = (files("spanjury_cli") / "starter" / name).read_text("utf-8")
            write_file(Path(name), text.replace("TARGET", json.dumps(agent)))
            say(f"Wrote {name}")
    say("Put your own questions in cases.yaml, then try `spanjury run`.")
