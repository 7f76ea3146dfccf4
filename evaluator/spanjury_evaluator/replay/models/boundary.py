"""What becomes of each model call of a run: it is answered, refused, or sent and recorded.

The SDK's hooks and `spanjury model-proxy` put their questions to `Boundary.reply`.
"""

import json
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import Any

from spanjury._replay.models import asking, refusal
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.values import decoded
from spanjury_evaluator.replay.models.cassette import Call, Cassette, Place
from spanjury_evaluator.replay.models.formats import FORMATS, Json, read_reply, write_reply
from spanjury_evaluator.replay.models.intervention import Intervening
from spanjury_evaluator.replay.models.matching import flatten
from spanjury_evaluator.replay.models.request import ModelRequest
from spanjury_evaluator.replay.models.serving import NO_KEY, serving, standing_in
from spanjury_evaluator.replay.plan import Plan

# An agent that keeps asking after so many refusals is stopped, where it runs in Python.
MOST_REFUSALS = 5

UNWATCHED = (
    "The agent started {name}. Any model call of that program is neither recorded nor replayed, "
    "unless it goes through `spanjury model-proxy`."
)
_CALLERS = {
    "": Phrase("agent"),
    "judge": Phrase("judge"),
    "metric": Phrase("metric"),
    "user": Phrase("simulated user"),
}

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Play:
    """One attempt at a case, and what became of its agent's model calls."""

    session_id: str = ""
    place: Place = field(default_factory=Place)
    intervening: Intervening | None = None
    calls: int = 0  # in all
    given: int = 0  # answered by the intervention
    replayed: int = 0  # answered from the cassette
    sent: int = 0  # to the model
    refused: int = 0
    edited: int = 0  # of those that were replayed or sent
    unfinished: int = 0  # calls whose replies are yet to be recorded or traced
    is_disturbed: bool = False  # a call came that may have been another case's
    problem: Phrase | None = None  # why it cannot be scored
    user_failed: bool = False  # the problem is its simulated user's

    @property
    def diverged(self) -> int:
        """How many of the intervention's recorded replies went to another prompt than theirs."""
        return self.intervening.diverged if self.intervening else 0


class Boundary:
    """With no cassette and not `watching`, it only tells a proxy whose call it has."""

    def __init__(self, cassette: Cassette | None, *, watching: bool = False) -> None:
        self.cassette = cassette
        self.is_watching = watching or cassette is not None
        self.address: str | None = None  # of its socket
        self.totals: Counter[str] = Counter()  # replayed, recorded and missed
        self.plays: dict[str, Play] = {}  # by session
        # Once a call has come that did not say whose it was, cases must play one at a time.
        self.has_unlabelled_calls = False
        self.has_proxies = self.has_proxied = False
        self._open: dict[str, Play] = {}
        self._scoring: dict[str, Play] = {}
        self._outside = Play()  # such as a call that the agent makes as it loads
        self._live: dict[int, tuple[Play, Call, list[str]]] = {}
        self._numbers = count()
        self._warned: set[str] = set()
        self._lock = threading.RLock()

    @property
    def is_offline(self) -> bool:
        return self.cassette is not None and not self.cassette.recording

    @property
    def needs_one_at_a_time(self) -> bool:
        """The first case shows whether the agent passes our headers on to its proxy."""
        return self.has_unlabelled_calls or (self.has_proxies and not self.plays)

    @contextmanager
    def playing(self, play: Play) -> Iterator[None]:
        with self._lock:
            self.plays[play.session_id] = self._open[play.session_id] = play
        try:
            yield
        finally:
            with self._lock:
                del self._open[play.session_id]

    @property
    def stand_in_keys(self) -> dict[str, str]:
        """Clients insist on a key. With these, a call that got past us would be turned down."""
        names = self.cassette.key_variables() if self.cassette and self.is_offline else set()
        return dict.fromkeys(names, NO_KEY)

    @contextmanager
    def scoring(self, play: Play) -> Iterator[None]:
        """Within the block, the calls that a user's metric makes are filed with the play."""
        self._scoring[name := f"scoring {next(self._numbers)}"] = play
        try:
            with asking(self.address if self.cassette else None, name):
                yield
        finally:
            del self._scoring[name]

    def reply(self, ask: str, session: str | None = None, **facts: Any) -> Json:
        with self._lock:
            if ask == "answered":
                self._record(**facts)
                return {}
            if ask == "program":
                if not self.has_proxies:
                    self.warn(UNWATCHED.format(**facts))
                return {}
            scored = self._scoring.get(session or "")
            if (play := scored or self._whose(session)) is None:
                reason = "the call did not say which of several cases it is for"
                return (
                    {"answer": asdict(refusal(reason)), "refused": True} if self.is_watching else {}
                )
            play.calls += not scored
            if ask == "unanswerable":
                return {"refused": self._refuses_unanswerable(play, **facts)}
            try:
                told = self._decide(play, "metric" if scored else "", **facts)
            except Exception as error:  # such as an edit that does not fit the request
                failure = Phrase("A model call could not be handled: {error}", error=repr(error))
                play.problem = play.problem or failure
                told = self._refuse(play)
            return told | {"session": play.session_id}

    def _decide(self, play: Play, by: str, endpoint: str, body: str, keys: list[str]) -> Json:
        if not self.is_watching:
            return {}
        if not isinstance(request := decoded(body), dict):
            is_refused = self._refuses_unanswerable(play, endpoint, Phrase("a file"))
            return self._refuse(play) if is_refused else {}
        told: Json = {}
        is_agents = not by
        if is_agents and play.intervening and endpoint in FORMATS:
            if reply := play.intervening.reply(ModelRequest(endpoint, request)):
                play.given += 1
                return {"answer": asdict(write_reply(endpoint, request, reply))}
            if request != decoded(body):
                play.edited += play.intervening.has_edited
                told["edited"] = json.dumps(request)
        call = Call(by, endpoint, request)
        if self.cassette and (found := self.cassette.find(play.place, call)):
            play.replayed += is_agents
            self.totals["replayed"] += is_agents
            return {"answer": asdict(write_reply(endpoint, request, found[1], found[0]))}
        if self.cassette and self.is_offline:
            self.totals["missed"] += is_agents and not play.problem
            play.problem = play.problem or missed(self.cassette, play.place, call)
            return self._refuse(play)
        play.sent += is_agents
        if self.cassette:
            self._live[number := next(self._numbers)] = play, call, keys
            told["number"] = number
            play.unfinished += 1
        return told

    def warn(self, message: object) -> None:
        if str(message) not in self._warned:
            self._warned.add(str(message))
            log.warning("%s", message)

    def _whose(self, session: str | None) -> Play | None:
        """None where the call may be for any of several cases, which are then played again."""
        if play := self._open.get(session or ""):
            return play
        plays = list(self._open.values())
        self.has_unlabelled_calls |= bool(plays)
        if len(plays) < 2:
            return plays[0] if plays else self._outside
        for play in plays:
            play.is_disturbed = True
        return None

    def _refuse(self, play: Play) -> Json:
        play.refused += 1
        reason = str(play.problem)
        if play is self._outside:
            self.warn(reason)
            play.problem, play.refused = None, 0
        told: Json = {"answer": asdict(refusal(reason))}
        is_stuck = play.refused > MOST_REFUSALS and play.session_id in self._open
        return told | {"halt": reason} if is_stuck else told

    def _refuses_unanswerable(self, play: Play, endpoint: str, client: object) -> bool:
        problem = Phrase(
            "A call to {endpoint} made with {client} cannot be recorded or replayed here. Point "
            "it at `spanjury model-proxy`, or see docs/cassettes.md.",
            endpoint=endpoint,
            client=client,
        )
        if self.is_offline or play.intervening:
            play.problem = play.problem or problem
            return True
        self.warn(problem)
        return False

    def _record(self, number: int, status: int, body: str) -> None:
        if not self.cassette or number not in self._live:
            return
        play, call, keys = self._live.pop(number)
        play.unfinished -= 1
        reply = read_reply(call.endpoint, body)
        if reply is not None and _is_whole(call, status, reply):
            is_added = self.cassette.add(play.place, call, status, reply, keys)
            self.totals["recorded"] += is_added and not call.by
        elif status == 200:
            self.warn(
                f"A reply from {call.endpoint} was cut short or not JSON: it is not recorded."
            )


def _is_whole(call: Call, status: int, reply: Any) -> bool:
    """Some gateways send their errors with status 200."""
    try:
        write_reply(call.endpoint, {"stream": True}, reply, status)
    except (ValueError, TypeError, LookupError, AttributeError):
        return False
    return True


def place_of(case: Case, repeat: int = 0, name: str | None = None, mocks: object = None) -> Place:
    """`name` is an intervention's."""
    given = flatten([case.model_dump(mode="json", exclude_defaults=True), mocks])
    take = name or (f"repeat {repeat + 1}" if repeat else "")
    return Place(case.id, take, given, is_repeat=bool(repeat) and not name)


def missed(cassette: Cassette, place: Place, call: Call) -> Phrase:
    return Phrase(
        "The cassette lacks a call of the {caller}: {difference}. Nothing was sent. If the change "
        "is meant, run again with --record.",
        caller=_CALLERS.get(call.by, call.by),
        difference=cassette.why_missed(place, call),
    )


@contextmanager
def open_boundary(plan: Plan, *, watching: bool = False) -> Iterator[Boundary]:
    """With the plan's cassette, which is saved however the block ends.

    Interventions need a boundary that is `watching`.
    """
    path, recording = plan.request.cassette, plan.request.record
    ids = (case.id for case in plan.cases)
    cassette = Cassette(plan.find(path), plan.cwd, recording=recording, cases=ids) if path else None
    boundary = Boundary(cassette, watching=watching)
    with ExitStack() as stack:
        if cassette:
            stack.callback(cassette.save)
        if boundary.is_watching:
            boundary.address = stack.enter_context(serving(boundary.reply))
            stack.enter_context(standing_in(boundary.stand_in_keys))
        yield boundary
