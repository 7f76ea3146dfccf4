"""The flow of data through a session: who said what and when, and what each step was given."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.finding import Place
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.steps import Chunk, ModelStep, RetrievalStep, Step, ToolStep
from spanjury_evaluator.domain.text import clip, contains, fold, leaves, mentions, searchable
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Origin
from spanjury_evaluator.metrics.labels import history_texts

_LONGEST_AMOUNT = 10  # characters; a longer number is an id or a date, which has one spelling


def has(folded: str, value: str) -> bool:
    """Whether the text has the whole value: `10` is not in `2010`, nor `A1` in `A12`."""
    value = fold(value).lstrip("#")
    if not value[:1].isdecimal():
        return mentions(folded, value)
    if value in folded and _whole_number(value).search(folded):  # compiling it is slow
        return True
    # The slower search also finds "1,000.50" for 1000.5.
    may_be_respelt = "." in value or "," in value or (value[3:4].isdecimal() and "," in folded)
    return may_be_respelt and len(value) < _LONGEST_AMOUNT and contains(folded, value)


@lru_cache(maxsize=1024)
def _whole_number(value: str) -> re.Pattern[str]:
    """The value comes first in the pattern, which makes the search quick."""
    text = re.escape(value)
    end = r"(?:\.0+)?(?!\.?\d|,\d{3}\b)" if value[-1].isdecimal() else ""
    return re.compile(rf"{text}(?<!\d{text})(?<!\d\.{text}){end}")


@dataclass(eq=False)
class Said:
    """A user's message, an answer, a tool's result or a chunk."""

    by: Literal["user", "model", "tool", "retrieval"]
    turn: int  # 0 in the history that a case begins with
    at_ms: float  # when it became known, after the start of its turn
    text: str
    step: Step | None = None
    chunk: Chunk | None = None

    @cached_property
    def folded(self) -> str:
        return searchable([self.text])

    @property
    def is_looked_up(self) -> bool:
        return self.by in ("tool", "retrieval")

    @property
    def name(self) -> Phrase | str:
        """What to call the tool or search that returned it."""
        return clip(self.step.tool, 60) if isinstance(self.step, ToolStep) else Phrase("The search")


@dataclass(frozen=True, slots=True)
class Given:
    """What a step had to go on."""

    text: str  # folded
    source: Phrase
    is_prompt: bool  # it is the very prompt, and not just what memory gave the turn
    place: Place


class Flow:
    """Each view is made when it is first asked for, so a healthy session pays for few."""

    def __init__(self, case: Case, trace: EvalTrace) -> None:
        self.case, self.trace = case, trace
        self.turns = dict(enumerate(trace.turns, 1))
        self.models: dict[int, list[ModelStep]] = {}  # by turn, in the order of their starts
        self.tools: dict[int, list[ToolStep]] = {}  # in the order of `Turn.tool_calls`
        self.searches: dict[int, list[RetrievalStep]] = {}
        for number, turn in self.turns.items():
            models = [step for step in turn.steps if type(step) is ModelStep and step.has_span]
            tools = [step for step in turn.steps if type(step) is ToolStep]
            self.models[number] = sorted(models, key=_start)
            self.tools[number] = sorted(tools, key=lambda step: step.position)
            self.searches[number] = [step for step in turn.steps if type(step) is RetrievalStep]
        self._prompts: dict[str, str] = {}

    # Steps

    @cached_property
    def _steps(self) -> dict[tuple[int, str | None], Step]:
        return {(n, step.span_id): step for n, turn in self.turns.items() for step in turn.steps}

    def step(self, number: int, span_id: str | None) -> Step | None:
        return self._steps.get((number, span_id))

    def place(self, number: int, step: Step | None) -> Place:
        """With no step, the turn as a whole. A step with no span goes by the one that shows it."""
        turn = self.turns[number]
        if step is None:
            return Place(number, turn.span_id or None, turn.agent)
        shown_by = (
            step
            if step.has_span
            else next((above for above in turn.ancestors(step) if above.has_span), None)
        )
        span_id = shown_by.span_id if shown_by else None
        return Place(number, span_id, step.agent or turn.agent, step.start_ms)

    def place_of(self, said: Said) -> Place:
        step = self.writer(said.turn) if said.by == "model" else said.step
        return self.place(said.turn, step)

    def asker(self, number: int, step: Step) -> ModelStep | None:
        """The model call that asked for a step, or else the last one before it."""
        asked = self.step(number, step.asked_by) if isinstance(step, ToolStep) else None
        if isinstance(asked, ModelStep):
            return asked
        calls = self.models[number]
        before = bisect_right(calls, step.start_ms, key=_start)
        last = calls[before - 1] if before else None
        return last if last and last.module is not Module.PERCEPTION else None

    def choice(self, number: int, step: Step) -> tuple[Place, Origin]:
        """Where a call or hand-off was decided on, and by what. It counts from when it ran."""
        call = self.asker(number, step)
        place = self.place(number, call or step)
        place = place._replace(start_ms=step.start_ms, agent=step.agent or place.agent)
        return place, self.who_decided(call)

    def writer(self, number: int) -> ModelStep | None:
        """The model call that wrote the turn's answer."""
        direct = [call for call in reversed(self.models[number]) if not call.in_tool]
        return next((call for call in direct if call.module in (Module.GENERATION, None)), None)

    def last_offered(self, number: int, is_it: Callable[[str], bool]) -> ModelStep | None:
        """The last model call that could have used such a tool, or else the one that answered."""
        able = (call for call in reversed(self.models[number]) if any(map(is_it, offered(call))))
        return next(able, None) or self.writer(number)

    def model_in(self, number: int, step: Step | None) -> ModelStep | None:
        """The step, or its last part, if that is a model call."""
        return self._last_model_in.get((number, step.span_id)) if step else None

    @cached_property
    def _last_model_in(self) -> dict[tuple[int, str], ModelStep]:
        return {
            (number, around.span_id): call
            for number, calls in self.models.items()
            for call in calls
            for around in (call, *self.turns[number].ancestors(call))
        }

    def delegate(self, number: int, step: Step | None) -> ModelStep | None:
        """Where a tool is really another agent, that agent's last model call.

        Its spans are not always inside the tool's, so their times decide.
        """
        if not (isinstance(step, ToolStep) and self.has_several_agents and step.duration_ms):
            return None
        calls = self.models[number]
        last = calls[max(bisect_left(calls, _end(step), key=_start) - 1, 0)] if calls else None
        is_inside = last and step.start_ms < last.start_ms and _end(last) <= _end(step)
        return last if last and is_inside and last.agent != step.agent else None

    @cached_property
    def has_several_agents(self) -> bool:
        return len({call.agent for calls in self.models.values() for call in calls}) > 1

    def who_decided(self, call: ModelStep | None) -> Origin:
        """With no model call it was code, if the spans show model calls at all."""
        return "model" if call else "code" if any(self.models.values()) else "unknown"

    # Values

    @cached_property
    def said(self) -> list[Said]:
        """In the order in which it became known."""
        found = [Said("user", 0, 0, text) for text in history_texts(self.case)]
        for number in self.turns:
            found += sorted(self._said_in(number), key=lambda said: said.at_ms)
        return found

    def _said_in(self, number: int) -> Iterator[Said]:
        turn = self.turns[number]
        if turn.input:
            yield Said("user", number, -math.inf, turn.input)
        for search in self.searches[number]:
            for chunk in search.output or ():
                text = chunk.text or ""
                yield Said("retrieval", number, _end(search), text, search, chunk)
        for call in self.tools[number]:
            if (result := call.output or call.error) and not self.delegate(number, call):
                is_search = cues.searches_documents(call.tool)
                yield Said("retrieval" if is_search else "tool", number, _end(call), result, call)
        if turn.output:
            yield Said("model", number, math.inf, turn.output)

    def before(self, number: int, step: Step | None = None) -> list[Said]:
        """What was known when the step began, or else before the turn's answer."""
        return self.said[: self.count_before(number, step)]

    def count_before(self, number: int, step: Step | None) -> int:
        moment = number, step.start_ms if step else 1e300
        count = bisect_right(self.said, moment, key=lambda said: (said.turn, said.at_ms))
        # Steps with no duration end as they start.
        while step and count and _came_of(self.said[count - 1].step, step):
            count -= 1
        return count

    def given(self, number: int, call: ModelStep | None) -> Given | None:
        """The call's prompt, or else what the turn was told of the earlier ones. None if unseen."""
        if call and (messages := whole_prompt(call)):
            if call.span_id not in self._prompts:
                self._prompts[call.span_id] = searchable(texts_of(messages))
            source = Phrase("the model's input")
            return Given(self._prompts[call.span_id], source, True, self.place(number, call))
        turn = self.turns[number]
        memory = turn.memory
        step = self.step(number, memory.span_id) if memory else call
        if memory and memory.context is not None:
            texts: list[str | None] = [memory.context]
            source = Phrase("what memory injected")
        elif turn.history is not None:
            texts, source = [turn.history], Phrase("the model's input")
        elif memory and memory.turns is not None:
            kept = self.trace.turns[max(0, number - 1 - memory.turns) : number - 1]
            texts = [said for earlier in kept for said in (earlier.input, earlier.output)]
            source = Phrase("the last {turns} turns, which memory kept", turns=memory.turns)
        elif step := next((s for s in turn.find(module=Module.MEMORY) if s.error), None):
            texts, source = [], Phrase("memory, which failed")
        else:
            return None
        return Given(searchable(texts), source, False, self.place(number, step))

    def dropped(self, given: Given, number: int) -> list[int]:
        """The earlier turns whose message was not given word for word."""
        earlier = enumerate(self.trace.turns[: number - 1], 1)
        return [n for n, turn in earlier if fold(turn.input or "") not in given.text]


def having(said: Iterable[Said], values: Sequence[str]) -> list[Said]:
    """Those that have any of the values."""
    return [each for each in said if any(has(each.folded, value) for value in values)]


def whole_prompt(call: ModelStep) -> tuple[Message, ...] | None:
    """None unless the spans record all that the model was given."""
    messages = call.input.messages if call.input and not call.input.partial else None
    is_whole = messages and not any(each.content is None or each.attachments for each in messages)
    return messages if is_whole else None


def offered(call: ModelStep | None) -> list[str]:
    """The names of its tools. An empty list may only mean that the spans do not record them."""
    return [tool.name for tool in (call.input.tools if call and call.input else None) or ()]


def texts_of(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        yield message.content or ""
        for request in message.tool_calls:
            yield from leaves(request.arguments)


def continues(call: ModelStep, earlier: ModelStep) -> bool:
    """Whether a prompt has all the conversation of an earlier one. Only its new part is read."""
    if not (call.input and call.input.table and earlier.input):
        return False
    number, start = call.input.conversation_list, earlier.input.conversation_list
    while number > start:
        number, _ = call.input.table.messages.links[number - 1]
    return number == start


def _came_of(other: Step | None, step: Step) -> bool:
    return other is step or (isinstance(other, ToolStep) and other.asked_by == step.span_id)


def _start(step: Step) -> float:
    return step.start_ms


def _end(step: Step) -> float:
    return step.start_ms + (step.duration_ms or 0.0)
