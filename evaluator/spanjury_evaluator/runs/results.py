"""The one scoring path, shared by replays, recorded sessions and production samples."""

from typing import Any

from spanjury.masking import MASK, mask
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.scoring import Scorer
from spanjury_evaluator.metrics.verdict import Score, Verdict
from spanjury_evaluator.runs.measures import measure
from spanjury_evaluator.runs.model import CaseResult
from spanjury_evaluator.runs.prices import Prices
from spanjury_evaluator.traces.model import EvalTrace

MASKED = Verdict(
    status="unscored",
    reason="A part of the stored answer is masked, so it may hold what it must not.",
)


async def finish(
    pending: CaseResult, trace: EvalTrace, scorer: Scorer, prices: Prices
) -> CaseResult:
    """Score and measure `trace`. A result that has its own, masked trace keeps that one."""
    score = await scorer.score(pending.case, trace)
    kept = pending.trace or trace
    if kept is not trace:
        score = Score.model_validate(_masked(score.model_dump()))
    elif _may_hide_forbidden_text(pending.case, trace):
        score = _without_passes(score)
    found = {"trace": kept, "session_id": trace.session_id, "measures": measure(trace, prices)}
    return pending.model_copy(update=dict(score) | found)


def _may_hide_forbidden_text(case: Case, trace: EvalTrace) -> bool:
    forbids = any(labels.expected_not_contains for labels in (case, *case.conversation_chain))
    return forbids and any(MASK in (turn.output or "") for turn in trace.turns)


def _without_passes(score: Score) -> Score:
    """What was found wrong stands, but finding nothing in a masked answer proves nothing."""
    doubted = {
        name: MASKED
        for name, verdict in score.verdicts.items()
        if name in ("expected_content", score.primary) and verdict.status == "pass"
    }
    changes: dict[str, Any] = {"verdicts": score.verdicts | doubted}
    if score.status == "pass":
        changes |= {"status": "unscored", "reason": MASKED.reason, "lucky": None}
    return score.model_copy(update=changes)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item) for item in value]
    return mask(value) if isinstance(value, str) else value
