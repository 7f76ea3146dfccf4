"""The EvalTrace: what an agent did in one session. Unknown is None, never 0."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import computed_field, field_serializer

from spanjury.attributes import Module, Route
from spanjury_evaluator.model import Record


class Step(Record):
    """One span of a turn."""

    span_id: str
    parent_id: str | None = None  # None on the turn's top spans
    name: str
    module: Module | None = None  # its own, or else that of the step it is part of
    depth: int = 0
    start_ms: float = 0.0  # after the start of the turn
    duration_ms: float | None = None
    error: str | None = None


class Perception(Record):
    span_id: str
    intents: tuple[str, ...] = ()
    skill: str | None = None
    inferred: bool = False  # found by its name: no attribute or rule marks the step


class Plan(Record):
    span_id: str | None = None  # None where the route was inferred from what ran
    route: Route | None = None


class Memory(Record):
    span_id: str
    context: str | None = None  # the text that was injected
    turns: int | None = None


class Chunk(Record):
    id: str | None = None
    text: str | None = None
    score: float | None = None


class Retrieval(Record):
    span_id: str | None = None
    query: str | None = None
    chunks: tuple[Chunk, ...] | None = None
    ok: bool | None = None


class ToolCall(Record):
    name: str
    arguments: Any = None  # a JSON value
    result: str | None = None
    ok: bool | None = None
    error: str | None = None
    mocked: bool = False
    id: str | None = None
    span_id: str | None = None  # None where the call shows only in a model's messages
    asked_by: str | None = None  # the span of the model call that requested it
    duration_ms: float | None = None


class ModelCall(Record):
    span_id: str
    model: str | None = None
    module: Module = Module.GENERATION
    input_tokens: int | None = None  # cached tokens are a part of these
    output_tokens: int | None = None  # reasoning tokens are a part of these
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    first_token_ms: float | None = None
    duration_ms: float | None = None
    ok: bool = True


class Load(Record):
    span_id: str
    kind: Literal["skill", "mcp", "hot_reload"]
    name: str
    ok: bool
    duration_ms: float | None = None


class Feedback(Record):
    positive: bool | None = None
    score: float | None = None
    comment: str | None = None


class Turn(Record):
    """One user message and everything that the agent did to answer it."""

    input: str | None = None
    output: str | None = None
    error: str | None = None  # why the turn as a whole failed
    trace_id: str = ""
    span_id: str = ""
    start_ns: int = 0
    duration_ms: float | None = None
    first_token_ms: float | None = None  # from the start of the turn
    # False where the agent emitted no span of its own: what it called is then unknown, not nothing.
    traced: bool = True
    perception: Perception | None = None
    plan: Plan | None = None
    memory: Memory | None = None
    # The text that the model was given: system prompt, earlier messages and the user's. None
    # where the spans do not show it all.
    history: str | None = None
    retrievals: tuple[Retrieval, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    calls: tuple[ModelCall, ...] = ()
    steps: tuple[Step, ...] = ()  # parents first, siblings by start time
    # Exclusive time of each module that ran, and "other". Adds up to `duration_ms`.
    module_ms: dict[str, float] = {}


class EvalTrace(Record):
    session_id: str
    complete: bool  # every turn's root has arrived, and no span lacks its parent
    agent: str | None = None
    turns: tuple[Turn, ...] = ()
    loads: tuple[Load, ...] = ()
    feedback: tuple[Feedback, ...] = ()

    @property
    def calls(self) -> list[ModelCall]:
        return [call for turn in self.turns for call in turn.calls]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def model_calls(self) -> int | None:
        """Tools may be traced on their own, so their spans do not show that no model ran."""
        modules = {step.module for turn in self.turns for step in turn.steps}
        return len(self.calls) if self.calls or modules - {None, Module.TOOL} else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def calls_with_usage(self) -> int:
        return sum(c.input_tokens is not None or c.output_tokens is not None for c in self.calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def input_tokens(self) -> int | None:
        return known_total(call.input_tokens for call in self.calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def output_tokens(self) -> int | None:
        return known_total(call.output_tokens for call in self.calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cached_input_tokens(self) -> int | None:
        return known_total(call.cached_tokens for call in self.calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for turn in self.turns for call in turn.tool_calls]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def retrieved(self) -> list[Chunk]:
        searches = (search for turn in self.turns for search in turn.retrievals)
        return [chunk for search in searches for chunk in search.chunks or ()]

    @field_serializer("tool_calls")
    def _known_tool_calls(self, calls: list[ToolCall]) -> list[ToolCall] | None:
        return calls if calls or any(turn.traced for turn in self.turns) else None

    @field_serializer("retrieved")
    def _known_chunks(self, chunks: list[Chunk]) -> list[Chunk] | None:
        """With no retrieval span, a tool may still have searched, unless a route says otherwise."""
        searches = [search for turn in self.turns for search in turn.retrievals]
        if searches:
            return chunks if any(search.chunks is not None for search in searches) else None
        return chunks if self.turns and all(_shows_searches(turn) for turn in self.turns) else None


def _shows_searches(turn: Turn) -> bool:
    return turn.traced and (not turn.tool_calls or bool(turn.plan and turn.plan.span_id))


def known_total(counts: Iterable[int | None]) -> int | None:
    """Add up the counts that are known; None if none is."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
