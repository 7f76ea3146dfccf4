"""What a report concludes: strengths, issues, examples, and what to test next."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.analysis.basis import is_unread
from spanjury_evaluator.analysis.figures import RUBRIC
from spanjury_evaluator.analysis.folding import fold
from spanjury_evaluator.analysis.issues import issue_of
from spanjury_evaluator.domain.run import CaseResult, FullRun
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.domain.text import clip, clip_lines
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.scopes import SCOPES
from spanjury_evaluator.present.case import CaseView
from spanjury_evaluator.present.issue import IssueView
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import Words, amount, in_language

STRONG_RATE, STRONG_CASES = 0.9, 3
MOST_EXAMPLES = 5
MOST_CHARACTERS = 1200  # of one recorded text
WIDE_INTERVAL = 0.2


@dataclass(frozen=True)
class Example:
    id: str
    title: Phrase
    texts: list[tuple[Words, Phrase]]  # label, recorded text


def failures_by_issue(run: FullRun) -> dict[str | None, list[CaseResult]]:
    found = defaultdict(list)
    for result in run.cases:
        if result.cause:
            found[issue_of(result)].append(result)
    return found


def advice(view: IssueView, results: Sequence[CaseResult]) -> Phrase:
    """With what the rubric's judge suggested most often."""
    suggestions = Counter(filter(None, (_rated(result).get("suggestion") for result in results)))
    for suggestion, _ in suggestions.most_common(1):
        return Phrase(
            "The judge suggests: “{suggestion}” {advice}",
            suggestion=clip(str(suggestion), 200),
            advice=view.advice,
        )
    return view.advice


def _rated(result: CaseResult) -> dict[str, Any]:
    return result.verdicts[RUBRIC].detail if RUBRIC in result.verdicts else {}


def critical_issues(run: FullRun) -> Counter[str]:
    """In how many cases the judge named each issue."""
    issues: Counter[str] = Counter()
    for case in fold(run.cases):
        named = (i for result in case.results for i in _rated(result).get("critical_issues", ()))
        issues.update(dict.fromkeys((clip(str(issue)) for issue in named), 1))
    return issues


def representatives(
    views: Sequence[IssueView], failures: Mapping[str | None, Sequence[CaseResult]]
) -> list[tuple[IssueView, CaseResult]]:
    """One case of each large issue before a second of any."""

    def column(view: IssueView) -> list[tuple[IssueView, CaseResult]]:
        first = {result.id: result for result in reversed(failures.get(view.issue.id, ()))}
        return [(view, first[id]) for id in view.issue.examples if id in first]

    columns = map(column, views[:MOST_EXAMPLES])
    return list(islice(filter(None, chain(*zip_longest(*columns))), MOST_EXAMPLES))


def example(view: IssueView, result: CaseResult, lang: str) -> Example:
    """The turn that went wrong, or the last one."""
    case, turns = result.case, result.trace.turns if result.trace else ()
    asked = [turn.input or "" for turn in turns] or case.messages
    number = min((result.cause and result.cause.turn) or len(asked), len(asked))
    labels = case.conversation_chain[number - 1 : number]
    expected = next((e.reference_output for e in (*labels, case) if e.reference_output), None)
    detail = _rated(result)
    user = Phrase("User, turn {n}", n=number) if len(asked) > 1 else Phrase("User")
    texts = {
        user: asked[number - 1],
        Phrase("Answer"): turns and turns[number - 1].output,
        Phrase("Error"): turns and turns[number - 1].error,
        Phrase("Expected"): expected,
        **_diagnosis(CaseView(result, run_id=view.run_id), lang),
        Phrase("Critical issues"): "\n".join(map(str, detail.get("critical_issues", ()))),
        Phrase("Suggestion"): detail.get("suggestion"),
    }
    shown = (
        (label, clip_lines(str(text), MOST_CHARACTERS)) for label, text in texts.items() if text
    )
    return Example(result.id, view.title, [*shown])


def _diagnosis(case: CaseView, lang: str) -> dict[Phrase, str]:
    if not (fault := case.fault):
        return {}
    lines: dict[Phrase, list[Words]] = {
        fault.label: [fault.cause.phrase, fault.basis, fault.contrast, *fault.proof],
        Phrase("How it happened"): [
            Phrase("{n}. {step}", n=n, step=step) for n, (_, step) in enumerate(fault.chain, 1)
        ],
        Phrase("Other possible causes"): [
            Phrase("{evidence} ({basis})", evidence=other.cause.phrase, basis=other.basis)
            for other in fault.others
        ],
    }
    return {
        label: "\n".join(in_language(line, lang) for line in each if line)
        for label, each in lines.items()
    }


def strengths(view: RunView) -> list[Phrase]:
    summary = view.summary
    # An agent that never calls a tool passes every case that needs none, which is no strength.
    idle = {"tool"} if (calls := summary.cost.get("tool_calls")) and not calls.mean else set()
    blamed = {cause.module for cause in summary.causes}
    cleared = () if "unknown" in blamed else summary.modules.keys() - blamed - idle
    modules = _strongest({n: rate for n, rate in summary.modules.items() if n in cleared})
    metrics = _strongest(
        {
            n: r
            for n, r in summary.metrics.items()
            if n not in METRICS or METRICS[n].module not in idle
        }
    )

    def facts(name: Words, rate: Rate, unscored: int = 0) -> dict[str, object]:
        return {"title": name, "passed": rate.passed, "scored": rate.scored + unscored}

    if view.unread:
        return [
            Phrase(
                "{title}: no fault found in {passed} of {scored} sessions.", **facts(title(n), r)
            )
            for n, r in modules + metrics
        ]
    return [
        *(
            Phrase("{title} held in {passed} of {scored} cases.", **facts(title(n), r))
            for n, r in modules
        ),
        *(
            Phrase("{title}: {passed} of {scored} cases passed.", **facts(title(n), r))
            for n, r in metrics
        ),
        *(
            Phrase("Scene “{title}”: {passed} of {scored} cases passed.", **facts(n, r, r.unscored))
            for n, r in _strongest(summary.scenes)
        ),
    ]


def _strongest(rates: Mapping[str, Rate]) -> list[tuple[str, Rate]]:
    """The two that are surest to be good, by the lower end of their intervals."""
    best = sorted(rates.items(), key=lambda item: -(item[1].low or 0))[:2]
    return [(n, r) for n, r in best if (r.rate or 0) >= STRONG_RATE and r.scored >= STRONG_CASES]


def next_steps(run: FullRun) -> list[Phrase]:
    steps = [*_gaps(run), *_doubts(run)]
    return steps or [Phrase("Make this run a baseline, and gate the next change on it.")]


def _gaps(run: FullRun) -> Iterator[Phrase]:
    """What this run could not see."""
    summary = run.summary
    unscored = [result for result in run.cases if result.status == "unscored"]
    if summary.unscored and unscored:
        reasons = Counter(result.reason for result in unscored)
        yield Phrase(
            "Get a verdict for the unscored cases ({count}). The most common reason: {reason}",
            count=summary.unscored,
            reason=max(unscored, key=lambda result: reasons[result.reason]).phrase,
        )
    waiting = [
        name
        for name, rate in summary.metrics.items()
        if rate.unscored and name in METRICS and METRICS[name].by == "judge"
    ]
    if run.judge is None and waiting:
        yield Phrase(
            "Set a judge (SPANJURY_JUDGE_MODEL) to score what needs meaning: {names}.",
            names=joined(", ", map(title, waiting)),
        )
    if run.kind == "sample" or run.scope not in SCOPES:
        return
    scope = SCOPES[run.scope]
    measured = {METRICS[name].module for name in summary.metrics if name in METRICS}
    unseen = [
        name for name, rate in summary.modules.items() if name in measured and not rate.scored
    ]
    if unseen:
        yield Phrase(
            "Nothing was scored for {names}."
            " If the agent has such a step, label cases for it and trace it.",
            names=joined(", ", map(title, unseen)),
        )
    present = {result.case.type for result in run.cases}
    if not run.profile and (absent := [t for t in scope.dataset_types if t not in present]):
        yield Phrase(
            "Add cases of the types that this scope lacks: {names}.", names=joined(", ", absent)
        )


def _doubts(run: FullRun) -> Iterator[Phrase]:
    """What this run saw too little of."""
    summary = run.summary
    failing = [(scene, rate) for scene, rate in summary.scenes.items() if rate.failed]
    if failing and len(summary.scenes) > 1:
        scene, rate = failing[-1]
        yield Phrase(
            "Add cases like those of the weakest scene, “{title}” ({rate}),"
            " so that a fix is not fitted to a few.",
            title=scene,
            rate=amount(rate.rate, "share"),
        )
    if (summary.high or 0) - (summary.low or 0) > WIDE_INTERVAL:
        yield Phrase(
            "Sample more: with {total} sessions,"
            " the share with no fault may lie anywhere from {low} to {high}."
            if is_unread(run)
            else "Add cases: with {total},"
            " the true pass rate may lie anywhere from {low} to {high}.",
            total=summary.total,
            low=amount(summary.low, "share"),
            high=amount(summary.high, "share"),
        )
    if summary.lucky:
        yield Phrase(
            "Read the sessions that went on in spite of a fault ({count})."
            if is_unread(run)
            else "Read the cases that passed in spite of a fault ({count});"
            " they may be the next to fail.",
            count=summary.lucky,
        )
    if summary.flaky:
        yield Phrase(
            "Read the cases that pass on some repeats and fail on others ({count}).",
            count=summary.flaky,
        )
    if run.kind == "replay" and run.repeats == 1:
        yield Phrase("Run again with --repeats 3 to see which results are stable.")
