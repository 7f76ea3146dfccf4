"""Playing a case until one attempt stands: after retries, and after faults of other cases."""

import asyncio
import logging
import time
import uuid
from dataclasses import dataclass
from typing import Any, Protocol

from spanjury._replay.users import Ask
from spanjury._replay.wire import Attempt, Script
from spanjury.mocks import PASSTHROUGH
from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.mock_files import parse_spec
from spanjury_evaluator.domain.case import Case, UserTurn
from spanjury_evaluator.domain.settings.agents import ReplaySettings
from spanjury_evaluator.llm.model import Model
from spanjury_evaluator.replay.inbox import Inbox
from spanjury_evaluator.replay.mocks.delivery import Delivery, stop_for_strays, undecorated
from spanjury_evaluator.replay.models.boundary import Boundary, Play, place_of
from spanjury_evaluator.replay.models.intervention import Intervening, Intervention
from spanjury_evaluator.replay.turnstile import Turnstile
from spanjury_evaluator.replay.users import Conversation
from spanjury_evaluator.system.targets import setup_errors

RETRIED = ("timed_out", "transport_error")
UNLABELLED = "a model call did not say which case it was for"
LAST_REPLY_SECONDS = 2.0


class Connection(Protocol):
    """A way to the agent: through a worker, or from this process."""

    async def load(self) -> set[str]:
        """Wait for the agent, and give the names of its decorated tools."""

    async def play(self, script: Script, ask: Ask | None, *, alone: bool) -> Attempt: ...


def _turns(case: Case) -> list[dict[str, Any]]:
    """The scripted ones, and last a blank one: what goes with a simulated user's words."""
    parts = (case, *case.conversation_chain)
    blank = UserTurn("", case.arguments, (), case.approve, only_approves=False)
    expects_json = any(part.expected_json or part.expected_schema for part in parts)
    given = ("text", "arguments", "attachments", "approve")
    return [
        {"expects_json": expects_json, **{name: getattr(turn, name) for name in given}}
        for turn in (*case.user_turns, blank)
    ]


async def _last_replies(play: Play) -> None:
    """An agent may answer at a stream's last event, a moment before we hear that it has ended."""
    deadline = time.monotonic() + LAST_REPLY_SECONDS
    while play.unfinished > 0 and time.monotonic() < deadline:
        await asyncio.sleep(0.005)


@dataclass
class CasePlayer:
    connection: Connection
    inbox: Inbox
    limits: ReplaySettings
    delivery: Delivery
    mocks: dict[str, Any]  # by case id
    biz_code: str | None
    boundary: Boundary
    users: Model | None = None  # plays the simulated ones

    def __post_init__(self) -> None:
        self._slots = asyncio.Semaphore(self.limits.concurrency)
        self._turnstile = Turnstile()
        self._fault: UserError | None = None
        self._reported: set[str | None] = set()

    async def play(
        self, case: Case, repeat: int = 0, intervention: Intervention | None = None
    ) -> list[Attempt]:
        """Every attempt at the case that reached the agent. The last one gives the answer."""
        attempts: list[Attempt] = []
        alone, retries = False, 0
        while True:
            place = place_of(
                case, repeat, intervention.name if intervention else None, self.mocks.get(case.id)
            )
            play = Play(
                f"eval-{uuid.uuid4().hex[:20]}",
                place,
                Intervening(intervention) if intervention else None,
            )
            attempt = await self._attempt_in_turn(case, play, alone)
            if attempt.ending == "unsent":
                continue
            attempts.append(attempt)
            alone = alone or attempt.was_lost or attempt.ending == "disturbed"
            if attempt.ending == "disturbed":
                self._report(attempt.error)
            elif attempt.ending != "starved":
                if attempt.ending not in RETRIED or retries == self.limits.retries or play.problem:
                    return attempts
                retries += 1
                await asyncio.sleep(self.limits.retry_delay)

    def let_through(self, case: Case) -> set[str]:
        """The tools that may run in the agent although the case is mocked."""
        spec = self.delivery.for_agent(parse_spec(self.mocks.get(case.id) or {}))
        return {tool for tool, rules in spec.items() if PASSTHROUGH in rules}

    async def _attempt_in_turn(self, case: Case, play: Play, alone: bool) -> Attempt:
        """Once a fault in the set-up is known, no further case reaches the agent."""
        async with self._slots, self._turnstile.entered(lambda: self.boundary.needs_one_at_a_time):
            if self._fault:
                raise self._fault
            try:
                with setup_errors(), self.boundary.playing(play):
                    return await self._attempt(case, play, alone)
            except UserError as error:
                self._fault = error
                raise

    async def _attempt(self, case: Case, play: Play, alone: bool) -> Attempt:
        session_id, mocks = play.session_id, self.mocks.get(case.id)
        biz_code = case.biz_code or self.biz_code
        *turns, blank = _turns(case)
        script = Script(session_id, turns, case.id, list(case.history), biz_code)
        script.override = play.intervening.override if play.intervening else None
        user = Conversation(self.users, case, play) if self.users and case.user else None
        if user:
            script.later_turns = blank
            script.turns = turns or [blank | {"text": await user.opening()}]
        if mocks is not None and self.delivery.is_function:
            script.mocks = self.delivery.for_agent(parse_spec(mocks))
            script.import_paths = self.delivery.import_paths
        async with self.delivery.case(session_id, mocks, case.id) as script.headers:
            attempt = await self.connection.play(script, user.next if user else None, alone=alone)
        attempt.asked = user.said if user else case.messages
        if attempt.ending == "answered":
            await _last_replies(play)
        if play.is_disturbed:
            attempt.ending, attempt.error = "disturbed", UNLABELLED
        self.inbox.end_children(attempt)
        if attempt.undecorated:
            raise undecorated(", ".join(attempt.undecorated))
        stop_for_strays(attempt.strays)
        return attempt

    def _report(self, error: str | None) -> None:
        """The fault may never recur in a case that plays alone, and would then go unseen."""
        if error not in self._reported:
            self._reported.add(error)
            message = "Playing cases again one at a time, to find which caused this: %s"
            logging.getLogger(__name__).warning(message, error)
