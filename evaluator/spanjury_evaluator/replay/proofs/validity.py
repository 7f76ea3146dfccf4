"""When a trial says nothing of a cause, whether it passed or failed."""

from typing import NamedTuple

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.changes import Steady
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.steps import ToolStep
from spanjury_evaluator.domain.text import clip, leaves, show
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.replay.models.boundary import Play
from spanjury_evaluator.replay.proofs.correction import Correction, Override
from spanjury_evaluator.replay.proofs.tool_results import ToolResults, was_refused


class Played(NamedTuple):
    result: CaseResult
    trace: EvalTrace  # with nothing masked
    play: Play
    recorded: int  # the calls that were to get their recorded replies
    made_up: ToolStep | None = None  # a call that got a stand-in for its result


def flaw(played: Played, cause: Cause, correction: Correction, tools: ToolResults) -> Phrase | None:
    result, trace = played.result, played.trace
    if result.status == "unscored":
        return result.phrase
    has_failed = result.status == "fail"
    if has_failed and (step := _unanswered(played, tools)):
        return Phrase(
            "No result of {tool} is recorded for {arguments}. Give the case a mock of it, or "
            "use --real-tools.",
            tool=clip(step.tool, 60),
            arguments=show(step.input),
        )
    if has_failed and played.play.given < played.recorded:
        return Phrase("The agent did not come as far as that step again. Has its code changed?")
    if correction.words is None:
        return None
    if not _applied(played, correction):
        return Phrase("The correction did not apply: what it changes never came up in the play.")
    if correction.override and _crashed(trace) and not _crashed(tools.failure.trace):
        return Phrase("The agent could not use the corrected value. {why}", why=result.phrase)
    if correction.is_forced and result.cause and _is_alike(result.cause, cause):
        return Phrase("The same fault came again at a later step.")
    return None


def _unanswered(played: Played, tools: ToolResults) -> ToolStep | None:
    """A call that lacked its true result, unless the labels show a call to be wrong anyway."""
    verdict = played.result.verdicts.get("tool_call_accuracy")
    rows = verdict.detail.get("calls", ()) if verdict else ()
    if any(row["outcome"] in ("wrong_arguments", "extra") for row in rows):
        return None
    calls = (step for step in played.trace.find("tool") if isinstance(step, ToolStep))
    refused = (call for call in calls if was_refused(call) and tools.runs_for_real(call.tool))
    return next(refused, played.made_up)


def _applied(played: Played, correction: Correction) -> bool:
    if correction.reply:
        return played.play.given > played.recorded
    if correction.override:
        return _shows(played.trace, correction.override)
    if correction.result and not played.play.edited:
        step, text = correction.result
        results = (each.output for each in played.trace.find("tool", name=step.tool))
        return Steady().value(text) in map(Steady().value, results)
    return played.play.edited > 0


def _shows(trace: EvalTrace, override: Override) -> bool:
    """A block or a generator cannot be overridden, and its step then has its own result."""
    steps = (step for turn in trace.turns[override.turn - 1 : override.turn] for step in turn.steps)
    results = {"decision", "memory", "output"}
    shown = list(
        leaves(
            [s.model_dump(mode="json", include=results) for s in steps if s.name == override.name]
        )
    )
    values = override.value if isinstance(override.value, list) else [override.value]
    if override.field not in ("context", "documents"):
        return set(shown).issuperset(values)
    texts = (v if isinstance(v, str) else v.get("text") or v["content"] for v in values)
    return all(any(text in each for each in shown) for text in texts)


def _crashed(trace: EvalTrace) -> bool:
    return any(turn.error for turn in trace.turns)


def _is_alike(one: Cause, other: Cause) -> bool:
    return (one.kind, one.facts.get("tool")) == (other.kind, other.facts.get("tool"))
