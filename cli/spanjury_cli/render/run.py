"""A run at a glance, and the list of runs."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Column
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import bar, interval, new_table, number_columns
from spanjury_evaluator.analysis.basis import by_expectations
from spanjury_evaluator.analysis.figures import show, unit_of_amount
from spanjury_evaluator.diagnosis.advice import advice
from spanjury_evaluator.domain.run import FullRun, Run
from spanjury_evaluator.domain.summary import Summary
from spanjury_evaluator.storage.archive import Page


def print_summary(run: Run, *, brief: bool = False) -> None:
    """The headline and the causes; unless `brief`, quality, cost and latency too."""
    parts = [_title(run), *_headline(run), *_causes(run.summary)]
    if not brief:
        parts += [*_quality(run), *_cost(run), *_latency(run.summary), *_next_steps(run)]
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
        passed, rate = "/".join(map(str, run.passed_of)), show(summary.pass_rate, "share")
        name = one_line(run.name or "")
        table.add_row(run.id, started, name, one_line(agent), run.scope, run.status, passed, rate)
    console().print(table)
    if page.total > len(page.items):
        console().print(f"{page.total - len(page.items)} older; --limit shows more.", style="dim")


def _title(run: Run) -> Text:
    judge = f"judge {run.judge.model}" if run.judge else "no judge"
    status = run.status != "done" and f"{run.status} at {run.finished} of {run.planned}"
    facts = [run.name, run.agent, run.graph, run.variant, run.scope, judge, status]
    about = one_line(" · ".join(fact for fact in facts if fact))
    title = "Sample" if run.kind == "sample" else f"Run {run.id}"  # a sample is not stored as a run
    return Text.assemble("\n", (title, "bold"), (f"  {about}", "dim"))


def _verdict(run: Run) -> Text:
    summary = run.summary
    if run.kind == "sample" and run.basis == "rules":  # unread is not passed
        found = f"no fault found in {summary.passed} of {summary.total} sessions"
        return Text(f"{found}; no judge read them", "bold red" if summary.failed else "bold")
    met = "met written expectations" if by_expectations(run) else "passed"
    colour = "red" if summary.failed else "green" if summary.passed == summary.total else "yellow"
    passed, total = run.passed_of
    line = Text(f"{passed} of {total} {'plays ' if run.repeats > 1 else ''}{met}", f"bold {colour}")
    if summary.pass_rate is not None:
        between = interval(summary.low, summary.high)
        line.append(f"  {show(summary.pass_rate, 'share')} ({between})", "not bold")
    return line


def _headline(run: Run) -> Iterator[Text]:
    summary = run.summary
    yield _verdict(run)
    names = ("failed", "unscored", "cancelled", "flaky", "lucky", "retries")
    counts = [f"{getattr(summary, name)} {name}" for name in names if getattr(summary, name)]
    if summary.pass_at_k is not None:
        counts.insert(0, f"{summary.total} cases: {summary.passed} passed every time")
        counts.append(f"pass@{run.repeats} {show(summary.pass_at_k, 'share')}")
        counts.append(f"pass^{run.repeats} {show(summary.pass_all_k, 'share')}")
    if counts:
        yield Text(" · ".join(counts))
    cases = run.cases if isinstance(run, FullRun) else ()
    if unscored := next((case for case in cases if case.status == "unscored"), None):
        yield Text(one_line(f"Unscored, such as {unscored.id}: {unscored.reason}"), "yellow")


def _causes(summary: Summary) -> Iterator[RenderableType]:
    if not summary.causes:
        return
    table = new_table("Where it broke", *number_columns("Cases"), "")
    for cause in summary.causes:
        kind = max(cause.kinds, key=cause.kinds.__getitem__, default="")
        evidence = one_line(f"{cause.example_id}: {cause.evidence}")
        said = Text.assemble(evidence, "\n", (advice(cause.module, kind).look_at, "dim"))
        table.add_row(Text(cause.module, "bold red"), str(cause.cases), said)
    yield from ("", table)


def _quality(run: Run) -> Iterator[RenderableType]:
    figures = number_columns("Rate", "Every time" if run.repeats > 1 else "Passed", "95% interval")
    table = new_table(Column("Quality", no_wrap=True), *figures, "")
    unscored = []
    for name, rate in run.summary.metrics.items():
        if rate.scored or rate.blocked:
            share = Text(show(rate.rate, "share"), "red" if rate.failed else "")
            notes = [
                f"{n} {what}" for what in ("blocked", "unscored") if (n := getattr(rate, what))
            ]
            if run.profile == "rubric" and name.startswith("rubric"):
                notes.insert(0, f"mean {show(rate.mean, 'number')} of 5")
            counts = f"{rate.passed}/{rate.scored}"
            between = interval(rate.low, rate.high)
            table.add_row(one_line(name), share, counts, between, ", ".join(notes))
        elif rate.unscored and "judge" not in rate.kinds:
            unscored.append(name)
    if table.row_count:
        yield from ("", table)
    metrics = run.summary.metrics.items()
    if faults := [f"{name} ({n})" for name, rate in metrics if (n := rate.kinds.get("judge"))]:
        yield Text(one_line(f"The judge gave no usable verdict on: {', '.join(faults)}."), "yellow")
    if unscored:
        hint = "" if run.judge else " A judge needs SPANJURY_JUDGE_MODEL."
        names = one_line(", ".join(unscored))
        yield Text(f"Not scored: {names}.{hint} `spanjury doctor` says what spans lack.", "dim")


def _cost(run: Run) -> Iterator[RenderableType]:
    summary = run.summary
    table = new_table("Cost a request", *number_columns("Mean", "p50", "p95"))
    for name, spread in summary.cost.items():
        values = (spread.mean, spread.p50, spread.p95)
        table.add_row(name, *(show(value, unit_of_amount(name)) for value in values))
    if table.row_count:
        yield from ("", table)
    notes = []
    if summary.spend_usd is not None:
        notes.append(f"the agent spent {show(summary.spend_usd, 'usd')}")
    if summary.unpriced_calls:
        notes.append(f"{summary.unpriced_calls} of {summary.model_calls} calls unpriced")
    if judge := run.judge:
        spent = "" if judge.usd is None else f" for {show(judge.usd, 'usd')}"
        notes.append(f"the judge made {judge.calls} calls{spent}, {judge.cache_hits} more cached")
    if notes:
        yield Text(f"In all: {'; '.join(notes)}.", "dim")
    if run.recheck:
        from spanjury_evaluator.present.comparison import recheck_spend

        yield Text(str(recheck_spend(run.recheck)), "dim")


def _latency(summary: Summary) -> Iterator[RenderableType]:
    total = sum(summary.breakdown_ms.values())
    table = new_table(
        "Latency", *number_columns("Mean", "p50", "p95", "Share" if total else ""), ""
    )
    for name in summary.latency | summary.breakdown_ms:
        spread = summary.latency.get(name)
        cells: list[str | Text]
        if spread:
            cells = [show(value, "ms") for value in (spread.mean, spread.p50, spread.p95)]
        else:
            cells = [show(summary.breakdown_ms[name], "ms"), "", ""]
        if total and name in summary.breakdown_ms:
            share = summary.breakdown_ms[name] / total
            cells += [show(share, "share"), bar(share)]
        table.add_row(name, *cells)
    if table.row_count:
        yield from ("", table)


def _next_steps(run: Run) -> Iterator[Text]:
    if causes := run.summary.causes:
        case = shlex.quote(one_line(causes[0].example_id))
        yield Text(f"\nNext: spanjury runs show {run.id} --case {case}, or spanjury dashboard")
