"""`spanjury compare`, `gate`, `baseline`, `ab`, `trend` and `report`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from spanjury_cli.commands.options import Reference
from spanjury_cli.commands.run import (
    Concurrency,
    Datasets,
    Graph,
    JudgeModel,
    Metrics,
    Profile,
    Repeats,
    Scope,
    request_from,
)
from spanjury_cli.help import Commands
from spanjury_cli.output import JsonFlag, print_json, say
from spanjury_collector.errors import UserError
from spanjury_collector.files import write_file

app = typer.Typer()
baseline = typer.Typer(cls=Commands, help="Name the runs that others are measured against.")
app.add_typer(baseline, name="baseline", no_args_is_help=True)

ANY_RUN = "An id or its start, a name, a baseline, latest, or an exported file."
RunOrFile = Annotated[str, Argument(metavar="RUN", help=ANY_RUN)]


class Language(StrEnum):
    EN = "en"
    ZH = "zh"


@app.command()
def compare(
    base: Annotated[str, Argument(metavar="BASE", help=ANY_RUN)],
    new: Annotated[str, Argument(metavar="NEW", help="Likewise. [default: latest]")] = "latest",
    as_json: JsonFlag = False,
) -> None:
    """Compare two runs case by case. Exits 1 on a regression, or if it is inconclusive."""
    from spanjury_evaluator.services.comparing import archive_for
    from spanjury_evaluator.services.history import compare_runs
    from spanjury_evaluator.services.settings import load_settings

    settings = load_settings()
    with archive_for(base, new) as archive:
        comparison = compare_runs(archive, base, new, settings)
    if as_json:
        print_json(comparison)
    else:
        from spanjury_cli.render.analysis import print_comparison
        from spanjury_evaluator.present.comparison import view_of

        print_comparison(view_of(comparison))
    if not comparison.regression and not comparison.pass_rate.cases:
        raise UserError("there is nothing to compare; resume or rescore the run that has no scores")
    raise typer.Exit(int(comparison.regression or comparison.inconclusive))


@app.command()
def gate(
    reference: RunOrFile = "latest",
    baseline: Annotated[str | None, Option(help="In place of gate.baseline.")] = None,
    junit: Annotated[Path | None, Option(help="Write the checks as JUnit XML.")] = None,
    markdown: Annotated[Path | None, Option(help="Write a summary for a pull request.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a run against its baseline and the thresholds in spanjury.yaml. Exits 1 if it fails."""
    from spanjury_cli.render.analysis import print_gate
    from spanjury_evaluator.present import ci
    from spanjury_evaluator.present.gate import GateView
    from spanjury_evaluator.services.comparing import (
        archive_for,
        baseline_of,
        gate_run,
        gate_settings,
        load_outcomes,
    )
    from spanjury_evaluator.services.settings import load_settings

    if baseline == "":  # an unset variable in a CI script must not switch the comparison off
        raise UserError("--baseline is empty")
    settings = load_settings()
    rules = gate_settings(settings.gate, {"baseline": baseline} if baseline else {})
    folder = Path() if baseline else settings.folder
    with archive_for(reference, baseline_of(rules, folder)) as archive:
        result = gate_run(archive, load_outcomes(archive, reference), rules, folder)
    for path, write in ((junit, ci.junit), (markdown, ci.markdown)):
        if path:
            _write(path, write(result))
    print_json(result) if as_json else print_gate(GateView(result))
    raise typer.Exit(0 if result.passed else 1)


@baseline.command("set")
def set_baseline(name: str, reference: Reference = "latest") -> None:
    """Give a finished run a name, or move the name to it."""
    from spanjury_evaluator.services import baselines
    from spanjury_evaluator.services.history import open_history

    with open_history() as history:
        run = baselines.set_baseline(history, name, reference)
    say(f"Baseline {name} is run {run.id}: {run.summary.passed} of {run.summary.total} passed.")


@baseline.command("list")
def list_baselines(as_json: JsonFlag = False) -> None:
    """List the baselines."""
    from spanjury_cli.render.analysis import print_baselines
    from spanjury_evaluator.services import baselines
    from spanjury_evaluator.services.history import open_history

    with open_history() as history:
        found = baselines.list_baselines(history)
    print_json(found) if as_json else print_baselines(found)


@baseline.command("remove")
def remove_baseline(name: str) -> None:
    """Forget a name. Its run stays."""
    from spanjury_evaluator.services import baselines
    from spanjury_evaluator.services.history import open_history

    with open_history() as history:
        baselines.remove_baseline(history, name)


@app.command()
def ab(
    context: typer.Context,
    agents: Annotated[
        list[str] | None, Option("--agent", help="A target or a configured name. Repeatable.")
    ] = None,
    variants: Annotated[
        list[str] | None, Option("--variant", help="Repeatable. [default: all of the agent's]")
    ] = None,
    datasets: Datasets = None,
    scope: Scope = None,
    metrics: Metrics = None,
    profile: Profile = None,
    graph: Graph = None,
    judge_model: JudgeModel = None,
    concurrency: Concurrency = None,
    repeats: Repeats = 1,
    as_json: JsonFlag = False,
) -> None:
    """Run the same cases over several variants or agents, and show them side by side."""
    from spanjury_cli.render.analysis import print_variants
    from spanjury_cli.render.progress import progress_bar
    from spanjury_collector.store import open_store
    from spanjury_evaluator.present.variants import VariantsView
    from spanjury_evaluator.services.experiment import contestants, run_variants
    from spanjury_evaluator.services.settings import load_settings

    settings = load_settings()
    requests = contestants(request_from(context), agents or [], variants or [], settings)
    with open_store() as store, progress_bar() as progress:
        experiment = run_variants(store, requests, settings, progress)
    view = VariantsView(experiment, experiment.against_first)
    print_json(experiment) if as_json else print_variants(view)


@app.command()
def trend(
    name: Annotated[
        str, Argument(metavar="METRIC", help="Such as faithfulness, usd or end_to_end_ms.p95.")
    ] = "pass_rate",
    agent: Annotated[str | None, Option(help="Only this agent's runs.")] = None,
    scope: Annotated[str | None, Option(help="Only runs of this scope.")] = None,
    limit: Annotated[int, Option(min=1, help="How many of the newest runs.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """Follow one metric across runs."""
    from spanjury_cli.render.analysis import print_trend
    from spanjury_evaluator.present.trend import TrendView
    from spanjury_evaluator.services.history import open_history

    with open_history() as history:
        view = TrendView(history.listing(agent, scope, limit).items, name)
    print_json(view.points) if as_json else print_trend(view)


@app.command()
def report(
    reference: RunOrFile = "latest",
    outputs: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            help="A .md or .html file, or - to print Markdown. Repeatable."
            " [default: report-ID.md and report-ID.html]",
        ),
    ] = None,
    lang: Annotated[Language, Option(case_sensitive=False)] = Language.EN,
) -> None:
    """Write a run up as Markdown and as one self-contained HTML page."""
    from spanjury_evaluator.present.report.render import form_of, render
    from spanjury_evaluator.services.comparing import archive_for
    from spanjury_evaluator.services.runs.exchange import load_run, parse_run
    from spanjury_evaluator.services.settings import load_settings

    grades = load_settings().report.grades
    with archive_for(reference) as archive:
        if archive:
            run = load_run(archive, reference)
        else:
            run = parse_run(Path(reference).read_bytes(), reference)
        stem = "".join(filter(str.isalnum, run.id))  # an exported file may say anything
        paths = outputs or [Path(f"report-{stem}{suffix}") for suffix in (".md", ".html")]
        pages = {p: render(run, form_of(p), lang, grades=grades, archive=archive) for p in paths}
    for path, page in pages.items():
        _write(path, page)


def _write(path: Path, text: str) -> None:
    if str(path) == "-":
        print(text, end="")
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, text)
    say(f"Wrote {path}")
