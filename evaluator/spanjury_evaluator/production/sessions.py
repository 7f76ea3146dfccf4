"""Production sessions as they may be passed on: to a judge, a draft case or an assistant."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from spanjury.masking import mask, mask_values
from spanjury_collector.store import Store
from spanjury_evaluator.traces.model import EvalTrace, Turn
from spanjury_evaluator.traces.rebuild import read_traces
from spanjury_evaluator.traces.rules import TraceRules

# These hold no recorded text, and their names would send the masker looking for tokens.
_FIGURES: Any = {"turns": {"__all__": {"calls", "first_token_ms", "module_ms"}}}


def read_masked(
    store: Store, session_ids: Sequence[str], rules: TraceRules | None = None
) -> dict[str, EvalTrace]:
    """Without credentials, which only our own SDK hides before it exports."""
    return {id: _masked(trace) for id, trace in read_traces(store, session_ids, rules).items()}


def started(turn: Turn) -> datetime:
    return datetime.fromtimestamp(turn.start_ns // 1_000_000 / 1000, UTC)


def liked(trace: EvalTrace) -> bool | None:
    """Whether no rating of the session is bad; None if it has no rating."""
    ratings = [rating.positive for rating in trace.feedback if rating.positive is not None]
    return all(ratings) if ratings else None


def _masked(trace: EvalTrace) -> EvalTrace:
    text = trace.model_dump_json(exclude=_FIGURES, exclude_computed_fields=True)
    arguments = [call.arguments for call in trace.tool_calls]
    if mask(text) == text and mask_values(arguments) == arguments:
        return trace
    hidden = mask_values(trace.model_dump(exclude_computed_fields=True))
    return EvalTrace.model_validate(hidden | {"session_id": trace.session_id})
