"""A correction, as data, and what it changes in the requests that go to the model."""

from dataclasses import dataclass
from typing import Any

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.changes import Steady
from spanjury_evaluator.diagnosis.flow import texts_of
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.steps import Chunk, ToolStep
from spanjury_evaluator.domain.text import fold, searchable
from spanjury_evaluator.domain.values import as_list, dig
from spanjury_evaluator.replay.models.request import ModelRequest

Swap = tuple[str, str]  # the old text and the new


@dataclass(frozen=True)
class Override:
    """Another result for a step that the agent's own code marks."""

    turn: int
    name: str
    field: str  # intents, skill, route, context or documents
    value: Any


@dataclass(frozen=True)
class Correction:
    """What a trial changes, once the first `start` model calls have had their recorded replies.

    One that changes nothing is the control.
    """

    start: int
    words: Phrase | None = None  # they follow "With"
    # It imposes what the labels expect, so it hides any fault that came before.
    is_forced: bool = False
    reply: Message | None = None  # to the next call
    result: tuple[ToolStep, str] | None = None
    override: Override | None = None
    # The rest change each later prompt.
    history: tuple[Message, ...] = ()  # those that it lacks are put back
    texts: tuple[str, ...] = ()  # likewise, after the system prompt
    swaps: tuple[Swap, ...] = ()
    system: Swap | None = None
    without_tool: str | None = None
    # What `swaps` and `texts` make of a search, for the metrics: the trace has no edit in it.
    chunks: tuple[int, int, tuple[Chunk, ...]] | None = None  # its turn and position, and these

    def edit(self, request: ModelRequest) -> None:
        for old, new in self.swaps:
            request.replace_text(old, new)
        if self.system and is_same_prompt(request.system, self.system[0]):
            request.set_system(self.system[1])
        given = searchable(texts_of(request.messages))
        if lost := [each for each in self.history if fold(each.content or "") not in given]:
            request.insert_messages(lost)
        if left_out := [text for text in self.texts if searchable([text]) not in given]:
            request.add_text("\n\n".join(left_out))
        if self.without_tool:
            _withhold(request.body, self.without_tool)


def is_same_prompt(one: str, other: str) -> bool:
    return Steady().instructions(one).strip() == Steady().instructions(other).strip()


def tool_name(definition: Any) -> str:
    """A tool that the provider runs has only a type."""
    names = dig(definition, "function", "name"), dig(definition, "name"), dig(definition, "type")
    return str(next(filter(None, names), ""))


def _withhold(body: dict[str, Any], tool: str) -> None:
    if kept := [each for each in as_list(body.get("tools")) if tool_name(each) != tool]:
        body["tools"] = kept
        return
    for field in ("tools", "tool_choice", "parallel_tool_calls"):
        body.pop(field, None)
