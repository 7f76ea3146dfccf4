"""Scoring a result under a cassette, which keeps the judge's calls beside the agent's."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import asdict
from typing import Any

from spanjury._replay.models import asking
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.detectors.unlabelled import provider_failure
from spanjury_evaluator.diagnosis.masking import masked
from spanjury_evaluator.diagnosis.results import finish
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.llm.completions import Completion
from spanjury_evaluator.llm.errors import JudgeError
from spanjury_evaluator.metrics.rules.base import worded
from spanjury_evaluator.replay.models.boundary import Boundary, Play, missed, place_of
from spanjury_evaluator.replay.models.cassette import Call, Cassette

# The `primary` of a result that is unscored because its model calls could not be answered.
BOUNDARY = "model_boundary"
USER_FAILED = "simulated_user"  # and of one whose simulated user failed

current_play: ContextVar[Play] = ContextVar("play")


class CassetteRecorder:
    """Keeps the calls of one of Spanjury's own models, under the play in `current_play`."""

    def __init__(self, cassette: Cassette, by: str) -> None:
        self._cassette, self._by = cassette, by
        self.is_offline = not cassette.recording

    async def complete(
        self, request: dict[str, Any], live: Callable[[], Awaitable[Completion]]
    ) -> tuple[Completion, bool]:
        play, call = current_play.get(None) or Play(), Call(self._by, "completion", request)
        if found := self._cassette.find(play.place, call):
            try:
                return Completion(**found[1]), True
            except TypeError:
                raise JudgeError("its reply in the cassette is damaged") from None
        if self.is_offline:
            why = missed(self._cassette, play.place, call)
            play.problem = play.problem or why
            raise JudgeError(why)
        with asking(None):
            completion = await live()
        self._cassette.add(play.place, call, 200, asdict(completion), [])
        return completion, False


async def score(
    boundary: Boundary,
    observed: CaseResult,
    scorer: Scorer,
    prices: Prices,
    *,
    is_replay: bool = True,
) -> CaseResult:
    """A result that lacked any of its model calls is unscored, whatever the agent made of that."""
    if observed.status != "pending":
        return observed
    assert observed.trace
    play = boundary.plays.get(observed.session_id or "")
    play = play or Play(place=place_of(observed.case, observed.repeat))
    token = current_play.set(play)
    try:
        with boundary.scoring(play):
            result = await finish(observed, observed.trace, scorer, prices)
    finally:
        current_play.reset(token)
    if play.problem:
        return unanswered(observed, play.problem, play)
    is_providers = result.status == "fail" and result.cause and result.cause.origin == "provider"
    # Such a replay was retried in vain and says nothing of the agent. A real user was still failed.
    if (
        is_providers
        and is_replay
        and (failure := provider_failure(result.case, result.trace or observed.trace))
    ):
        return result.model_copy(update={"status": "unscored", **worded(failure)})
    return result


def unanswered(observed: CaseResult, problem: Phrase, play: Play) -> CaseResult:
    primary = USER_FAILED if play.user_failed else BOUNDARY
    ending = {"status": "unscored", "primary": primary, "verdicts": {}, **worded(problem)}
    return masked(observed.model_copy(update=ending))
