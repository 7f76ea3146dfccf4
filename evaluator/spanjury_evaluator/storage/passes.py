"""Finding where cases passed before."""

from collections.abc import Sequence

from spanjury_collector.store import Store
from spanjury_collector.store.sessions import rows_for

_PASSES = """
SELECT CaseId, RunId, Position FROM eval_results FINAL
WHERE RunId IN {runs:Array(String)} AND Status = 'pass' AND CaseId IN {ids:Array(String)}
ORDER BY indexOf({runs:Array(String)}, RunId), Position LIMIT 1 BY CaseId
"""


def first_passes(
    store: Store, run_ids: Sequence[str], case_ids: Sequence[str]
) -> dict[str, tuple[str, int]]:
    """By case id: the first of these runs in which it passed, and its position there."""
    rows = rows_for(store, _PASSES, case_ids, runs=list(run_ids))
    return {case_id: (run_id, position) for case_id, run_id, position in rows}
