"""The one scoring path, shared by replays, recorded sessions and production samples."""

from spanjury.masking import unmask
from spanjury_evaluator.metrics.scoring import Scorer
from spanjury_evaluator.runs.masking import has_secrets, masked
from spanjury_evaluator.runs.measures import measure
from spanjury_evaluator.runs.model import CaseResult
from spanjury_evaluator.runs.prices import Prices
from spanjury_evaluator.traces.model import EvalTrace


async def finish(
    pending: CaseResult, trace: EvalTrace, scorer: Scorer, prices: Prices
) -> CaseResult:
    """Score and measure the trace. Metrics see what was really said; the result is masked."""
    observed = pending.model_copy(update={"trace": trace, "session_id": trace.session_id})
    is_private = has_secrets(observed)
    case, said = unmask((pending.case, trace)) if is_private else (pending.case, trace)
    score = await scorer.score(case, said, pending.verdicts)
    result = observed.model_copy(update=dict(score) | {"measures": measure(trace, prices)})
    return masked(result) if is_private else result
