"""What a report concludes: strengths, kinds of failure, examples, and what to test next."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

from spanjury.masking import mask
from spanjury_evaluator.analysis.figures import RUBRIC, show
from spanjury_evaluator.analysis.folding import fold
from spanjury_evaluator.diagnosis.advice import advice
from spanjury_evaluator.domain.run import CaseResult, FullRun
from spanjury_evaluator.domain.summary import Rate, Summary
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.rubric import DECIDING
from spanjury_evaluator.metrics.scopes import SCOPES
from spanjury_evaluator.present.report.words import Words

STRONG_RATE, STRONG_CASES = 0.9, 3
MOST_EXAMPLES = 5
MOST_CHARACTERS = 1200  # of one recorded text
WIDE_INTERVAL = 0.2


@dataclass(frozen=True)
class Fault:
    """Failures of one kind in one module."""

    module: str  # its title
    kind: str
    look_at: str
    results: list[CaseResult]  # one for each case


@dataclass(frozen=True)
class Example:
    id: str
    title: str
    texts: list[tuple[str, str]]  # label, recorded text


def faults(run: FullRun, words: Words) -> list[Fault]:
    """Most cases first. Failures of unknown cause are told apart by the metric that failed."""
    found = defaultdict(list)
    for case in fold(run.cases):
        if cause := case.cause:
            result = next(result for result in case.results if result.cause is cause)
            metric = _failed_metric(result) if cause.module == "unknown" else None
            found[cause.module, cause.kind, metric].append(result)
    ranked = sorted(found.items(), key=lambda item: -len(item[1]))
    return [_fault(*key, results, words) for key, results in ranked]


def _fault(
    module: str, kind: str, metric: str | None, results: list[CaseResult], words: Words
) -> Fault:
    title, look_at = advice(module, kind, words.lang)
    if metric:
        title = words("failed_metric", title=words.metric(metric))
    suggestions = Counter(filter(None, (_rated(result).get("suggestion") for result in results)))
    for suggestion, _ in suggestions.most_common(1):
        look_at = words("judge_suggests", advice=look_at, suggestion=clip(str(suggestion), 200))
    return Fault(words.module(module), title, look_at, results)


def _failed_metric(result: CaseResult) -> str | None:
    """The gravest dimension of the rubric, else the metric that decided, else any."""
    failed = [name for name, verdict in result.verdicts.items() if verdict.status == "fail"]
    return next((name for name in (*DECIDING, result.primary, *failed) if name in failed), None)


def _rated(result: CaseResult) -> dict[str, Any]:
    return result.verdicts[RUBRIC].detail if RUBRIC in result.verdicts else {}


def critical_issues(run: FullRun) -> Counter[str]:
    """In how many cases the judge named each issue."""
    issues: Counter[str] = Counter()
    for case in fold(run.cases):
        named = (i for result in case.results for i in _rated(result).get("critical_issues", ()))
        issues.update(dict.fromkeys((clip(str(issue)) for issue in named), 1))
    return issues


def representatives(found: Sequence[Fault]) -> list[tuple[Fault, CaseResult]]:
    """One case of each frequent kind before a second of any."""
    columns = ([(fault, result) for result in fault.results[:MOST_EXAMPLES]] for fault in found)
    return list(islice(filter(None, chain(*zip_longest(*columns))), MOST_EXAMPLES))


def example(fault: Fault, result: CaseResult, words: Words) -> Example:
    """The turn that went wrong, or the last one."""
    case, turns = result.case, result.trace.turns if result.trace else ()
    asked = [turn.input or "" for turn in turns] or case.messages
    number = min((result.cause and result.cause.turn) or len(asked), len(asked))
    labels = case.conversation_chain[number - 1 : number]
    expected = next((e.reference_output for e in (*labels, case) if e.reference_output), None)
    detail = _rated(result)
    user = words("turn", label=words("user"), turn=number) if len(asked) > 1 else words("user")
    texts = {
        user: asked[number - 1],
        words("answer"): turns and turns[number - 1].output,
        words("error"): turns and turns[number - 1].error,
        words("expected"): expected,
        words("evidence"): result.cause and result.cause.phrase.in_language(words.lang),
        words("critical_issues"): "\n".join(map(str, detail.get("critical_issues", ()))),
        words("suggestion"): detail.get("suggestion"),
    }
    title = words("action", module=fault.module, kind=fault.kind)
    return Example(result.id, title, [(k, _shorten(mask(str(v)))) for k, v in texts.items() if v])


def _shorten(text: str) -> str:
    return text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "…"


def strengths(summary: Summary, words: Words) -> list[str]:
    """What is surest to be good: ranked by the lower end of its interval."""

    def best(key: str, rates: Mapping[str, Rate], most: int) -> Iterator[str]:
        for title, rate in sorted(rates.items(), key=lambda item: -(item[1].low or 0))[:most]:
            total = rate.scored + (rate.unscored if key == "strong_scene" else 0)
            if (rate.rate or 0) >= STRONG_RATE and rate.scored >= STRONG_CASES:
                yield words(key, title=title, passed=rate.passed, scored=total)

    # An agent that never calls a tool passes every case that needs none, which is no strength.
    idle = {"tool"} if (calls := summary.cost.get("tool_calls")) and not calls.mean else set()
    blamed = {cause.module for cause in summary.causes}
    cleared = () if "unknown" in blamed else summary.modules.keys() - blamed - idle
    modules = {words.module(n): r for n, r in summary.modules.items() if n in cleared}
    metrics = {
        words.metric(name): rate
        for name, rate in summary.metrics.items()
        if name not in METRICS or METRICS[name].module not in idle
    }
    return [
        *best("strong_module", modules, 2),
        *best("strong_metric", metrics, 2),
        *best("strong_scene", summary.scenes, 2),
    ]


def next_steps(run: FullRun, words: Words) -> list[str]:
    steps = [*_gaps(run, words), *_doubts(run, words)]
    return steps or [words("next_gate")]


def _gaps(run: FullRun, words: Words) -> Iterator[str]:
    """What this run could not see."""
    summary, join = run.summary, words("separator").join
    unscored = (result for result in run.cases if result.status == "unscored")
    reasons = Counter(result.phrase.in_language(words.lang) for result in unscored)
    if summary.unscored and reasons:
        yield words("next_unscored", count=summary.unscored, reason=reasons.most_common(1)[0][0])
    waiting = [
        words.metric(name)
        for name, rate in summary.metrics.items()
        if rate.unscored and name in METRICS and METRICS[name].by == "judge"
    ]
    if run.judge is None and waiting:
        yield words("next_judge", names=join(waiting))
    if run.kind == "sample" or run.scope not in SCOPES:
        return
    scope = SCOPES[run.scope]
    measured = {METRICS[name].module for name in summary.metrics if name in METRICS}
    unseen = [
        name for name, rate in summary.modules.items() if name in measured and not rate.scored
    ]
    if unseen:
        yield words("next_modules", names=join(map(words.module, unseen)))
    present = {result.case.type for result in run.cases}
    if not run.profile and (absent := [t for t in scope.dataset_types if t not in present]):
        yield words("next_types", names=join(absent))


def _doubts(run: FullRun, words: Words) -> Iterator[str]:
    """What this run saw too little of."""
    summary = run.summary
    failing = [(scene, rate) for scene, rate in summary.scenes.items() if rate.failed]
    if failing and len(summary.scenes) > 1:
        scene, rate = failing[-1]
        yield words("next_weak_scene", title=scene, rate=show(rate.rate, "share"))
    if (summary.high or 0) - (summary.low or 0) > WIDE_INTERVAL:
        low, high = show(summary.low, "share"), show(summary.high, "share")
        yield words("next_small", total=summary.total, low=low, high=high)
    if summary.lucky:
        yield words("next_lucky", count=summary.lucky)
    if summary.flaky:
        yield words("next_flaky", count=summary.flaky)
    if run.kind == "replay" and run.repeats == 1:
        yield words("next_repeats")
