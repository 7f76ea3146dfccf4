"""What one play of a case is given in place of its model: the means of proving a cause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spanjury.masking import unmask
from spanjury_evaluator.diagnosis.changes import Steady
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.steps import ModelStep
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.values import as_list
from spanjury_evaluator.replay.models.formats import FORMATS, MADE_UP, Json
from spanjury_evaluator.replay.models.matching import Template, flatten, renamed
from spanjury_evaluator.replay.models.request import ModelRequest

# It is given the call's number in the play, from 0, and changes the request in place.
Edit = Callable[[int, ModelRequest], object]


@dataclass(frozen=True)
class Intervention:
    """The play's first calls get `recorded`, the next gets `forced`, and the rest go live."""

    # Under this name a cassette keeps the live calls. Plays of one name get the same replies.
    name: str
    recorded: Sequence[ModelStep] = ()
    forced: Message | None = None
    edit: Edit | None = None  # of each live call
    override: Json | None = None  # of a step that the agent's code marks, as a `Script` has it


def answered_calls(trace: EvalTrace) -> list[ModelStep]:
    """The model calls that can be replayed from a trace, in the order in which they began."""
    turns = (sorted(turn.steps, key=lambda step: step.start_ms) for turn in trace.turns)
    return [s for steps in turns for s in steps if isinstance(s, ModelStep) and s.output]


class Intervening:
    """An intervention, as far as one attempt has got with it."""

    def __init__(self, intervention: Intervention) -> None:
        self._intervention = intervention
        self._unused = list(intervention.recorded)
        self._number = -1
        self._fresh: dict[str, str] = {}
        # The conversation up to each reply of ours, for an agent that leaves it to the server.
        self._held: dict[str, list[Json]] = {}
        self.diverged = 0
        self.override = intervention.override
        self.has_edited = False  # the latest call

    def reply(self, request: ModelRequest) -> Json | None:
        """None for a call that goes live, which is then edited."""
        self._number += 1
        self._fill_in(request)
        plan, id = self._intervention, f"{MADE_UP}{self._number}"
        step = self._take(request) if self._unused else None
        is_forced = self._number == len(plan.recorded)
        if (message := step.output if step else plan.forced if is_forced else None) is None:
            if plan.edit:
                before = flatten(request.body)
                plan.edit(self._number, request)
                self.has_edited = flatten(request.body) != before
            return None
        calls = tuple(
            call.model_copy(update={"id": call.id or f"call_{id}_{n}"})
            for n, call in enumerate(message.tool_calls)
        )
        message = message.model_copy(update={"role": "assistant", "tool_calls": calls})
        _, message = unmask((request.body, message))
        cut_off = bool(step and step.finish_reason == "length")
        wire = FORMATS[request.endpoint]
        reply = wire.reply(message, id, step.usage if step else None, cut_off)
        self._held[reply["id"]] = _input(request.body) + wire.items(message)
        reply["model"] = (step and step.model) or request.body.get("model")
        return dict(renamed(reply, self._fresh))

    def _take(self, request: ModelRequest) -> ModelStep:
        """The step that was asked the same, since calls that run side by side come in any order."""
        asked = _gist(request.messages)
        for at, step in enumerate(self._unused):
            before = _gist((step.input and step.input.messages) or ())
            match = Template(before).match(flatten(asked), "", self._fresh)
            if match.is_whole:
                self._fresh |= match.fresh
                return self._unused.pop(at)
        step = self._unused.pop(0)
        if before := _gist((step.input and step.input.messages) or ()):
            self.diverged += Steady().value(before[-1]) != Steady().value(
                asked[-1] if asked else ""
            )
        return step

    def _fill_in(self, request: ModelRequest) -> None:
        """The provider knows nothing of the replies that we made up, so their ids must go."""
        body = request.body
        if request.endpoint != "/responses":
            return
        if earlier := self._held.get(body.get("previous_response_id") or ""):
            del body["previous_response_id"]
            body["input"] = earlier + _input(body)
        for item in _input(body):
            if f"_{MADE_UP}" in str(item.get("id")):
                del item["id"]


def _input(body: Json) -> list[Json]:
    items = as_list(body.get("input"))
    return [item if isinstance(item, dict) else {"role": "user", "content": item} for item in items]


def _gist(messages: Sequence[Message]) -> list[str]:
    """The system prompt and the last message, which libraries trace much as they send them."""
    system = "\n".join(each.content or "" for each in messages if each.role == "system")
    return [system, messages[-1].content or ""] if messages else []
