"""Scoring one case: its verdicts, whether it passed, and why not."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from pydantic_core import to_jsonable_python

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.blocking import block
from spanjury_evaluator.diagnosis.detectors.unlabelled import detect
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.diagnosis.origins.strays import with_stray_user
from spanjury_evaluator.diagnosis.outcome import (
    INCOMPLETE,
    NO_JUDGE,
    ON_OUTCOME,
    ON_THE_WAY,
    WRITTEN,
    Outcome,
    by_all,
    by_evidence,
    by_expectations,
    by_metric,
    held_to,
    unless_pretended,
)
from spanjury_evaluator.diagnosis.ranking import find_causes, find_luck
from spanjury_evaluator.domain.case import Case, DatasetType
from spanjury_evaluator.domain.finding import Finding, Verdicts
from spanjury_evaluator.domain.text import clip, did_you_mean
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause, Score, Verdict
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.judges.question import Question
from spanjury_evaluator.metrics.rubric import RUBRIC, rubric_verdict
from spanjury_evaluator.metrics.rules.answer import is_masked
from spanjury_evaluator.metrics.rules.base import NO_LABEL, failed, unscored, worded
from spanjury_evaluator.metrics.scopes import PRODUCTION, find_scope, metric_name
from spanjury_evaluator.metrics.verdict import Metric

if TYPE_CHECKING:
    from spanjury_evaluator.metrics.judges.judge import Judge

Profile = Literal["rubric", "production"]

_NOT_ASKED = unscored("The judge was not asked this.")
_CUT_SHORT = unscored("The agent crashed, so the judge was not asked.")
_CRASHED = Verdict(status="blocked", **worded(Phrase("The agent gave no answer to judge.")))

# Scored whatever the run shows, because the pass rule and the cause rest on them.
_GROUNDWORK = (
    *ON_OUTCOME,
    *ON_THE_WAY,
    "tool_decision_accuracy",
    "retrieval_decision_accuracy",
    "short_term_retention",
)


class Scorer:
    """Scores cases by one scope. `only` narrows it to some metrics; `extra` adds the user's."""

    def __init__(
        self,
        scope: str = "FULL",
        *,
        only: Sequence[str] = (),
        extra: Sequence[Metric] = (),
        judge: "Judge | None" = None,
        profile: Profile | None = None,
    ) -> None:
        self.scope, self.judge, self.profile = find_scope(scope), judge, profile
        self._known = _with_extra(extra)
        self._only = tuple(dict.fromkeys(self._resolve(name) for name in only))
        names = PRODUCTION if profile == "production" else self.scope.metrics
        rubric = tuple(metric.name for metric in RUBRIC) if profile == "rubric" else ()
        own = tuple(metric.name for metric in extra)
        # The rubric's five prompts take the place of the scope's.
        names = tuple(name for name in names if not (rubric and METRICS[name].by == "judge"))
        shown = self._only or (*names, *rubric, *own)
        self.metrics = tuple(self._known[name] for name in shown)
        self._asked = frozenset(self._only or ((*rubric, *own) if rubric else shown))
        self._scored = tuple(self._known[name] for name in dict.fromkeys((*shown, *_GROUNDWORK)))
        self._own = tuple(m.name for m in extra if m.name in shown and not m.advisory)
        self._checked = tuple(name for name in WRITTEN if name in shown)

    @property
    def basis(self) -> Literal["judge", "rules"]:
        return "rules" if self.judge is None else "judge"

    def _resolve(self, typed: str) -> str:
        name = typed if typed in self._known else metric_name(typed)
        if name not in self._known:
            hint = did_you_mean(name, self._known)
            raise UserError("There is no metric {name!r}; {hint}", name=typed, hint=hint)
        return name

    async def score(self, case: Case, trace: EvalTrace, earlier: Verdicts | None = None) -> Score:
        """`earlier` verdicts, from before the answer was masked, stand where masks now hide it."""
        case, primary, verdicts, questions = self._measure(case, trace)
        verdicts |= {n: v for n, v in (earlier or {}).items() if is_masked(verdicts.get(n))}
        if self.judge and questions:
            verdicts |= zip(questions, await _ask(self.judge, questions.values()), strict=True)
        return self._conclude(case, trace, primary, verdicts)

    def score_by_rules(self, case: Case, trace: EvalTrace) -> Score:
        """`score` for a scorer with no judge, which needs no event loop."""
        assert self.judge is None
        case, primary, verdicts, _ = self._measure(case, trace)
        return self._conclude(case, trace, primary, verdicts)

    def _measure(
        self, case: Case, trace: EvalTrace
    ) -> tuple[Case, str | None, dict[str, Verdict], dict[str, Question]]:
        """The case as it is scored, its primary metric, and each metric's verdict or question."""
        case = case.as_played([turn.input for turn in trace.turns])
        if self.profile == "production" and case.type is not DatasetType.BASIC_FUNCTION:
            # One rate of completion covers sessions of any length.
            case = case.model_copy(update={"dataset_type": DatasetType.BASIC_FUNCTION})
        found = {metric.name: _apply(metric, case, trace) for metric in self._scored}
        primary, error = self._primary(case, trace, found), _error(trace)
        verdicts, questions = {}, {}
        for name, result in found.items():
            if self.judge is None and _needs_judge(self._known[name], result):
                verdicts[name] = NO_JUDGE
            elif isinstance(result, Verdict):
                verdicts[name] = result
            elif name not in (primary, *self._asked, *self._binding(primary)):
                verdicts[name] = _NOT_ASKED
            elif error is not None:
                skipped = _CUT_SHORT if self._known[name].module else _CRASHED
                verdicts[name] = _crash(error) if name == primary else skipped
            else:
                questions[name] = result
        return case, primary, verdicts, questions

    def _conclude(
        self, case: Case, trace: EvalTrace, primary: str | None, verdicts: dict[str, Verdict]
    ) -> Score:
        error, flow = _error(trace), Flow(case, trace)
        detected = detect(flow)
        if self.profile == "rubric" and not self._only:
            primary = "rubric" if self.judge else None
            verdicts["rubric"] = rubric_verdict(verdicts) if error is None else _crash(error)
        if error is None:
            binding = self._binding(primary)
            outcome = self._decide(flow, detected, verdicts, primary)
            outcome = held_to(binding, outcome, case, verdicts)
            if "tool_call_accuracy" in binding:
                outcome = unless_pretended(outcome, detected, verdicts)
        else:
            decided = primary if primary and verdicts[primary].status == "fail" else None
            outcome = Outcome("fail", _crash(error).phrase, decided, (primary,) if primary else ())
        return self._explain(flow, detected, verdicts, outcome, primary)

    def _primary(
        self, case: Case, trace: EvalTrace, found: dict[str, Verdict | Question]
    ) -> str | None:
        """The metric that decides the case; None if `only` left it out."""
        if self.profile == "rubric":
            return None
        if self.profile == "production":
            return "task_completion" if self.judge and "task_completion" in self._asked else None
        for name in self.scope.deciders(case):
            result = found.get(name) or _apply(METRICS[name], case, trace)
            if isinstance(result, Verdict) and result.status == "not_applicable":
                continue
            if self._only and name not in self._only:
                return None
            found[name] = result
            return name
        return None

    def _binding(self, primary: str | None) -> list[str]:
        """The metrics that must hold besides the primary. A narrower run has fewer."""
        written = set(self._checked)
        is_end_to_end = primary is None or self._known[primary].module is None
        if is_end_to_end and not self._only:
            written.update(ON_OUTCOME)
        return [*(name for name in WRITTEN if name in written), *self._own]

    def _decide(
        self, flow: Flow, detected: list[Finding], verdicts: Verdicts, primary: str | None
    ) -> Outcome:
        if self.profile == "production" and not self._only:
            return by_evidence(flow.trace, detected, verdicts, judged=self.judge is not None)
        if primary and verdicts[primary].kind != NO_JUDGE.kind:
            return by_metric(primary, verdicts[primary])
        if primary or not self._only:
            return by_expectations(flow.case, verdicts, self._own)
        ruled = [name for name in self._only if verdicts[name].kind != NO_JUDGE.kind]
        outcome = by_all(ruled, verdicts)
        return outcome if outcome.primary or outcome.deciding else by_all(self._only, verdicts)

    def _explain(
        self,
        flow: Flow,
        detected: list[Finding],
        verdicts: dict[str, Verdict],
        outcome: Outcome,
        primary: str | None,
    ) -> Score:
        cause = lucky = None
        others: list[Cause] = []
        if outcome.status == "fail":
            decider = self._known.get(outcome.primary or "")
            causes = find_causes(flow, detected, verdicts, decider)
            cause, *others = with_stray_user(flow, causes)
        elif outcome.status == "pass":
            lucky = find_luck(flow, detected, verdicts)
        deciding = (name for name in (primary, outcome.primary) if name)
        shown = {metric.name: metric for metric in self.metrics}
        shown |= {
            name: self._known[name]
            for name in deciding
            if name not in shown and verdicts[name].kind != NO_JUDGE.kind
        }
        if fault := cause or lucky:
            verdicts |= block(verdicts, shown.values(), fault, outcome.deciding)
        return Score(
            status=outcome.status,
            **worded(outcome.reason),
            primary=outcome.primary,
            verdicts={name: _with_module(verdicts[name], metric) for name, metric in shown.items()},
            cause=cause,
            other_causes=tuple(others),
            lucky=lucky,
        )


def _error(trace: EvalTrace) -> str | None:
    return next((turn.error for turn in trace.turns if turn.error), None)


def _with_module(verdict: Verdict, metric: Metric) -> Verdict:
    """A stored result must say whose rate a user's metric counts in. The catalog says for ours."""
    is_own = metric.module and metric.name not in METRICS
    return verdict.model_copy(update={"module": metric.module}) if is_own else verdict


def _with_extra(extra: Iterable[Metric]) -> dict[str, Metric]:
    known = dict(METRICS)
    for metric in extra:
        if metric.name in known:
            raise UserError(
                "Two metrics are named {name!r}. Give yours another name.", name=metric.name
            )
        known[metric.name] = metric
    return known


def _needs_judge(metric: Metric, result: Verdict | Question) -> bool:
    """Code can fail a judged metric but never pass it, which with no judge would skew its rate."""
    if isinstance(result, Question):
        return True
    return metric.by == "judge" and result.status != "not_applicable"


def _crash(error: str) -> Verdict:
    return failed("crash", Phrase("The agent failed: {error}", error=clip(error, 200)))


def _apply(metric: Metric, case: Case, trace: EvalTrace) -> Verdict | Question:
    try:
        result: object = metric.score(case, trace)
    except Exception as error:  # one metric's bug must not cost the run
        raised = f"{type(error).__name__}: {clip(str(error), 200)}"
        return unscored(Phrase("The metric raised {error}", error=raised))
    if not isinstance(result, Verdict | Question):
        return _as_verdict(metric, result)
    if isinstance(result, Verdict) and result.detail and metric.name not in METRICS:
        detail = to_jsonable_python(result.detail, fallback=str)  # the run must be storable
        result = result.model_copy(update={"detail": detail})
    if trace.complete or not metric.needs:
        return result
    applies = isinstance(result, Question) or result.status != "not_applicable"
    return INCOMPLETE if applies else result


def _as_verdict(metric: Metric, result: object) -> Verdict:
    if result is None:
        return NO_LABEL
    if isinstance(result, bool):
        about = clip(metric.description)
        meaning = Phrase(": {about}", about=about) if about else Phrase(".")
        holds = Phrase("holds") if result else Phrase("does not hold")
        reason = Phrase("{name} {holds}{meaning}", name=metric.name, holds=holds, meaning=meaning)
        return Verdict(status="pass" if result else "fail", **worded(reason))
    kind = type(result).__name__
    return unscored(
        Phrase(
            "The metric returned {kind}; it must return True, False, None or a Verdict.", kind=kind
        )
    )


async def _ask(judge: "Judge", questions: Iterable[Question]) -> list[Verdict]:
    first, *others = questions
    tasks = [asyncio.ensure_future(judge.answer(question)) for question in others]
    try:
        return [await judge.answer(first), *[await task for task in tasks]]
    finally:
        for task in tasks:
            task.cancel()
        if tasks:  # collect their errors, which are then the same as the one being raised
            await asyncio.gather(*tasks, return_exceptions=True)
