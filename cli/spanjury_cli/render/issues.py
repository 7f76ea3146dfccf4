"""Issues in the terminal."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.table import Column, Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import new_table, number_columns
from spanjury_evaluator.domain.issue import IssueList, TrackedIssue
from spanjury_evaluator.present.issue import IssueView
from spanjury_evaluator.present.table import UNKNOWN, amount

_BARS = "▁▂▃▄▅▆▇█"
_COLOURS = {"new": "yellow", "regressed": "bold red", "resolved": "green"}


def print_issues(found: IssueList, *, closed: bool, filtered: bool) -> None:
    out = console()
    if not found.total:
        out.print(_nothing(found, filtered))
        return
    failed = _several(found.failed, "failed case" if found.run else "failed session")
    place = f"run {found.run}" if found.run else "production"
    out.print(f"{_several(found.total, 'issue')} in {failed} of {place}", style="bold")
    if found.issues:
        out.print("", _table(found), "", sep="")
    hidden = 0 if closed else found.closed
    notes = [
        _about_trends(found),
        (more := found.total - hidden - len(found.issues))
        and f"{more:,} more; --limit shows them.",
        hidden and f"{hidden:,} resolved or ignored; --all shows them.",
    ]
    for note in filter(None, notes):
        out.print(note, style="dim")
    if found.issues:
        _print_next(found)


def print_issue(found: IssueList) -> None:
    out, (issue,) = console(), found.issues
    out.print(_table(found))
    facts = {
        "Module": issue.module,
        "Run": found.run,
        "Error": issue.error,
        "Services": ", ".join(issue.services),
        "Resolved": issue.resolved_at and _when(issue.resolved_at),
        "First session": issue.began_with and issue.began_with.session_id,
        "Trend": issue.trend and f"{' '.join(map(str, issue.trend))}. {_about_trends(found)}",
        "Examples": " ".join(issue.examples),
    }
    grid = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for label, fact in facts.items():
        if fact:
            grid.add_row(label, one_line(fact, None))
    out.print("", grid, "", sep="")
    _print_next(found)


def print_decided(issues: Sequence[TrackedIssue]) -> None:
    for issue in issues:
        console().print(one_line(f"{issue.id} is {issue.status}: {issue.title}"))


def issue_table(views: Sequence[IssueView], counted: str) -> Table:
    has_users = any(view.tracked and view.tracked.users for view in views)
    numbers = number_columns(counted, *["Users"] * has_users)
    table = new_table(Column("Issue", no_wrap=True), *numbers, "")
    for number, view in enumerate(views):
        name, counts = Text(view.issue.id), [amount(view.issue.count)]
        if tracked := view.tracked:
            name.append(f"\n{tracked.status}", _COLOURS.get(tracked.status, "dim"))
            counts += [amount(tracked.users) if tracked.users else UNKNOWN] * has_users
        if number and tracked:
            table.add_row()
        table.add_row(name, *counts, Text("\n").join(_lines(view)))
    return table


def _table(found: IssueList) -> Table:
    views = [IssueView(issue, found.run or "") for issue in found.issues]
    return issue_table(views, "Cases" if found.run else "Sessions")


def _lines(view: IssueView) -> Iterator[Text]:
    yield Text(one_line(str(view.title)), "bold red")
    yield Text(one_line(str(view.basis)))
    if view.wasted:
        yield Text(f"Wasted {view.wasted}")
    if (tracked := view.tracked) and tracked.trend:
        seen = " to ".join(dict.fromkeys(map(_when, (tracked.first_seen, tracked.last_seen))))
        yield Text.assemble((_sparkline(tracked.trend), "cyan"), " ", seen)
    if view.onset:
        yield Text(one_line(str(view.onset)), "yellow")
    yield Text(one_line(f"{view.issue.examples[0]}: {view.evidence}"))
    if view.contrast:
        yield Text(one_line(str(view.contrast), 160))
    if view.proof:
        yield Text(one_line(str(view.proof)))
    yield Text(one_line(str(view.advice)), "dim")


def _sparkline(counts: Sequence[int]) -> str:
    most = max(counts)
    return "".join(_BARS[(n * len(_BARS) - 1) // most] if n else "·" for n in counts)


def _about_trends(found: IssueList) -> str:
    if not (found.trend_period and found.issues):
        return ""
    return "Trends run from {} to {}.".format(*map(_when, found.trend_period))


def _print_next(found: IssueList) -> None:
    issue = found.issues[0]
    example = shlex.quote(one_line(issue.examples[0]))
    commands = (
        [f"runs show {found.run} --case {example}"]
        if found.run
        else [f"trace {example}", f"to-case --issue {issue.id}", f"issues resolve {issue.id}"]
    )
    console().print("Next: " + "\n      ".join(f"spanjury {c}" for c in commands), soft_wrap=True)


def _nothing(found: IssueList, filtered: bool) -> str:
    if found.run:
        return f"No case of run {found.run} failed."
    if found.trend_period:
        return "No issues: no session failed. Without a judge, a wrong answer is not seen."
    if filtered:
        return "No production traffic matches."
    return (
        "No production traffic is stored. `spanjury import FILE` or `spanjury serve` takes some in,"
        " and `spanjury issues --run latest` lists the issues of a run."
    )


def _several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _when(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"
