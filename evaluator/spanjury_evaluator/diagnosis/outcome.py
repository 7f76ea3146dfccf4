"""The pass rule: from a case's verdicts to whether it passed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic.alias_generators import to_camel

from spanjury_collector.phrases import Phrase, joined, sentences
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.finding import Finding, Verdicts, has_failed
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import labelled
from spanjury_evaluator.metrics.rules.base import UNTRACED, observed, unscored

NO_JUDGE = unscored("This needs a judge, and none is set.", kind="no_judge")
INCOMPLETE = unscored("The trace did not arrive whole.", kind="incomplete")


# The metrics that check what a case writes down, with the labels that each one reads: on the
# outcome, and on the way there.
ON_OUTCOME = {
    "expected_content": (
        *("expected_contains", "expected_not_contains", "expected_any_of", "expected_matches"),
        *("expected_json", "expected_schema"),
    ),
    "tool_call_accuracy": ("expected_tool_calls", "forbidden_tools"),
}
ON_THE_WAY = {
    "intent_accuracy": ("expected_intent", "expected_skill"),
    "multi_intent_recognition": ("expected_intents",),
    "routing_accuracy": ("expected_route", "expected_agent"),
    "retrieval_recall": ("expected_document_ids",),
}
BY_JUDGE = {
    "instruction_following": ("constraints",),
    "knowledge_coverage": ("expected_knowledge",),
}
WRITTEN = ON_OUTCOME | ON_THE_WAY | BY_JUDGE
_READ_BY_JUDGE = ("reference_output", "constraints", "expected_knowledge")


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Literal["pass", "fail", "unscored"]
    reason: Phrase
    primary: str | None = None  # None where no one metric decided
    deciding: tuple[str, ...] = ()  # the metrics that may not be blocked


def by_metric(name: str, verdict: Verdict) -> Outcome:
    if verdict.status == "pass" or verdict.status == "fail":
        return Outcome(verdict.status, verdict.phrase, name, (name,))
    return Outcome("unscored", verdict.phrase, name)


def by_all(names: Sequence[str], verdicts: Verdicts) -> Outcome:
    """Each of the metrics that applies must pass."""
    applying = tuple(name for name in names if verdicts[name].status != "not_applicable")
    if not applying:
        return Outcome("unscored", Phrase("None of the chosen metrics applies to the case."))
    worst = min(
        applying, key=lambda name: (not has_failed(verdicts, name), verdicts[name].status == "pass")
    )
    outcome = by_metric(worst, verdicts[worst])
    if len(applying) > 1 and outcome.status == "pass":
        return Outcome("pass", Phrase("Passed {names}.", names=", ".join(applying)), None, applying)
    return Outcome(outcome.status, outcome.reason, worst, applying)


def by_expectations(case: Case, verdicts: Verdicts, own: Sequence[str]) -> Outcome:
    """With no judge: everything that code can check holds, and that is enough to go by."""
    unread = [f"`{to_camel(field)}`" for field in _READ_BY_JUDGE if _has_label(case, field)]
    # The right intent or route says nothing of an answer that the case describes.
    enough = ON_OUTCOME if unread else ON_OUTCOME | ON_THE_WAY
    unread += [f"`{name}`" for name in own if verdicts[name].kind == NO_JUDGE.kind]
    note = Phrase("With no judge, {labels} was not read.", labels=joined(" and ", unread))
    if any(_has_label(case, field) for fields in enough.values() for field in fields):
        met = Phrase("It met its written expectations.")
        outcome = Outcome("pass", sentences([met, note]) if unread else met)
    else:
        advice = Phrase(
            "Set SPANJURY_JUDGE_MODEL, or add `expectedContains` or `expectedToolCalls`."
        )
        lack = note if unread else Phrase("The case has no label that code can check.")
        outcome = Outcome("unscored", sentences([lack, advice]))
    return held_to([*ON_OUTCOME, *ON_THE_WAY], outcome, case, verdicts)


def held_to(binding: Sequence[str], outcome: Outcome, case: Case, verdicts: Verdicts) -> Outcome:
    """The outcome, unless a binding metric failed, or could not check what the case wrote down."""
    if outcome.status == "fail":
        return outcome
    if failed := next((name for name in binding if has_failed(verdicts, name)), None):
        if failed in ON_OUTCOME | ON_THE_WAY and not outcome.primary:
            return Outcome("fail", verdicts[failed].phrase)  # the labels decided together
        return by_metric(failed, verdicts[failed])
    for name in binding if outcome.status == "pass" else ():
        if verdicts[name].status == "unscored" and _had_to_be_checked(name, case, verdicts[name]):
            reason = Phrase("{name} was not checked. {why}", name=name, why=verdicts[name].phrase)
            return Outcome("unscored", reason)
    return outcome


def _had_to_be_checked(name: str, case: Case, verdict: Verdict) -> bool:
    if name in ON_OUTCOME or name in ON_THE_WAY:
        return any(_has_label(case, field) for field in WRITTEN[name])
    return verdict.kind != NO_JUDGE.kind  # the reason of a pass names these


def _has_label(case: Case, field: str) -> bool:
    return any(labelled(labels, field) for labels in (case, *case.conversation_chain))


def unless_pretended(outcome: Outcome, detected: list[Finding], verdicts: Verdicts) -> Outcome:
    """The right words do not make up for an expected call that failed, if they claim it worked."""
    rows = verdicts["tool_call_accuracy"].detail.get("calls", ()) if detected else ()
    unmade = {row["name"] for row in rows if row["outcome"] == "matched" and row["ok"] is False}
    for found in detected if outcome.status == "pass" else ():
        for claim in filter(None, (found, found.rival)):
            if claim.kind == "false_success" and claim.facts["tool"] in unmade:
                return Outcome("fail", claim.as_cause().phrase)
    return outcome


def by_evidence(
    trace: EvalTrace, detected: list[Finding], verdicts: Verdicts, judged: bool
) -> Outcome:
    """A session with no labels: a judge decides, or else it fails on any fault that code sees."""
    if not trace.complete:
        return Outcome("unscored", INCOMPLETE.phrase)
    completion = by_metric("task_completion", verdicts["task_completion"])
    if completion.status != "fail" and has_failed(verdicts, "faithfulness"):
        return by_metric("faithfulness", verdicts["faithfulness"])
    if completion.status != "unscored":
        return completion
    if fault := next((found for found in detected if not found.is_suspect), None):
        return Outcome("fail", fault.as_cause().phrase)
    for name in ("grounded_identifiers", "user_satisfaction"):
        if has_failed(verdicts, name):
            return by_metric(name, verdicts[name])
    if judged:
        return completion
    if not observed(trace) and verdicts["user_satisfaction"].status != "pass":
        return Outcome("unscored", UNTRACED.phrase)
    return Outcome("pass", Phrase("The rules found no fault. No judge read the answer."))
