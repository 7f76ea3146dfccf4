"""The metrics that a fault left no fair chance."""

from collections.abc import Collection, Iterable

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase, Stored, sentences
from spanjury_evaluator.diagnosis.advice import advice_for
from spanjury_evaluator.domain.finding import MODULE_ORDER, Verdicts, failing_turn
from spanjury_evaluator.domain.verdict import Cause, Verdict
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.rules.base import worded
from spanjury_evaluator.metrics.verdict import Metric

# These fail without a cause being found in them, so only an earlier module's fault excuses them.
_STAND_ALONE = {"retrieval_precision", "retrieval_success", "tool_success", "loop_free"}
_CUT_SHORT = ("crash", "timeout", "provider_error")
_NOT_ITS_DOING = ("no_judge", "incomplete")  # reasons to be unscored that no crash brings about


def block(
    verdicts: Verdicts, metrics: Iterable[Metric], cause: Cause, deciding: Collection[str]
) -> dict[str, Verdict]:
    """The verdicts downstream of the cause, restated.

    Passes are blocked too: a rate that kept them and lost the failures would rise with the fault.
    """
    restated = {}
    for metric in metrics:
        verdict = verdicts[metric.name]
        if verdict.status in ("not_applicable", "blocked") or not _follows(metric, verdict, cause):
            continue
        if metric.name in deciding:
            restated[metric.name] = verdict.model_copy(update={"upstream": cause.module})
        else:
            reason = worded(sentences([_blocked_by(cause), verdict.phrase]))
            restated[metric.name] = Verdict(status="blocked", detail=verdict.detail, **reason)
    return restated


def _blocked_by(cause: Cause) -> Phrase:
    if (module := cause.counts_against) is None:
        return Phrase("Blocked by a fault outside the agent.")
    if module == "unknown":
        return Phrase("Blocked by a fault of unknown origin.")
    name = Stored(str(module), advice_for(module).title.in_language("zh"))
    return Phrase("Blocked by a fault in {module}.", module=name)


def _follows(metric: Metric, verdict: Verdict, cause: Cause) -> bool:
    origin = Module.MEMORY if cause.kind == "memory_unseen" else cause.module
    is_own = metric.module == origin
    if metric.module is None or metric.name.endswith("_load_success"):
        return False
    if is_own and cause.counts_against:
        return False
    turn, downstream = cause.turn or 1, is_own or MODULE_ORDER[metric.module] > MODULE_ORDER[origin]
    if verdict.status == "unscored":
        cut_short = cause.kind in _CUT_SHORT and verdict.kind not in _NOT_ITS_DOING
        return downstream and cut_short
    stands_alone = metric.name in _STAND_ALONE or metric.name not in METRICS
    if verdict.status == "pass":
        first, last = min(verdict.turns, default=turn), max(verdict.turns, default=turn)
        return last >= turn if downstream else first > turn and not stands_alone
    first = failing_turn(verdict) or turn
    if first < turn or stands_alone:
        return first >= turn and downstream
    # An earlier module can fail as a result too: a call is never made after one that broke.
    return first > turn or cause.kind not in ("untraced", "unlabelled")
