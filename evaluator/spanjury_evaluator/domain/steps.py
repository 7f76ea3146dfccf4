"""A step is one thing that happened in a turn. Unknown is None, never 0."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Tag

from spanjury.attributes import Module
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.prompts import Prompt
from spanjury_evaluator.domain.record import Record

# "code" is any other span: a graph's node, a marked function, or a second record of one call.
Kind = Literal["agent", "model", "tool", "retrieval", "memory", "handoff", "pause", "code"]
Outcome = Literal["ok", "error", "paused", "unknown"]


class Usage(Record):
    input_tokens: int | None = None  # cached tokens are a part of these
    output_tokens: int | None = None  # reasoning tokens are a part of these
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class Chunk(Record):
    id: str | None = None
    source: str | None = None  # the document that it was cut from
    text: str | None = None
    score: float | None = None


class Decision(Record):
    """What a step decided. None is what it left alone, and an empty value is a choice of none."""

    intents: tuple[str, ...] | None = None
    skill: str | None = None
    route: str | None = None
    inferred: bool = False  # found by its name: no attribute or rule marks the step


class Memory(Record):
    span_id: str
    context: str | None = None  # the text that was injected
    turns: int | None = None


class Step(Record):
    # A step with no span, such as a tool call that shows only in messages, is a child of the step
    # that shows it. Its id is that step's id, a dot and a number.
    span_id: str
    has_span: bool = True
    parent_id: str | None = None  # None on the turn's top steps
    depth: int = 0
    name: str
    kind: Kind = "code"
    module: Module | None = None  # its own, or else that of the step it is part of
    agent: str | None = None
    input: Any = None
    output: Any = None
    outcome: Outcome = "ok"
    error: str | None = None
    usage: Usage | None = None  # only on model calls, so that the steps' usage adds up
    start_ms: float = 0.0  # after the start of the turn
    duration_ms: float | None = None
    exclusive_ms: float | None = None  # the part of the turn's time that went to this step alone
    decision: Decision | None = None
    memory: Memory | None = None

    @property
    def ok(self) -> bool | None:
        return True if self.outcome == "ok" else False if self.outcome == "error" else None


class CallStep(Step):
    position: int = 0  # among the turn's calls of its kind


class ModelStep(CallStep):
    kind: Literal["model"]
    input: Prompt | None = None
    output: Message | None = None
    model: str | None = None
    finish_reason: str | None = None  # stop, tool_calls, length, content_filter, or the vendor's
    first_token_ms: float | None = None
    in_tool: bool = False  # a tool made the call, so its reply is not the turn's answer
    summed: bool = False  # it stands for all of an agent's calls, of which only the usage is known


class ToolStep(CallStep):
    """Its input is the arguments, as a JSON value, and its output the result."""

    kind: Literal["tool"]
    output: str | None = None
    tool: str
    call_id: str | None = None
    asked_by: str | None = None  # the model call that requested it
    mocked: bool = False


class RetrievalStep(CallStep):
    kind: Literal["retrieval"]
    input: str | None = None  # the query
    output: tuple[Chunk, ...] | None = None


def _tag(step: Any) -> str:
    kind = step.get("kind") if isinstance(step, dict) else getattr(step, "kind", None)
    return kind if kind in ("model", "tool", "retrieval") else "other"


AnyStep = Annotated[
    Annotated[ModelStep, Tag("model")]
    | Annotated[ToolStep, Tag("tool")]
    | Annotated[RetrievalStep, Tag("retrieval")]
    | Annotated[Step, Tag("other")],
    Discriminator(_tag),
]
