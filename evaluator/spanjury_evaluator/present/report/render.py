"""A run as a report."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.basis import by_expectations, is_unread
from spanjury_evaluator.analysis.figures import show
from spanjury_evaluator.domain.run import CaseResult, FullRun
from spanjury_evaluator.domain.settings.gate import Grades
from spanjury_evaluator.domain.summary import Summary
from spanjury_evaluator.present.literal import markdown_block, markdown_text, printable
from spanjury_evaluator.present.report import findings, tables
from spanjury_evaluator.present.report.words import Words
from spanjury_evaluator.services.reviews import Reviews
from spanjury_evaluator.storage.archive import Archive

Form = Literal["html", "markdown"]

MOST_FAULTS = 10
MOST_ACTIONS = 6


def render(
    run: FullRun,
    form: Form = "markdown",
    lang: str = "en",
    *,
    grades: Grades | None = None,
    archive: Archive | None = None,
) -> str:
    """With an archive, the run may come without traces: those of the few examples are fetched."""
    words, summary = Words(lang, is_unread(run)), run.summary
    faults = findings.faults(run, words)
    level = None if words.unread else grade(summary, grades or Grades())
    headline = "met_expectations" if by_expectations(run) else "headline"
    passed, total = run.passed_of
    context = {
        "run": run,
        "words": words,
        "grade": level,
        "headline": words("plays" if run.repeats > 1 else headline, passed=passed, total=total),
        "rate": show(summary.pass_rate, "share"),
        "interval": words.between(summary.low, summary.high, "share"),
        "remarks": list(_remarks(run, level, words)),
        "counts": _counts(run, archive, words),
        "facts": _facts(run, words),
        "radar": Markup(tables.radar(run, lang)),
        "dimensions": tables.dimensions(run, words),
        "strengths": findings.strengths(summary, words),
        "failures": _failures(faults, words),
        "examples": [
            findings.example(fault, _with_trace(run, result, archive), words)
            for fault, result in findings.representatives(faults)
        ],
        "actions": faults[:MOST_ACTIONS],
        "next_steps": findings.next_steps(run, words),
        "details": {
            "critical_issues": _issues(run, words),
            "metrics": tables.metrics(run, words),
            "scenes": tables.scenes(summary, words),
            "cost": tables.cost(summary, words),
            "latency": tables.latency(summary, words),
        },
        "spending": " ".join(_spending(run, words)),
    }
    return _templates(form).get_template(f"{form}.jinja").render(context)


def form_of(path: Path) -> Form:
    if path.suffix.lower() in (".html", ".htm"):
        return "html"
    if path.suffix.lower() in (".md", ".markdown") or str(path) == "-":
        return "markdown"
    raise UserError(f"{path}: a report's file name ends in .md or .html")


def grade(summary: Summary, grades: Grades) -> str | None:
    """None where the cases without a result could change it: missing evidence earns no C."""
    if summary.pass_rate is None:
        return None
    best = summary.pass_rate + (summary.unscored + summary.cancelled) / summary.total
    level = grades.of(summary.pass_rate)
    return level if level == grades.of(best) else None


def _templates(form: str) -> Environment:
    """Every value that a template prints is made literal, unless it is `Markup`."""
    literal: Callable[[str], str] = printable if form == "html" else markdown_text
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=form == "html",
        finalize=lambda value: value if isinstance(value, Markup) else literal(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["block"] = lambda text: Markup(markdown_block(text))
    return templates


def _with_trace(run: FullRun, result: CaseResult, archive: Archive | None) -> CaseResult:
    if result.trace or archive is None:
        return result
    repeats = archive.page(run.id, case_id=result.id, limit=run.repeats, traces=True).items
    return next((each for each in repeats if each.position == result.position), result)


def _remarks(run: FullRun, level: str | None, words: Words) -> Iterator[str]:
    summary = run.summary
    if summary.causes:
        main = summary.causes[0]
        key = "main_cause_unknown" if main.module == "unknown" else "main_cause"
        module = words.module(main.module).lower()
        yield words(key, module=module, cases=main.cases, failed=summary.failed)
    if run.status != "done":
        yield words("unfinished", finished=run.finished, planned=run.planned)
    if level is None:
        yield words("no_grade")
    if summary.pass_at_k is not None:
        yield words("repeated")
    if any(result.weight != 1 for result in run.cases):
        yield words("weighted")


def _counts(run: FullRun, archive: Archive | None, words: Words) -> dict[str, object]:
    summary = run.summary
    counts: dict[str, object] = {
        words(name): getattr(summary, name) for name in ("passed", "failed", "unscored")
    }
    if summary.cancelled:
        counts[words("cancelled")] = summary.cancelled
    if summary.pass_at_k is not None:
        counts[words("pass_at_k")] = show(summary.pass_at_k, "share")
        counts[words("pass_all_k")] = show(summary.pass_all_k, "share")
    if archive and (plans := Reviews(archive.store).plan_score(run.id)).ratings:
        counts[words("plan_score", count=plans.ratings)] = show(plans.mean, "number")
    return counts


def _facts(run: FullRun, words: Words) -> dict[str, object]:
    facts = {
        "run": f"{run.name} ({run.id})" if run.name else run.id,
        "started": f"{run.created_at:%Y-%m-%d %H:%M %Z}",
        "scope": run.scope,
        "judge": run.judge.model if run.judge else words("no_judge"),
        "repeats": run.repeats > 1 and run.repeats,
        "revision": run.git_revision,
    }
    return {words(key): value for key, value in facts.items() if value}


def _failures(faults: list[findings.Fault], words: Words) -> tables.Table:
    total, shown = sum(len(fault.results) for fault in faults), faults[:MOST_FAULTS]
    shares = [len(fault.results) / total for fault in shown]
    rows: list[tuple[str, ...]] = [
        (fault.kind, show(share, "share"), str(len(fault.results)), fault.module)
        for fault, share in zip(shown, shares, strict=True)
    ]
    head = ("failure", "share_of_failures", "cases", "module")
    return tables.Table(tuple(map(words, head)), rows, [*shares])


def _issues(run: FullRun, words: Words) -> tables.Table:
    commonest = findings.critical_issues(run).most_common(MOST_FAULTS)
    return tables.Table((words("issue"), words("cases")), [(i, str(n)) for i, n in commonest])


def _spending(run: FullRun, words: Words) -> Iterator[str]:
    summary = run.summary
    if summary.spend_usd is not None:
        yield words("spend", usd=show(summary.spend_usd, "usd"))
    if summary.unpriced_calls:
        yield words("unpriced", unpriced=summary.unpriced_calls, calls=summary.model_calls)
    if run.judge and run.judge.usd is not None:
        yield words("judge_spend", usd=show(run.judge.usd, "usd"))
    if summary.retries:
        yield words("retries", count=summary.retries)
