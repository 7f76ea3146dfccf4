"""The pass rule: from a case's verdicts to whether it passed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.causes.diagnosis import breakdowns
from spanjury_evaluator.metrics.causes.faults import Verdicts, has_failed
from spanjury_evaluator.metrics.rules.answer import EMPTY_ANSWER, is_blank
from spanjury_evaluator.metrics.rules.base import UNTRACED, observed
from spanjury_evaluator.metrics.verdict import Verdict
from spanjury_evaluator.traces.model import EvalTrace

NO_JUDGE = Verdict(status="unscored", reason="This needs a judge, and none is set.")
INCOMPLETE = Verdict(status="unscored", reason="The trace did not arrive whole.")

# The metrics that check what a case writes down: on the outcome, and on the way there.
ON_OUTCOME = ("expected_content", "tool_call_accuracy")
ON_THE_WAY = ("intent_accuracy", "multi_intent_recognition", "routing_accuracy", "retrieval_recall")


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Literal["pass", "fail", "unscored"]
    reason: str
    primary: str | None = None  # None where no one metric decided
    deciding: tuple[str, ...] = ()  # the metrics that may not be blocked


def by_metric(name: str, verdict: Verdict) -> Outcome:
    if verdict.status == "pass" or verdict.status == "fail":
        return Outcome(verdict.status, verdict.reason, name, (name,))
    return Outcome("unscored", verdict.reason, name)


def by_all(names: Sequence[str], verdicts: Verdicts) -> Outcome:
    """Each of the metrics that applies must pass."""
    applying = tuple(name for name in names if verdicts[name].status != "not_applicable")
    if not applying:
        return Outcome("unscored", "None of the chosen metrics applies to the case.")
    worst = min(
        applying, key=lambda name: (not has_failed(verdicts, name), verdicts[name].status == "pass")
    )
    outcome = by_metric(worst, verdicts[worst])
    if len(applying) > 1 and outcome.status == "pass":
        return Outcome("pass", f"Passed {', '.join(applying)}.", None, applying)
    return Outcome(outcome.status, outcome.reason, worst, applying)


def by_expectations(verdicts: Verdicts) -> Outcome:
    """With no judge: everything written holds, and some of it is about the answer or the calls."""
    if all(verdicts[name].status == "not_applicable" for name in ON_OUTCOME):
        reason = "With no judge, a case needs `expectedContains` or `expectedToolCalls`."
        return Outcome("unscored", reason)
    for name in ON_OUTCOME + ON_THE_WAY:
        if has_failed(verdicts, name):
            return Outcome("fail", verdicts[name].reason)
    unchecked = [name for name in ON_OUTCOME + ON_THE_WAY if verdicts[name].status == "unscored"]
    for name in unchecked:
        if name in ON_OUTCOME or verdicts[name] is INCOMPLETE:
            return Outcome("unscored", verdicts[name].reason)
    aside = "".join(f" Not checked: {name}. {verdicts[name].reason}" for name in unchecked)
    return Outcome("pass", "It met its written expectations." + aside)


def by_evidence(case: Case, trace: EvalTrace, verdicts: Verdicts, judged: bool) -> Outcome:
    """A session with no labels: a judge decides, or else it fails on any fault that code sees."""
    if not trace.complete:
        return Outcome("unscored", INCOMPLETE.reason)
    completion = by_metric("task_completion", verdicts["task_completion"])
    if completion.status != "fail" and has_failed(verdicts, "faithfulness"):
        return by_metric("faithfulness", verdicts["faithfulness"])
    if completion.status != "unscored":
        return completion
    if faults := breakdowns(case, trace):
        return Outcome("fail", faults[0].cause.evidence)
    if any(is_blank(turn) for turn in trace.turns):
        return Outcome("fail", EMPTY_ANSWER.reason)
    for name in ("grounded_identifiers", "user_satisfaction"):
        if has_failed(verdicts, name):
            return by_metric(name, verdicts[name])
    if judged:
        return completion
    if not observed(trace) and verdicts["user_satisfaction"].status != "pass":
        return Outcome("unscored", UNTRACED.reason)
    return Outcome("pass", "The rules found no fault. No judge read the answer.")
