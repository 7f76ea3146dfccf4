"""The user's side of a replay: the case's scripted messages, and then any simulated ones."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from spanjury._replay.agent import Message

# Given the agent's answers so far, what a simulated user says next. None ends the conversation.
Ask = Callable[[list[str]], Awaitable[str | None]]


class User(Protocol):
    async def speak(self, answers: list[str]) -> Message | None:
        """The next message, after these answers of the agent's. None if there is no more."""


@dataclass(frozen=True)
class ScriptedUser:
    messages: Sequence[Message]
    then: User | None = None

    async def speak(self, answers: list[str]) -> Message | None:
        if len(answers) < len(self.messages):
            return self.messages[len(answers)]
        return await self.then.speak(answers) if self.then else None


@dataclass(frozen=True)
class AskedUser:
    """Its words come from the run, so the agent's process never holds its goal or its model."""

    ask: Ask
    blank: Message  # all that goes with its words

    async def speak(self, answers: list[str]) -> Message | None:
        text = await self.ask(answers)
        return None if text is None else replace(self.blank, text=text)
