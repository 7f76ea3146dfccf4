"""Scoring sessions that have no labels, on the path that replays take."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.scoring import Scorer
from spanjury_evaluator.metrics.verdict import Cause, Verdict
from spanjury_evaluator.production.ledger import Sampled, Sampling
from spanjury_evaluator.runs.model import CaseResult
from spanjury_evaluator.runs.prices import Prices
from spanjury_evaluator.runs.results import finish
from spanjury_evaluator.settings import Settings
from spanjury_evaluator.traces.model import EvalTrace

OVER_BUDGET = "The judge's budget for the day had run out."


def conversation(trace: EvalTrace) -> dict[str, Any]:
    """The fields of a case that says what the user said."""
    said = [{"user_input": turn.input or ""} for turn in trace.turns]
    return {**said[0], "conversation_chain": said} if len(said) > 1 else said[0]


async def score(trace: EvalTrace, sampling: Sampling, scorer: Scorer, prices: Prices) -> Sampled:
    id = trace.session_id
    case = Case.model_validate({"id": id, **conversation(trace)})
    pending = Sampled(id=id, position=0, case=case, weight=sampling.weight, sampling=sampling)
    result = await finish(pending, trace, scorer, prices)
    assert isinstance(result, Sampled)
    if not sampling.skipped:
        return result
    # The rules' verdicts stand, but a status from them alone would not compare with the judge's.
    unknown = {"status": "unscored", "reason": OVER_BUDGET, "primary": None}
    return result.model_copy(update={**unknown, "cause": None, "lucky": None})


def updated(result: Sampled, trace: EvalTrace, sampling: Sampling) -> Sampled:
    """The result with its present weight and ratings, and nothing else scored again."""
    rating = METRICS["user_satisfaction"].score(result.case, trace)
    assert isinstance(rating, Verdict)
    verdicts = result.verdicts | {"user_satisfaction": rating}
    changes = {"trace": trace, "sampling": sampling, "weight": sampling.weight}
    return result.model_copy(update={**changes, "verdicts": verdicts})


def fault_of(result: CaseResult) -> Cause | None:
    """Its cause if that names a module, or else a failed metric, such as an empty search."""
    failures = (
        Cause.of(
            verdict.said,
            module=(METRICS[name].module if name in METRICS else None) or "unknown",
            span_id=verdict.span_id,
            turn=next((number for number, held in verdict.turns.items() if not held), None),
            kind=verdict.kind or name,
        )
        for name, verdict in result.verdicts.items()
        if verdict.status == "fail"
    )
    faults = filter(None, (result.cause, result.lucky, *failures))
    return min(faults, key=lambda fault: fault.module == "unknown", default=None)


def find_faults(
    traces: Mapping[str, EvalTrace], results: Mapping[str, CaseResult], settings: Settings
) -> dict[str, Cause | None]:
    """What went wrong in each session: by its sampled result, or else by the rules alone."""
    scorer = Scorer(profile="production")

    async def fault(trace: EvalTrace) -> Cause | None:
        result = results.get(trace.session_id)
        if result is None or result.status == "unscored":
            pending = CaseResult(id="", position=0, case=Case.model_validate(conversation(trace)))
            result = await finish(pending, trace, scorer, settings.prices)
        return fault_of(result)

    async def every() -> dict[str, Cause | None]:
        return {id: await fault(trace) for id, trace in traces.items()}

    with ThreadPoolExecutor(1) as thread:  # the caller may have an event loop running
        return thread.submit(asyncio.run, every()).result()
