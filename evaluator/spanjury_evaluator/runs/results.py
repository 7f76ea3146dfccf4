"""The one scoring path, shared by replays, recorded sessions and production samples."""

from spanjury_evaluator.metrics.scoring import Scorer
from spanjury_evaluator.runs.measures import measure
from spanjury_evaluator.runs.model import CaseResult
from spanjury_evaluator.runs.prices import Prices
from spanjury_evaluator.traces.model import EvalTrace


async def finish(
    pending: CaseResult, trace: EvalTrace, scorer: Scorer, prices: Prices
) -> CaseResult:
    """Score and measure `trace`. It is kept with the result, unless that has one already."""
    score = await scorer.score(pending.case, trace)
    kept = {"trace": pending.trace or trace, "session_id": trace.session_id}
    return pending.model_copy(update={**dict(score), **kept, "measures": measure(trace, prices)})
