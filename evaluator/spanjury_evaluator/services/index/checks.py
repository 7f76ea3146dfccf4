"""Scoring a session that has no labels, and what a result then says of each module."""

from typing import Any

from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.analysis.folding import blamed, own_status
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause, Score
from spanjury_evaluator.metrics.catalog import METRICS

OVERALL = "overall"

_held_by_outcome: dict[object, dict[str, bool]] = {}


def case_of(trace: EvalTrace) -> Case:
    return Case.model_validate({"id": trace.session_id, **conversation(trace)})


def conversation(trace: EvalTrace) -> dict[str, Any]:
    """The fields of a case that says what the user said."""
    said = [{"user_input": turn.input or ""} for turn in trace.turns]
    return {**said[0], "conversation_chain": said} if len(said) > 1 else said[0]


def faults_in(score: Score | CaseResult) -> list[Cause]:
    """Its cause, and each other failed metric, such as an empty search.

    Those that name a module or an origin come first.
    """
    faults = [fault for fault in (score.cause, score.lucky) if fault]
    for name, verdict in score.verdicts.items():
        if verdict.status == "fail" and not verdict.upstream:
            fault = Cause.of(
                verdict.phrase,
                module=(METRICS[name].module if name in METRICS else verdict.module) or "unknown",
                origin="retrieval" if name == "retrieval_success" else "unknown",
                certainty="observed",
                span_id=verdict.span_id,
                turn=next((number for number, held in verdict.turns.items() if not held), None),
                kind=verdict.kind or name,
            )
            if not any(_adds_nothing(fault, known) for known in faults):
                faults.append(fault)
    return sorted(faults, key=lambda fault: fault.module == fault.origin == "unknown")


def _adds_nothing(fault: Cause, known: Cause) -> bool:
    if fault.module == "unknown":
        return fault.kind == known.kind and fault.span_id in (None, known.span_id)
    return (fault.module, fault.span_id) == (known.module, known.span_id)


def held(score: Score | CaseResult, case: Case) -> dict[str, bool]:
    """Whether the session, each module and each metric passed, where that is known.

    The aggregator decides, once for each combination of statuses.
    """
    fault = score.cause or score.lucky
    statuses = tuple((name, own_status(each), each.module) for name, each in score.verdicts.items())
    outcome = score.status, fault and blamed(fault), statuses, bool(case.conversation_chain)
    if outcome not in _held_by_outcome:
        scored = {name: getattr(score, name) for name in Score.model_fields}
        summary = summarize([CaseResult(id="", position=0, case=case, **scored)], unlabelled=True)
        rates = summary.metrics | summary.modules
        found = {name: bool(rate.passed) for name, rate in rates.items() if rate.scored}
        if score.status != "unscored":
            found[OVERALL] = score.status == "pass"
        _held_by_outcome[outcome] = found
    return _held_by_outcome[outcome]
