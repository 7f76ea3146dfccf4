"""The one scoring path, shared by replays, recorded sessions and production samples."""

from spanjury.masking import unmask
from spanjury_evaluator.diagnosis.masking import has_secrets, masked
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.diagnosis.suggestion import with_suggestion
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.metrics.measures import measure


async def finish(
    pending: CaseResult, trace: EvalTrace, scorer: Scorer, prices: Prices
) -> CaseResult:
    """Score and measure the trace. Metrics see what was really said; the result is masked."""
    observed = pending.model_copy(update={"trace": trace, "session_id": trace.session_id})
    is_private = has_secrets(observed)
    case, said = unmask((pending.case, trace)) if is_private else (pending.case, trace)
    score = await scorer.score(case, said, pending.verdicts)
    if scorer.judge and scorer.judge.suggests:
        score = await with_suggestion(scorer.judge, case, said, score)
    result = observed.model_copy(update=dict(score, measures=measure(trace, prices)))
    return masked(result) if is_private else result
