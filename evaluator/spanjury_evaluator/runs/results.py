"""The one scoring path, shared by replays, recorded sessions and production samples."""

from typing import Any

from spanjury.masking import mask
from spanjury_evaluator.metrics.scoring import Scorer
from spanjury_evaluator.metrics.verdict import Score
from spanjury_evaluator.runs.measures import measure
from spanjury_evaluator.runs.model import CaseResult
from spanjury_evaluator.runs.prices import Prices
from spanjury_evaluator.traces.model import EvalTrace


async def finish(
    pending: CaseResult, trace: EvalTrace, scorer: Scorer, prices: Prices
) -> CaseResult:
    """Score and measure `trace`. A result that has its own, masked trace keeps that one."""
    score = await scorer.score(pending.case, trace)
    kept = pending.trace or trace
    if kept is not trace:
        score = Score.model_validate(_masked(score.model_dump()))
    found = {"trace": kept, "session_id": trace.session_id, "measures": measure(trace, prices)}
    return pending.model_copy(update=dict(score) | found)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item) for item in value]
    return mask(value) if isinstance(value, str) else value
