"""Sessions as they may be shown or passed on: to a person, a draft case or an assistant."""

from collections.abc import Sequence

from spanjury.masking import mask_values, may_have_secrets
from spanjury_collector.store import Store
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.traces.rebuild import read_traces


def read_masked(
    store: Store, session_ids: Sequence[str], rules: TraceRules | None = None
) -> dict[str, EvalTrace]:
    """Without credentials, which only our own SDK hides before it exports."""
    return {id: _masked(trace) for id, trace in read_traces(store, session_ids, rules).items()}


def _masked(trace: EvalTrace) -> EvalTrace:
    if not may_have_secrets(trace.model_dump_json(exclude_computed_fields=True)):
        return trace
    return mask_values(trace).model_copy(update={"session_id": trace.session_id})
