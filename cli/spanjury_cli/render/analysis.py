"""Comparisons, gates, variants and trends in the terminal."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import COLOURS, bar, new_table, number_columns, print_whole
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.text import listing
from spanjury_evaluator.present.comparison import ComparisonView
from spanjury_evaluator.present.gate import GateView
from spanjury_evaluator.present.table import amount, between
from spanjury_evaluator.present.trend import TrendView
from spanjury_evaluator.present.variants import VariantsView

MOST_LISTED = 5
STYLES = {"worse": "red", "inconclusive": "yellow", "fewer scored": "yellow", "better": "green"}


def print_comparison(view: ComparisonView) -> None:
    out, comparison, changes = console(), view.comparison, view.table
    out.print(f"Run {comparison.new_id} against {comparison.base_id}", style="bold")
    out.print(f"{view.counts}\n")
    metric, *figures, result = map(str, changes.head)
    table = new_table(metric, *number_columns(*figures), result)
    for row in changes.rows:
        cells = (one_line(str(cell)) for cell in (row.name, *row.cells, row.note))
        table.add_row(*cells, style=STYLES.get(str(row.note)))
    print_whole(out, table)
    _print_flips(out, view, fixed=False)
    _print_flips(out, view, fixed=True)
    out.print()
    for title, ids in (("Added", comparison.added), ("Removed", comparison.removed)):
        if ids:
            out.print(one_line(f"{title}: {listing(ids, 20)}", None))
    _print_caveats(out, view.caveats)
    out.print(one_line(str(view.headline), None), style=f"bold {COLOURS[view.tone]}")


def _print_caveats(out: Console, caveats: Iterable[Phrase]) -> None:
    for caveat in caveats:
        out.print(one_line(str(caveat), None), style="yellow")


def _print_flips(out: Console, view: ComparisonView, *, fixed: bool) -> None:
    title, colour = ("Newly fixed", "green") if fixed else ("Newly failing", "red")
    for module, flips in view.flips(fixed=fixed).items():
        out.print(Text.assemble(f"\n{title}: ", (one_line(module), colour), f" ({len(flips)})"))
        for flip, note in flips[:MOST_LISTED]:
            again = f" ({note})" if note else ""
            out.print("  " + one_line(f"{flip.id}{again}: {flip.evidence}", 200))
            if flip.contrast:
                out.print("    " + one_line(flip.contrast.evidence, 300), style="cyan")
        if len(flips) > MOST_LISTED:
            out.print(f"  and {len(flips) - MOST_LISTED} more", style="dim")


def print_gate(view: GateView, *, stderr: bool = False) -> None:
    out = console(stderr=stderr)
    table = Table(Column(no_wrap=True), Column(no_wrap=True), box=None, show_header=False)
    for check in view.result.worth_showing:
        mark = Text("pass", "green") if check.passed else Text("FAIL", "bold red")
        table.add_row(mark, one_line(check.name), one_line(check.message))
    out.print(table)
    _print_caveats(out, view.caveats)
    for line in view.culprits:
        out.print(one_line(line, None))
    out.print(str(view.headline), style=f"bold {COLOURS[view.tone]}")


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


def print_variants(view: VariantsView) -> None:
    """A column for each variant."""
    head, rows = view.table.head, view.table.rows
    table = new_table("", *number_columns(*(one_line(str(row.title)) for row in rows)))
    for title, *cells in zip(head[1:], *(row.cells for row in rows), strict=True):
        table.add_row(str(title), *(one_line(str(cell)) for cell in cells))
    table.add_row("Run", *(row.name for row in rows))
    out = console()
    print_whole(out, table)
    out.print(f"\n{view.verdict}")


def print_trend(view: TrendView) -> None:
    if not view.points:
        print("No finished run matches. `spanjury runs list` shows the runs.")
        return
    figures = number_columns(one_line(view.name), "95% interval")
    table = new_table("Run", "Started", "Name", *figures, "")
    for point in view.points:
        label = one_line(point.name or point.variant or point.git_revision or "", 30)
        started = f"{point.created_at.astimezone():%m-%d %H:%M}"
        cells: list[str | Text] = [amount(None)]
        if figure := point.figure:
            interval = str(between(figure.low, figure.high, figure.unit))
            cells = [amount(figure.value, figure.unit), interval, bar(figure.value / view.top)]
        table.add_row(point.run_id + ("*" if point.break_before else ""), started, label, *cells)
    out = console()
    print_whole(out, table)
    for point in view.points:
        if point.break_before:
            out.print(one_line(f"* {point.run_id} and the run before: {point.break_before}"))
