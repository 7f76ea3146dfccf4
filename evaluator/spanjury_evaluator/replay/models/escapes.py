"""Signs that an agent's model call went round the boundary, and so may have reached the model."""

from spanjury._replay.wire import Attempt
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.steps import ModelStep
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.replay.models.boundary import Boundary, Play


def problem_of(
    boundary: Boundary, attempt: Attempt, trace: EvalTrace, *, is_remote: bool
) -> Phrase | None:
    """Why an attempt cannot be scored. Where live calls are allowed, an escape is only told of."""
    play = boundary.plays[attempt.session_id]
    if play.problem or not boundary.is_watching:
        return play.problem
    escape = _more_in_trace(play, trace)
    if is_remote and not play.calls and not attempt.error:
        escape = escape or _silence(boundary, play)
    if escape and not boundary.is_offline and not play.intervening:
        boundary.warn(escape)
        return None
    return escape


def _more_in_trace(play: Play, trace: EvalTrace) -> Phrase | None:
    # A stand-in that the agent's code marks as a model call names no model.
    calls = (step for turn in trace.turns for step in turn.steps if isinstance(step, ModelStep))
    traced = sum(bool(call.has_span and call.model and call.ok) for call in calls)
    if traced <= play.calls:
        return None
    return Phrase(
        "The trace shows {traced} model calls, and only {calls} came by way of Spanjury, "
        "so the rest may have gone to the model. See docs/cassettes.md.",
        traced=traced,
        calls=play.calls,
    )


def _silence(boundary: Boundary, play: Play) -> Phrase | None:
    """An HTTP agent may answer with no model, which only its recording can vouch for."""
    cassette = boundary.cassette
    if cassette and not play.intervening:
        if cassette.recording:
            cassette.add_silent(play.place.case)
        if boundary.has_proxied if cassette.recording else cassette.was_silent(play.place.case):
            return None
    return Phrase(
        "No model call came through `spanjury model-proxy`, so the agent may have called "
        "the model itself. Point its base URL at the proxy."
    )
