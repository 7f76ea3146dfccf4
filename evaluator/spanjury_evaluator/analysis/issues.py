"""Grouping failures by what would fix them, in the same way for a run and for production."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.analysis.error_patterns import error_pattern
from spanjury_evaluator.analysis.folding import FoldedCase, blamed
from spanjury_evaluator.diagnosis.advice import advise
from spanjury_evaluator.domain.run import CaseResult, Measures
from spanjury_evaluator.domain.summary import Issue, Spend
from spanjury_evaluator.domain.text import clip, fold
from spanjury_evaluator.domain.trace import known_total
from spanjury_evaluator.domain.verdict import Cause, Certainty, Score

EXAMPLES = 5
WEAKEST_FIRST: tuple[Certainty, ...] = ("suggested", "inferred", "observed", "confirmed")
# The facts that advice may name, where all of an issue's failures agree on them.
NAMED = "tool", "argument", "to_agent", "document", "step"


class Pattern(NamedTuple):
    """What the failures of one issue have in common."""

    origin: str
    agent: str | None
    kind: str
    tool: str | None
    error: str | None
    metric: str | None  # that failed, where the cause says too little to tell failures apart

    @classmethod
    def of(cls, cause: Cause) -> "Pattern":
        tool, error, metric = (_text(cause.facts.get(name)) for name in ("tool", "error", "metric"))
        error = error and error_pattern(error, cause.facts.get("arguments"))
        return cls(cause.origin, cause.agent, cause.kind, tool, error or None, metric)

    @property
    def id(self) -> str:
        # Chinese is written with or without spaces around an id.
        error = fold(self.error or "").replace(" ", "")
        parts = "\0".join(part or "" for part in self._replace(error=error))
        return hashlib.sha256(parts.encode(errors="replace")).hexdigest()[:10]


def cause_to_group(result: Score | CaseResult) -> Cause | None:
    """Its cause. One that names neither a module nor an error gets the metric that failed."""
    cause = result.cause
    if cause is None or cause.facts.get("error"):
        return cause
    if blamed(cause) != "unknown" and cause.kind != "failed_metric" and _is_built_in(result):
        return cause
    from spanjury_evaluator.metrics.rubric import DECIDING  # reading runs needs no metric

    failed = [name for name, verdict in result.verdicts.items() if verdict.status == "fail"]
    metric = next((name for name in (*DECIDING, result.primary, *failed) if name in failed), None)
    return cause.model_copy(update={"facts": cause.facts | {"metric": metric}})


def _is_built_in(result: Score | CaseResult) -> bool:
    from spanjury_evaluator.metrics.catalog import METRICS

    return result.primary is None or result.primary in METRICS


def issue_of(result: Score | CaseResult) -> str | None:
    """The id of the issue that a failed result belongs to."""
    cause = cause_to_group(result)
    return Pattern.of(cause).id if cause else None


def group(cases: Iterable[FoldedCase]) -> tuple[Issue, ...]:
    """The largest first. A case that failed in several ways counts under its most frequent."""
    found: dict[str, list[list[CaseResult]]] = defaultdict(list)
    for case in cases:
        if not (cause := case.cause):
            continue
        by_issue = defaultdict(list)
        for result in case.results:
            if result.cause and blamed(result.cause) == blamed(cause):
                by_issue[issue_of(result) or ""].append(result)
        id = max(by_issue, key=lambda id: len(by_issue[id]))
        found[id].append(by_issue[id])
    return tuple(sorted(map(_of_cases, found.values()), key=lambda issue: -issue.count))


def _of_cases(cases: Sequence[Sequence[CaseResult]]) -> Issue:
    causes = [repeats[0].cause for repeats in cases if repeats[0].cause]
    example = cause_to_group(cases[0][0])
    assert example
    issue = describe(
        example,
        modules=Counter(map(blamed, causes)),
        certainties={cause.certainty for cause in causes},
        names=[names_in(cause) for cause in causes],
        wasted=spend_of(result.measures for repeats in cases for result in repeats),
        examples=[repeats[0].id for repeats in cases[:EXAMPLES]],
    )
    proof = next((each.proof for repeats in cases for each in repeats if each.proof), None)
    return issue.model_copy(update={"contrast": cases[0][0].contrast, "proof": proof})


def describe(
    example: Cause,
    *,
    modules: Mapping[str, int],
    certainties: Iterable[str],
    names: Iterable[Mapping[str, str]],
    wasted: Spend,
    examples: Sequence[str],
) -> Issue:
    """The issue of these failures. `example` is the cause of the first of `examples`."""
    pattern, seen = Pattern.of(example), set(certainties)
    shared = dict(set(names_in(example).items()).intersection(*(each.items() for each in names)))
    name, advice = advise(example.module, example.origin, example.kind, example.agent, shared)
    if pattern.metric == "user_satisfaction":
        name = Phrase("Rated down by the user")
        advice = Phrase("Read what these users said, or set a judge to find the cause.")
    elif pattern.metric:
        name = Phrase("{title} failed", title=_metric_title(pattern.metric))
    return Issue(
        id=pattern.id,
        **_both_languages(title=_with_error(name, pattern.error), name=name, advice=advice),
        module=max(sorted(modules), key=modules.__getitem__),
        origin=example.origin,
        certainty=next(each for each in WEAKEST_FIRST if each in seen),
        agent=pattern.agent,
        kind=pattern.kind,
        tool=pattern.tool,
        error=pattern.error,
        count=sum(modules.values()),
        wasted=wasted,
        examples=tuple(examples),
        evidence=example.evidence,
        evidence_zh=example.evidence_zh,
    )


def names_in(cause: Cause) -> dict[str, str]:
    return {key: name for key in NAMED if (name := _text(cause.facts.get(key)))}


def spend_of(sessions: Iterable[Measures]) -> Spend:
    """All that these sessions spent. What none of them reports stays unknown."""
    measures = list(sessions)
    requests = [request for each in measures for request in each.cost]
    names = "input_tokens", "output_tokens", "usd"
    known: dict[str, list[Any]] = {name: [each.get(name) for each in requests] for name in names}
    return Spend(
        model_calls=round(sum(request.get("model_calls", 0) for request in requests)),
        unpriced_calls=sum(each.unpriced_calls for each in measures),
        input_tokens=known_total(known["input_tokens"]),
        output_tokens=known_total(known["output_tokens"]),
        usd=known_total(known["usd"]),
    )


def _with_error(name: Phrase, error: str | None) -> Phrase:
    return Phrase("{place}: {problem}", place=name, problem=clip(error, 100)) if error else name


def _metric_title(name: str) -> Phrase | str:
    from spanjury_evaluator.metrics.catalog import METRICS

    return Phrase(METRICS[name].title) if name in METRICS else name


def _both_languages(**phrases: Phrase) -> dict[str, Any]:
    chinese = {f"{name}_zh": phrase.in_language("zh") for name, phrase in phrases.items()}
    return {name: str(phrase) for name, phrase in phrases.items()} | chinese


def _text(fact: object) -> str | None:
    return str(fact) if fact else None
