"""Comparisons, gates, variants and trends in the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import bar, interval, new_table, number_columns, print_whole
from spanjury_evaluator.analysis import wording
from spanjury_evaluator.analysis.compare import Comparison, Flip
from spanjury_evaluator.analysis.figures import Figure, Unit, show, show_change
from spanjury_evaluator.analysis.gate import GateResult
from spanjury_evaluator.analysis.trends import TrendPoint
from spanjury_evaluator.domain.listing import and_more, listing
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.present.comparison import ComparisonView, replay_note, view_of

if TYPE_CHECKING:
    from spanjury_evaluator.services.experiment import Experiment

MOST_LISTED = 5
STYLES = {"worse": "red", "inconclusive": "yellow", "fewer scored": "yellow", "better": "green"}
TONES = {"fail": "red", "inconclusive": "yellow", "unscored": "yellow", "pass": "green"}
VERDICTS = {
    "passed": ("passed", "green"),
    "failed": ("failed", "red"),
    "inconclusive": ("is inconclusive", "yellow"),
}


def print_comparison(comparison: Comparison) -> None:
    out, view = console(), view_of(comparison)
    out.print(f"Run {comparison.new_id} against {comparison.base_id}", style="bold")
    out.print(f"{wording.counts(comparison)}\n")
    metric, *figures, result = wording.COLUMNS
    table = new_table(metric, *number_columns(*figures), result)
    for cells in map(wording.change_row, view.rows):
        table.add_row(*map(one_line, cells), style=STYLES.get(cells[-1]))
    print_whole(out, table)
    _print_flips(out, "Newly failing", comparison.newly_failing, "red")
    _print_flips(out, "Newly fixed", comparison.newly_fixed, "green")
    out.print()
    for title, ids in (("Added", comparison.added), ("Removed", comparison.removed)):
        if ids:
            out.print(one_line(f"{title}: {listing(ids, 20)}", None))
    _print_caveats(out, view)
    out.print(one_line(str(view.headline), None), style=f"bold {TONES[view.tone]}")


def _print_caveats(out: Console, view: ComparisonView) -> None:
    for caveat in view.caveats:
        out.print(one_line(str(caveat), None), style="yellow")


def _print_flips(
    out: Console, title: str, by_module: Mapping[str, Sequence[Flip]], colour: str
) -> None:
    for module, flips in by_module.items():
        out.print(Text.assemble(f"\n{title}: ", (one_line(module), colour), f" ({len(flips)})"))
        for flip in flips[:MOST_LISTED]:
            again = f" ({note})" if (note := replay_note(flip)) else ""
            out.print("  " + one_line(f"{flip.id}{again}: {flip.evidence}", 200))
        if more := and_more(len(flips), MOST_LISTED):
            out.print(f" {more}", style="dim")


def print_gate(result: GateResult, *, stderr: bool = False) -> None:
    out = console(stderr=stderr)
    table = Table(Column(no_wrap=True), Column(no_wrap=True), box=None, show_header=False)
    for check in result.worth_showing:
        mark = Text("pass", "green") if check.passed else Text("FAIL", "bold red")
        table.add_row(mark, one_line(check.name), one_line(check.message))
    out.print(table)
    if result.comparison:
        _print_caveats(out, view_of(result.comparison))
    # Too few new failures to stop the gate are still worth a look.
    if not result.passed or (result.comparison and result.comparison.broken):
        for line in result.culprits:
            out.print(one_line(line))
    verdict, colour = VERDICTS[result.verdict]
    held = len(result.checks) - len(result.failures)
    out.print(
        f"The gate {verdict}: {held} of {len(result.checks)} checks hold.", style=f"bold {colour}"
    )


def print_baselines(baselines: Mapping[str, Run]) -> None:
    if not baselines:
        print("No baselines yet. Name the latest run with `spanjury baseline set NAME`.")
        return
    table = new_table("Baseline", "Run", "Started", "Agent", *number_columns("Passed"))
    for name, run in baselines.items():
        started = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}"
        passed = "/".join(map(str, run.passed_of))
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
            f"{show_change(c.change, 'share')}, {wording.result_of(c)}" if c else ""
            for c in changes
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
