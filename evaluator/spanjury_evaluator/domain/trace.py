"""The EvalTrace: what an agent did in one session. Unknown is None, never 0."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import (
    SerializationInfo,
    SerializerFunctionWrapHandler,
    computed_field,
    field_serializer,
    model_serializer,
    model_validator,
)

from spanjury.attributes import Module, Route
from spanjury_evaluator.domain import views
from spanjury_evaluator.domain.format_1 import Totals, is_format_1, upgrade
from spanjury_evaluator.domain.messages import Attachment
from spanjury_evaluator.domain.prompts import PromptTable, load_prompt
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.steps import (
    AnyStep,
    Chunk,
    Kind,
    Memory,
    ModelStep,
    RetrievalStep,
    Step,
    ToolStep,
)
from spanjury_evaluator.domain.values import as_list, dig
from spanjury_evaluator.domain.views import (
    Handoff,
    ModelCall,
    Perception,
    Plan,
    Retrieval,
    ToolCall,
)

__all__ = [
    "Chunk", "EvalTrace", "Feedback", "Handoff", "Load", "Memory", "ModelCall", "ModelStep",
    "Perception", "Plan", "Retrieval", "RetrievalStep", "Step", "ToolCall", "ToolStep", "Turn",
    "known_total",
]  # fmt: skip

OTHER = "other"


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
    """One user message and the steps that answered it. Its other fields are views of the steps."""

    input: str | None = None
    attachments: tuple[Attachment, ...] = ()  # the files that came with the input
    output: str | None = None
    error: str | None = None  # why the turn as a whole failed
    trace_id: str = ""
    span_id: str = ""
    start_ns: int = 0
    duration_ms: float | None = None  # without the time that it waited for a person
    first_token_ms: float | None = None  # from the start of the turn
    # False where the agent emitted no span of its own: what it called is then unknown, not nothing.
    traced: bool = True
    shows_tools: bool = True  # False where tools ran that the spans do not name
    steps: tuple[AnyStep, ...] = ()  # parents first, siblings by start time
    inferred_route: Route | None = None  # where no step states one and what ran leaves no doubt
    format_1: Totals | None = None

    def find(
        self,
        kind: Kind | None = None,
        *,
        name: str | None = None,
        agent: str | None = None,
        module: Module | None = None,
    ) -> list[Step]:
        """The steps that fit all that is given. `name` is a span's or tool's, and may have `*`."""
        return [
            step
            for step in self.steps
            if kind in (None, step.kind)
            and agent in (None, step.agent)
            and module in (None, step.module)
            and (
                name is None
                or fnmatchcase(step.name, name)
                or (isinstance(step, ToolStep) and fnmatchcase(step.tool, name))
            )
        ]

    def children(self, step: Step) -> list[Step]:
        return list(self._by_parent.get(step.span_id, ()))

    def ancestors(self, step: Step) -> list[Step]:
        """The steps that this one is part of, from its parent up."""
        found: list[Step] = []
        while len(found) < len(self.steps) and step.parent_id in self._by_id:
            found.append(step := self._by_id[step.parent_id])
        return found

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def agent(self) -> str | None:
        """The agent that answered."""
        return views.answering_agent(self.steps, self.output)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def handoffs(self) -> tuple[Handoff, ...]:
        return views.handoffs(self.steps)

    @cached_property
    def route_names(self) -> tuple[str, ...]:
        """The graph nodes, agents and stated routes that the turn went through, in order."""
        return views.route_names(self.steps)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def perception(self) -> Perception | None:
        return views.perception(self.steps)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def plan(self) -> Plan | None:
        return views.plan(self.steps, self.inferred_route)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def memory(self) -> Memory | None:
        return views.memory(self.steps)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def history(self) -> str | None:
        """The text that the model was given. None where the spans do not show it all."""
        return self.format_1.history if self.format_1 else views.history(self.steps)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def retrievals(self) -> tuple[Retrieval, ...]:
        return views.retrievals(self.steps)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return views.tool_calls(self.steps)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def calls(self) -> tuple[ModelCall, ...]:
        return views.model_calls(self.steps)

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def module_ms(self) -> dict[str, float]:
        """Exclusive time of each module that ran, and "other". Adds up to `duration_ms`."""
        if self.format_1:
            return self.format_1.module_ms
        return self._time_by(lambda step: step.module)

    @property
    def agent_ms(self) -> dict[str, float]:
        """As `module_ms`, by agent."""
        return self._time_by(lambda step: step.agent)

    def _time_by(self, group: Callable[[Step], str | None]) -> dict[str, float]:
        if self.duration_ms is None:
            return {}
        spent: dict[str, float] = defaultdict(float)
        for step in self.steps:
            if step.exclusive_ms is not None and (name := group(step)):
                spent[name] += step.exclusive_ms
        spent[OTHER] += max(self.duration_ms - sum(spent.values()), 0)
        return {str(name): round(ms, 6) for name, ms in spent.items()}  # to the nanosecond

    @cached_property
    def _by_id(self) -> dict[str | None, Step]:
        return {step.span_id: step for step in self.steps}

    @cached_property
    def _by_parent(self) -> dict[str | None, list[Step]]:
        children: dict[str | None, list[Step]] = defaultdict(list)
        for step in self.steps:
            children[step.parent_id].append(step)
        return children

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """The copy makes its views anew, since its steps may be others."""
        if stale := (update or {}).keys() - Turn.model_fields.keys():
            raise TypeError(f"{min(stale)} is a view: change the steps instead")
        copy = super().model_copy(update=update, deep=deep)
        for view in vars(copy).keys() - Turn.model_fields.keys():
            del vars(copy)[view]
        return copy

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, fields: Any) -> Any:
        return upgrade(fields) if isinstance(fields, dict) and is_format_1(fields) else fields


class EvalTrace(Record):
    session_id: str
    complete: bool  # every turn's root has arrived, and no span lacks its parent
    agent: str | None = None
    turns: tuple[Turn, ...] = ()
    loads: tuple[Load, ...] = ()
    feedback: tuple[Feedback, ...] = ()
    # In a replay: the sessions in which this case was played before, and then retried.
    earlier_attempts: tuple["EvalTrace", ...] = ()

    def find(
        self,
        kind: Kind | None = None,
        *,
        name: str | None = None,
        agent: str | None = None,
        module: Module | None = None,
    ) -> list[Step]:
        """As `Turn.find`, over every turn."""
        found = (turn.find(kind, name=name, agent=agent, module=module) for turn in self.turns)
        return [step for steps in found for step in steps]

    def with_messages(self) -> dict[str, Any]:
        """The JSON with each prompt written out, although each repeats the one before it."""
        shown = self.model_dump(mode="json")
        for turn, written in zip(self.turns, shown["turns"], strict=True):
            written["history"] = turn.history
            for file in written["attachments"]:
                del file["data"]  # megabytes of base64 are of no use on a screen
            for call, fields in zip(turn.calls, written["calls"], strict=True):
                messages = call.messages
                fields["messages"] = messages and [message.as_dict() for message in messages]
        return shown

    @property
    def calls(self) -> list[ModelCall]:
        return [call for turn in self.turns for call in turn.calls]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def model_calls(self) -> int | None:
        """Tools may be traced on their own, so their spans do not show that no model ran."""
        if calls := self.calls:
            return None if any(call.summed for call in calls) else len(calls)
        modules = {step.module for turn in self.turns for step in turn.steps}
        return 0 if modules - {None, Module.TOOL} else None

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
        is_known = any(turn.traced for turn in self.turns) and all(
            t.shows_tools for t in self.turns
        )
        return calls if calls or is_known else None

    @field_serializer("retrieved")
    def _known_chunks(self, chunks: list[Chunk]) -> list[Chunk] | None:
        """With no retrieval span, a tool may still have searched, unless a route says otherwise."""
        searches = [search for turn in self.turns for search in turn.retrievals]
        if searches:
            return chunks if any(search.chunks is not None for search in searches) else None
        return chunks if self.turns and all(_shows_searches(turn) for turn in self.turns) else None

    @model_serializer(mode="wrap")
    def _write_prompts_once(
        self, write: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> Any:
        """Add the table of prompts; there are several if the steps came from several sessions."""
        fields = write(self)
        tables: dict[int, tuple[int, PromptTable]] = {}
        room = views.MAX_HISTORY
        for turn, written in zip(self.turns, fields.get("turns", ()), strict=False):
            # Each history repeats those before it, so the session's together have a limit too.
            if (history := written.get("history")) and (room := room - len(history)) < 0:
                written["history"] = None
            for step, shown in zip(turn.steps, written.get("steps", ()), strict=False):
                if isinstance(step, ModelStep) and step.input and step.input.table:
                    table = step.input.table
                    number, _ = tables.setdefault(id(table), (len(tables), table))
                    shown.get("input", {})["table"] = number
        if tables:
            fields["prompts"] = [table.model_dump(mode=info.mode) for _, table in tables.values()]
        return fields

    @model_validator(mode="before")
    @classmethod
    def _read_prompt_tables(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "prompts" not in fields:
            return fields
        tables = [PromptTable.model_validate(table) for table in as_list(fields["prompts"])]
        return fields | {"turns": [_with_prompts(t, tables) for t in _items(fields, "turns")]}


def _with_prompts(turn: Any, tables: list[PromptTable]) -> Any:
    steps = [
        step | {"input": load_prompt(step["input"], tables)}
        if dig(step, "kind") == "model" and isinstance(step.get("input"), dict)
        else step
        for step in _items(turn, "steps")
    ]
    return turn | {"steps": steps} if steps else turn


def _items(fields: Any, key: str) -> list[Any]:
    value = dig(fields, key)
    return list(value) if isinstance(value, tuple) else as_list(value)


def _shows_searches(turn: Turn) -> bool:
    return turn.traced and (not turn.tool_calls or bool(turn.plan and turn.plan.span_id))


def known_total(counts: Iterable[int | None]) -> int | None:
    """Add up the counts that are known; None if none is."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
