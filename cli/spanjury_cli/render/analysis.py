"""Comparisons, gates, variants and trends in the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import bar, interval, new_table, number_columns, print_whole
from spanjury_evaluator.analysis import wording
from spanjury_evaluator.analysis.compare import Comparison, Flip
from spanjury_evaluator.analysis.figures import Figure, Unit, show, show_change
from spanjury_evaluator.analysis.gate import GateResult, gate_run
from spanjury_evaluator.analysis.trends import TrendPoint
from spanjury_evaluator.phrases import and_more, listing
from spanjury_evaluator.runs.archive import Archive
from spanjury_evaluator.runs.model import FullRun, Run

if TYPE_CHECKING:
    from spanjury_evaluator.analysis.experiment import Experiment
    from spanjury_evaluator.settings import Settings

MOST_LISTED = 5
STYLES = {"worse": "red", "fewer scored": "yellow", "better": "green"}


def print_comparison(comparison: Comparison) -> None:
    out = console()
    out.print(f"Run {comparison.new_id} against {comparison.base_id}", style="bold")
    out.print(f"{wording.counts(comparison)}\n")
    metric, *figures, result = wording.COLUMNS
    table = new_table(metric, *number_columns(*figures), result)
    for cells in wording.change_rows(comparison):
        table.add_row(*map(one_line, cells), style=STYLES.get(cells[-1]))
    print_whole(out, table)
    _print_flips(out, "Newly failing", comparison.newly_failing, "red")
    _print_flips(out, "Newly fixed", comparison.newly_fixed, "green")
    out.print()
    for title, ids in (("Added", comparison.added), ("Removed", comparison.removed)):
        if ids:
            out.print(one_line(f"{title}: {listing(ids, 20)}", None))
    for note in comparison.notes:
        out.print(one_line(note, None), style="yellow")
    doubtful = comparison.notes or wording.caveats(comparison)
    colour = "red" if comparison.regression else "yellow" if doubtful else "green"
    out.print(one_line(wording.headline(comparison), None), style=f"bold {colour}")


def _print_flips(
    out: Console, title: str, by_module: Mapping[str, Sequence[Flip]], colour: str
) -> None:
    for module, flips in by_module.items():
        out.print(Text.assemble(f"\n{title}: ", (one_line(module), colour), f" ({len(flips)})"))
        for flip in flips[:MOST_LISTED]:
            out.print("  " + one_line(f"{flip.id}: {flip.evidence}", 200))
        if more := and_more(len(flips), MOST_LISTED):
            out.print(f" {more}", style="dim")


def print_gate(result: GateResult, *, stderr: bool = False) -> None:
    out = console(stderr=stderr)
    table = Table(Column(no_wrap=True), Column(no_wrap=True), box=None, show_header=False)
    for check in result.worth_showing:
        mark = Text("pass", "green") if check.passed else Text("FAIL", "bold red")
        table.add_row(mark, one_line(check.name), one_line(check.message))
    out.print(table)
    for note in result.comparison.notes if result.comparison else ():
        out.print(one_line(note, None), style="yellow")
    # Too few new failures to stop the gate are still worth a look.
    if not result.passed or (result.comparison and result.comparison.broken):
        for line in result.culprits:
            out.print(one_line(line))
    verdict, style = ("passed", "bold green") if result.passed else ("failed", "bold red")
    held = len(result.checks) - len(result.failures)
    out.print(f"The gate {verdict}: {held} of {len(result.checks)} checks hold.", style=style)


def enforce_gate(archive: Archive, run: FullRun, settings: "Settings") -> None:
    """Exit 1 if the settings have a gate and the run fails it."""
    if settings.gate:
        result = gate_run(archive, run, settings.gate, settings.folder)
        print_gate(result, stderr=True)
        if not result.passed:
            raise typer.Exit(1)


def print_baselines(baselines: Mapping[str, Run]) -> None:
    if not baselines:
        print("No baselines yet. Name the latest run with `spanjury baseline set NAME`.")
        return
    table = new_table("Baseline", "Run", "Started", "Agent", *number_columns("Passed"))
    for name, run in baselines.items():
        started = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}"
        passed = f"{run.summary.passed}/{run.summary.total}"
        table.add_row(one_line(name), run.id, started, one_line(run.agent), passed)
    print_whole(console(), table)


def print_variants(experiment: "Experiment") -> None:
    """A column for each variant."""
    variants, cost_name = experiment.variants, experiment.cost_name
    unit: Unit = "usd" if cost_name == "usd" else "number"
    changes = [experiment.against_first.get(variant.run_id) for variant in variants]
    rows = {
        "Passed": [f"{v.passed}/{v.total}" for v in variants],
        "Unscored": [str(v.missing or "") for v in variants],
        "Pass rate": [show(v.pass_rate, "share") for v in variants],
        "  95% interval": [interval(v.low, v.high) for v in variants],
        "  against the first": [
            f"{show_change(c.change, 'share')}, {c.outcome}" if c else "" for c in changes
        ],
        f"Cost a request ({cost_name or 'unknown'})": [show(v.cost, unit) for v in variants],
        "Latency, mean": [show(v.latency_ms, "ms") for v in variants],
        "  p95": [show(v.p95_ms, "ms") for v in variants],
        "Beaten by": [one_line(", ".join(v.beaten_by)) for v in variants],
        "Run": [v.run_id for v in variants],
    }
    table = new_table("", *number_columns(*(one_line(variant.label) for variant in variants)))
    for title, cells in rows.items():
        if any(cells):
            table.add_row(title, *cells, style="red" if title == "Beaten by" else None)
    out = console()
    print_whole(out, table)
    if any(variant.beaten_by for variant in variants):
        out.print("\nBeaten: another is no worse in quality, cost or latency, and better in one.")
    else:
        out.print("\nNo variant is beaten on quality, cost and latency together.")


def print_trend(name: str, points: Sequence[TrendPoint]) -> None:
    if not points:
        print("No finished run matches. `spanjury runs list` shows the runs.")
        return
    figures = number_columns(one_line(name), "95% interval")
    table = new_table("Run", "Started", "Name", *figures, "")
    top = max((point.figure.value for point in points if point.figure), default=0)
    for point in points:
        label = one_line(point.name or point.variant or point.git_revision or "", 30)
        started = f"{point.created_at.astimezone():%m-%d %H:%M}"
        run = point.run_id + ("*" if point.break_before else "")
        table.add_row(run, started, label, *_plot(point.figure, top))
    out = console()
    print_whole(out, table)
    for point in points:
        if point.break_before:
            out.print(one_line(f"* {point.run_id} and the run before: {point.break_before}"))


def _plot(figure: Figure | None, top: float) -> tuple[str | Text, ...]:
    if figure is None:
        return ("n/a",)
    length = figure.value / (1 if figure.unit == "share" else top or 1)
    between = interval(figure.low, figure.high, figure.unit)
    return show(figure.value, figure.unit), between, bar(length)
