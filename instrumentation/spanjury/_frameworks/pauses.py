"""How a case's `approve` reaches a framework that has paused to ask a person."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import create_key, get_value, set_value

from spanjury._context import using

_PAUSES = create_key("spanjury.pauses")


class NoPause(Exception):
    """The agent went ahead without asking."""


@dataclass
class Pauses:
    """One turn's answer to pauses.

    If an earlier turn left the agent paused, an adapter resumes it in place of sending the message.
    Otherwise it sends the message, and answers each pause that follows.
    """

    answer: Any = None  # None on a turn with no `approve`
    # An adapter keeps here what it needs to resume a run. It lasts for the whole case.
    held: dict[str, Any] = field(default_factory=dict)
    was_answered: bool = False
    is_required: bool = False  # the turn fails unless the agent pauses

    def check(self) -> None:
        if self.is_required and self.answer is not None and not self.was_answered:
            raise NoPause("the case has `approve`, but the agent did not pause for it")

    def take(self) -> Any:
        """The answer, for an adapter that is about to give it."""
        self.was_answered = True
        return self.answer

    @contextmanager
    def active(self) -> Iterator[None]:
        with using(set_value(_PAUSES, self)):
            yield


def current_pauses() -> Pauses | None:
    """None outside a replayed turn."""
    pauses = get_value(_PAUSES)
    return pauses if isinstance(pauses, Pauses) else None
