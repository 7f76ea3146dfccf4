"""A run as a report."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.domain.run import CaseResult, FullRun
from spanjury_evaluator.domain.settings.gate import Grades
from spanjury_evaluator.present.case import blamed_title
from spanjury_evaluator.present.issue import IssueView
from spanjury_evaluator.present.literal import markdown_block, markdown_text, printable
from spanjury_evaluator.present.report import findings, tables
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import Row, Table, Tile, Words, amount
from spanjury_evaluator.services.reviews import Reviews
from spanjury_evaluator.storage.archive import Archive

Form = Literal["html", "markdown"]

MOST_LISTED = 10


def render(
    run: FullRun,
    form: Form = "markdown",
    lang: str = "en",
    *,
    grades: Grades | None = None,
    archive: Archive | None = None,
) -> str:
    """With an archive, the run may come without traces: those of the few examples are fetched."""
    view, failures = RunView(run), findings.failures_by_issue(run)
    issues = view.issues
    failed = sum(each.issue.count for each in issues)
    grade = view.grade(grades or Grades())
    context = {
        "view": view,
        "lang": lang,
        "grade": grade,
        "remarks": list(_remarks(view, grade)),
        "counts": [*view.counts[1:], *_plan_rating(run, archive)],
        "facts": _facts(run),
        "radar": Markup(tables.radar(run, lang)),
        "dimensions": tables.dimensions(view),
        "strengths": findings.strengths(view) or [_no_strengths(view)],
        "issues": [
            (
                each,
                _about(each, failed),
                findings.advice(each, failures[each.issue.id]),
                _promise(each),
            )
            for each in issues[:MOST_LISTED]
        ],
        "smaller": len(issues[MOST_LISTED:]),
        "examples": [
            findings.example(issue, _with_trace(run, result, archive), lang)
            for issue, result in findings.representatives(issues, failures)
        ],
        "next_steps": findings.next_steps(run),
        "details": list(_details(run, view)),
    }
    return _templates(form, lang).get_template(f"{form}.jinja").render(context)


def form_of(path: Path) -> Form:
    if path.suffix.lower() in (".html", ".htm"):
        return "html"
    if path.suffix.lower() in (".md", ".markdown") or str(path) == "-":
        return "markdown"
    raise UserError("{path}: a report's file name ends in .md or .html", path=path)


def _templates(form: str, lang: str) -> Environment:
    """Every value that a template prints is made literal, unless it is `Markup`."""
    literal: Callable[[str], str] = printable if form == "html" else markdown_text

    def finalize(value: object) -> str:
        if isinstance(value, Markup):
            return value
        return literal(value.in_language(lang) if isinstance(value, Phrase) else str(value))

    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=form == "html",
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals["_"] = Phrase
    templates.filters["block"] = lambda text: Markup(markdown_block(text.in_language(lang)))
    return templates


def _with_trace(run: FullRun, result: CaseResult, archive: Archive | None) -> CaseResult:
    if result.trace or archive is None:
        return result
    repeats = archive.page(run.id, case_id=result.id, limit=run.repeats, traces=True).items
    return next((each for each in repeats if each.position == result.position), result)


def _remarks(view: RunView, grade: str | None) -> Iterator[Phrase]:
    summary = view.summary
    for main in summary.causes[:1]:
        yield Phrase(
            "The cause of {cases} of {failed} failures cannot be told from the evidence."
            if main.module == "unknown"
            else "The most frequent cause is {module}, with {cases} of {failed} failures.",
            module=blamed_title(main.module),
            cases=main.cases,
            failed=summary.failed,
        )
    yield from view.caveats
    if grade is None and not view.unread:
        yield Phrase("There is no grade, because the cases without a result could change it.")


def _plan_rating(run: FullRun, archive: Archive | None) -> Iterator[Tile]:
    if archive and (plans := Reviews(archive.store).plan_score(run.id)).ratings:
        title = Phrase("Plan rating, of 5 ({count} rated)", count=plans.ratings)
        yield Tile("plan_score", title, amount(plans.mean))


def _facts(run: FullRun) -> dict[Phrase, object]:
    facts = {
        Phrase("Run"): f"{run.name} ({run.id})" if run.name else run.id,
        Phrase("Started"): f"{run.created_at:%Y-%m-%d %H:%M %Z}",
        Phrase("Scope"): run.scope,
        Phrase("Judge"): run.judge.model if run.judge else Phrase("None"),
        Phrase("Simulated user"): run.simulated_user and run.simulated_user.model,
        Phrase("Repeats"): run.repeats > 1 and run.repeats,
        Phrase("Revision"): run.git_revision,
    }
    return {label: value for label, value in facts.items() if value}


def _no_strengths(view: RunView) -> Phrase:
    return Phrase(
        "No module or metric was free of faults in 90% of three or more sessions."
        if view.unread
        else "No module, metric or scene passed 90% of three or more cases."
    )


def _promise(view: IssueView) -> Phrase:
    cases = view.issue.count
    return Phrase(
        "Would fix up to {cases} cases" if cases > 1 else "Would fix up to 1 case", cases=cases
    )


def _about(view: IssueView, failed: int) -> Phrase:
    share = Phrase("{share} of failures", share=amount(view.issue.count / failed, "share"))
    wasted = view.wasted and Phrase("Wasted {amount}", amount=view.wasted)
    return joined(" · ", filter(None, [share, blamed_title(view.issue.module), view.basis, wasted]))


def _details(run: FullRun, view: RunView) -> Iterator[tuple[Phrase, list[Table], list[Words]]]:
    """The title, tables and closing lines of each section that has something to show."""
    commonest = findings.critical_issues(run).most_common(MOST_LISTED)
    issues = [Row(issue, issue, (str(cases),)) for issue, cases in commonest]
    spent = [
        Phrase(
            "{title}: {value} ({note})" if tile.note else "{title}: {value}",
            title=tile.title,
            value=tile.value,
            note=tile.note,
        )
        for tile in view.spending
    ]
    sections: list[tuple[Phrase, list[Table], list[Words]]] = [
        (Phrase("Critical issues"), [Table((Phrase("Issue"), Phrase("Cases")), issues)], []),
        (Phrase("Metrics"), [tables.metrics(view)], []),
        (Phrase("Scenes"), [view.scenes], []),
        (Phrase("Cost"), [*view.cost, view.cost_by_module], [*spent, view.recheck]),
        (Phrase("Latency"), [view.latency], []),
        (Phrase("By agent"), view.agents, []),
    ]
    for title, listed, lines in sections:
        if any(listed) or any(lines):
            yield title, [table for table in listed if table], [line for line in lines if line]
