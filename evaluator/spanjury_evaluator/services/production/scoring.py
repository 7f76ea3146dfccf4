"""Scoring sessions that have no labels, on the path that replays take."""

from collections.abc import Mapping

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.masking import masked
from spanjury_evaluator.diagnosis.results import finish
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause, Score, Verdict
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.services.index.checks import case_of, faults_in
from spanjury_evaluator.services.production.ledger import Sampled, Sampling

OVER_BUDGET = str(Phrase("The judge's budget for the day had run out."))


async def score(trace: EvalTrace, sampling: Sampling, scorer: Scorer, prices: Prices) -> Sampled:
    id = trace.session_id
    case = case_of(trace)
    pending = Sampled(id=id, position=0, case=case, weight=sampling.weight, sampling=sampling)
    result = await finish(pending, trace, scorer, prices)
    assert isinstance(result, Sampled)
    if not sampling.skipped:
        return result
    # The rules' verdicts stand, but a status from them alone would not compare with the judge's.
    unknown = {"status": "unscored", "reason": OVER_BUDGET, "reason_zh": "", "primary": None}
    return result.model_copy(update={**unknown, "cause": None, "lucky": None})


def updated(result: Sampled, trace: EvalTrace, sampling: Sampling) -> Sampled:
    """The result with its present weight and ratings, and nothing else scored again."""
    rating = METRICS["user_satisfaction"].score(result.case, trace)
    assert isinstance(rating, Verdict)
    verdicts = result.verdicts | {"user_satisfaction": rating}
    changes = {"trace": trace, "sampling": sampling, "weight": sampling.weight}
    hidden = masked(result.model_copy(update={**changes, "verdicts": verdicts}))
    assert isinstance(hidden, Sampled)
    return hidden


def by_rules(trace: EvalTrace) -> Score:
    return Scorer(profile="production").score_by_rules(case_of(trace), trace)


def fault_of(result: CaseResult | Score) -> Cause | None:
    """Its cause if that says what to fix, or else a failed metric, such as an empty search."""
    return next(iter(faults_in(result)), None)


def find_faults(
    traces: Mapping[str, EvalTrace], results: Mapping[str, CaseResult], settings: Settings
) -> dict[str, Cause | None]:
    """What went wrong in each session: by its sampled result, or else by the rules alone."""

    def fault(trace: EvalTrace) -> Cause | None:
        result = results.get(trace.session_id)
        found = fault_of(by_rules(trace) if not result or result.status == "unscored" else result)
        if found is None or found.agent:
            return found
        # A failed metric names only its step.
        agents = (step.agent for step in trace.find() if step.span_id == found.span_id)
        return found.model_copy(update={"agent": next(agents, None)})

    return {id: fault(trace) for id, trace in traces.items()}
