"""A run at a glance, and the list of runs."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rich.console import RenderableType
from rich.table import Column
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.issues import issue_table
from spanjury_cli.render.layout import COLOURS, drawn, new_table, number_columns
from spanjury_evaluator.domain.run import Page, Run
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import UNKNOWN, Table, Tile, amount

MOST_ISSUES = 5


def print_summary(run: Run, *, brief: bool = False) -> None:
    """The headline and the issues; unless `brief`, quality, cost and latency too."""
    view = RunView(run)
    parts = [_title(view), *_headline(view), *_issues(view)]
    if not brief:
        parts += [*_quality(view), *_cost(view), *_tables(view.latency, *view.agents)]
        parts += _next_steps(run)
    elif run.kind == "sample":
        parts += _tables(
            replace(view.modules, rows=[r for r in view.modules.rows if r.share is not None])
        )
    out = console()
    for part in parts:
        out.print(part)


def print_history(page: Page[Run]) -> None:
    if not page.items:
        console().print("No runs yet. Try `spanjury demo` or `spanjury run`.")
        return
    about = ("Started", "Name", "Agent", "Scope", "Status")
    table = new_table(Column("Run", no_wrap=True), *about, *number_columns("Passed", "Rate"))
    for run in page.items:
        agent = "/".join(filter(None, [run.agent, run.graph, run.variant]))
        started, summary = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}", run.summary
        passed, rate = "/".join(map(str, run.passed_of)), amount(summary.pass_rate, "share")
        name = one_line(run.name or "")
        table.add_row(run.id, started, name, one_line(agent), run.scope, run.status, passed, rate)
    console().print(table)
    if page.total > len(page.items):
        console().print(f"{page.total - len(page.items)} older; --limit shows more.", style="dim")


def _title(view: RunView) -> Text:
    run = view.run
    facts = [
        run.name,
        view.subject,
        run.scope,
        str(view.judge),
        run.status != "done" and run.status,
    ]
    about = one_line(" · ".join(fact for fact in facts if fact))
    title = "Sample" if run.kind == "sample" else f"Run {run.id}"  # a sample is not stored as a run
    return Text.assemble("\n", (title, "bold"), (f"  {about}", "dim"))


def _headline(view: RunView) -> Iterator[Text]:
    line = Text(str(view.headline), f"bold {COLOURS.get(view.tone, '')}")
    yield line.append(f"  {view.rate} ({view.interval})", "not bold") if view.interval else line
    # The headline has given the total and the passes.
    news = [
        tile
        for tile in view.counts
        if tile.note or (tile.value != "0" and tile.name not in ("total", "pass"))
    ]
    if news:
        yield Text(_inline((f"{tile.value} {tile.title}".lower(), tile) for tile in news))
    yield from (Text(one_line(str(caveat)), "yellow") for caveat in view.caveats)


def _inline(tiles: Iterable[tuple[str, Tile]]) -> str:
    return " · ".join(f"{text} ({tile.note})" if tile.note else text for text, tile in tiles)


def _issues(view: RunView) -> Iterator[RenderableType]:
    if not (issues := view.issues):
        return
    yield from ("", issue_table(issues[:MOST_ISSUES], str(view.counts[0].title)))
    if smaller := len(issues[MOST_ISSUES:]):
        run = "" if view.run.kind == "sample" else f" --run {view.run.id}"
        yield Text(f"{smaller:,} more: spanjury issues{run}", "dim")
    counts = " · ".join(f"{cause.module} {cause.cases:,}" for cause in view.summary.causes)
    yield Text.assemble("\n", ("Where it broke: ", "bold"), counts)


def _tables(*tables: Table) -> Iterator[RenderableType]:
    for table in filter(None, tables):
        yield from ("", drawn(table))


def _quality(view: RunView) -> Iterator[RenderableType]:
    yield from _tables(view.metrics)
    if unscored := view.unscored_metrics:
        hint = "" if view.run.judge else " A judge needs SPANJURY_JUDGE_MODEL."
        names = one_line(", ".join(unscored))
        yield Text(f"Not scored: {names}.{hint} `spanjury doctor` says what spans lack.", "dim")


def _cost(view: RunView) -> Iterator[RenderableType]:
    yield from _tables(*view.cost, view.cost_by_module)
    spent = _inline(
        (f"{tile.title}: {tile.value.replace(UNKNOWN, 'unknown')}", tile) for tile in view.spending
    )
    yield from (Text(str(line), "dim") for line in (spent, view.recheck) if line)


def _next_steps(run: Run) -> Iterator[Text]:
    if issues := run.summary.issues:
        case = shlex.quote(one_line(issues[0].examples[0]))
        yield Text(f"\nNext: spanjury runs show {run.id} --case {case}, or spanjury dashboard")
