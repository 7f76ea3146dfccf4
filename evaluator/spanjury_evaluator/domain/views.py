"""A turn's steps as most metrics want them: its intent, its route, its calls of each kind."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import Field, field_serializer

from spanjury.attributes import Module, Route
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.prompts import Prompt
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.steps import (
    CallStep,
    Chunk,
    Memory,
    ModelStep,
    RetrievalStep,
    Step,
    ToolStep,
)
from spanjury_evaluator.domain.values import as_text

# A longer history counts as unknown.
MAX_HISTORY = 100_000

_OPERATION = re.compile(r"^(?:execute_task|invoke_\w+|run node) ")
# Spans that libraries open around a graph's nodes and inside them.
_PLUMBING = re.compile(
    r"Runnable[A-Z]|Channel[A-Z]|LangGraph|__\w+__$|(?:GET|POST|invocation|agent_run|call_llm)\b"
    r"|execute_tool|invoke_agent|raw_gen_ai|chat |format |claude_code\.|spring_ai "
    r"|.*graph-execution$"
)
# LangChain's parts, which run inside a node and have spans named as a node's is.
_PARTS = re.compile(
    r"tools_condition|Prompt|\w*(?:PromptTemplate|OutputParser|ToolsParser)|(?:Azure)?Chat(?:OpenAI"
    r"|Anthropic|Google\w+|VertexAI|Bedrock\w*|Ollama|Tongyi|Qwen|DeepSeek|ZhipuAI|Groq|MistralAI"
    r"|LiteLLM|Completion)"
)

C = TypeVar("C", bound=CallStep)


class Perception(Record):
    span_id: str
    intents: tuple[str, ...] = ()
    skill: str | None = None
    inferred: bool = False  # found by its name: no attribute or rule marks the step


class Plan(Record):
    span_id: str | None = None  # None where the route was inferred from what ran
    route: Route | None = None


class Handoff(Record):
    from_agent: str | None = None
    to_agent: str | None = None


class Retrieval(Record):
    span_id: str | None = None
    query: str | None = None
    chunks: tuple[Chunk, ...] | None = None
    ok: bool | None = None


class ToolCall(Record):
    name: str
    arguments: Any = None  # a JSON value
    result: str | None = None  # a failed call has one if it returned its error
    ok: bool | None = None
    error: str | None = None
    mocked: bool = False
    id: str | None = None
    span_id: str | None = None  # None where the call shows only in a model's messages
    asked_by: str | None = None  # the span of the model call that requested it
    duration_ms: float | None = None
    agent: str | None = None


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
    summed: bool = False  # the usage of all of an agent's calls, which have no spans
    agent: str | None = None
    prompt: Prompt | None = Field(default=None, exclude=True)
    reply: Message | None = None

    @property
    def messages(self) -> tuple[Message, ...] | None:
        return self.prompt.messages if self.prompt else None

    @field_serializer("reply")
    def _without_role(self, reply: Message | None) -> dict[str, Any] | None:
        return {k: v for k, v in reply.as_dict().items() if k != "role"} if reply else None


def _in_order(steps: Sequence[Step], kind: type[C]) -> list[C]:
    return sorted((step for step in steps if type(step) is kind), key=lambda step: step.position)


def model_calls(steps: Sequence[Step]) -> tuple[ModelCall, ...]:
    return tuple(
        ModelCall(
            span_id=step.span_id,
            model=step.model,
            module=step.module or Module.GENERATION,
            first_token_ms=step.first_token_ms,
            # LlamaIndex can end the span before its stream begins.
            duration_ms=None if _streams_late(step) else step.duration_ms,
            ok=step.outcome != "error",
            summed=step.summed,
            agent=step.agent,
            prompt=step.input,
            reply=step.output,
            **vars(step.usage) if step.usage else {},
        )
        for step in _in_order(steps, ModelStep)
    )


def _streams_late(call: ModelStep) -> bool:
    return (call.first_token_ms or 0) > (call.duration_ms or 0)


def tool_calls(steps: Sequence[Step]) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(
            name=step.tool,
            arguments=step.input,
            result=step.output,
            ok=step.ok,
            error=step.error,
            mocked=step.mocked,
            id=step.call_id,
            span_id=step.span_id if step.has_span else None,
            asked_by=step.asked_by,
            duration_ms=step.duration_ms,
            agent=step.agent,
        )
        for step in _in_order(steps, ToolStep)
    )


def retrievals(steps: Sequence[Step]) -> tuple[Retrieval, ...]:
    """A search that is read from a tool's result goes by that tool's span."""
    spans = {step.span_id for step in steps if step.has_span}
    return tuple(
        Retrieval(
            span_id=next((id_ for id_ in (step.span_id, step.parent_id) if id_ in spans), None),
            query=step.input,
            chunks=step.output,
            ok=step.ok,
        )
        for step in _in_order(steps, RetrievalStep)
    )


def handoffs(steps: Sequence[Step]) -> tuple[Handoff, ...]:
    made = [step for step in steps if step.kind == "handoff" and step.outcome != "error"]
    made.sort(key=lambda step: step.start_ms)
    return tuple(Handoff(from_agent=step.agent, to_agent=step.output) for step in made)


def route_names(steps: Sequence[Step]) -> tuple[str, ...]:
    names: list[str | None] = []
    for step in sorted(steps, key=lambda step: step.start_ms):
        names.append(step.agent)
        if step.kind in ("code", "agent", "retrieval") and step.has_span:
            names.append(_node_name(step.name))
        elif step.kind == "handoff" and step.outcome != "error":
            names.append(step.output)
        names.append(step.decision.route if step.decision else None)
    return tuple(dict.fromkeys(filter(None, names)))


def _node_name(span: str) -> str | None:
    """`classify`, from `execute_task classify`, `classify.task` or `Flow.classify`."""
    if _PLUMBING.match(span):
        return None
    name = _OPERATION.sub("", span).removesuffix(".task").removesuffix(".workflow")
    name = name if " " in name else name.rpartition(".")[2]
    return None if _PARTS.fullmatch(name) else name


def perception(steps: Sequence[Step]) -> Perception | None:
    """The last intents and the last skill."""
    decided = [(step.span_id, step.decision) for step in reversed(steps) if step.decision]
    intents = [pair for pair in decided if pair[1].intents is not None]
    skills = [pair for pair in decided if pair[1].skill is not None]
    if not intents and not skills:
        return None
    span_id, decision = (intents or skills)[0]
    return Perception(
        span_id=span_id,
        intents=decision.intents or (),
        skill=(skills[0][1].skill or None) if skills else None,
        inferred=decision.inferred,
    )


def plan(steps: Sequence[Step], inferred: Route | None) -> Plan | None:
    """The last route that was stated, or else the one that what ran implies."""
    for step in reversed(steps):
        if step.decision and (route := Route.__members__.get(step.decision.route or "")):
            return Plan(span_id=step.span_id, route=route)
    if inferred:
        return Plan(route=inferred)
    planners = (step for step in steps if step.module is Module.PLANNING and step.has_span)
    return next((Plan(span_id=step.span_id) for step in planners), None)


def memory(steps: Sequence[Step]) -> Memory | None:
    """All the turn's memory reads as one."""
    reads = [step.memory for step in steps if step.memory]
    if not reads:
        return None
    injected = [read for read in reads if read.context is not None]
    return Memory(
        span_id=(injected or reads)[0].span_id,
        context="\n".join(read.context or "" for read in injected) if injected else None,
        turns=max((read.turns for read in reads if read.turns is not None), default=None),
    )


def _answering(steps: Sequence[Step]) -> list[ModelStep]:
    direct = [call for call in _in_order(steps, ModelStep) if not call.in_tool]
    return [call for call in direct if call.module is Module.GENERATION] or direct


def answering_agent(steps: Sequence[Step], answer: str | None) -> str | None:
    """The agent of the last model call, unless another took over after it or wrote the answer."""
    calls = _answering(steps)
    # In a loop of writer and critic, the critic has the last word.
    writers = [call for call in calls if answer and call.output and call.output.content == answer]
    if writers and writers[-1] is not calls[-1] and writers[-1].agent:
        return writers[-1].agent
    in_tool: set[str | None] = set()
    for step in steps:
        if step.kind == "tool" or step.parent_id in in_tool:
            in_tool.add(step.span_id)
    acts: list[tuple[float, str | None]] = [(c.start_ms, c.agent) for c in calls[-1:]]
    acts = acts or [(s.start_ms, s.agent) for s in steps if s.span_id not in in_tool]
    passed = (step for step in steps if step.kind == "handoff" and step.outcome != "error")
    acts += [(step.start_ms, step.output) for step in passed if step.span_id not in in_tool]
    named = [act for act in reversed(acts) if act[1]]
    return max(named, key=lambda act: act[0])[1] if named else None


def history(steps: Sequence[Step]) -> str | None:
    """The text that the model was given, up to and with the user's message."""
    calls = _answering(steps)
    texts: dict[str | None, None] = {}
    for call in calls:
        messages = (call.input and call.input.messages) or ()
        # Any step may have a system prompt of its own, and context may follow the user's message.
        texts.update((message.content, None) for message in messages if message.role == "system")
        if call is not calls[0] and call is not calls[-1]:
            continue
        if not call.input or not messages or call.input.partial:
            return None
        asked = (place for place, message in enumerate(messages) if message.role == "user")
        for message in messages[: max(asked, default=len(messages)) + 1]:
            texts[message.content] = None
            texts.update((as_text(request.arguments), None) for request in message.tool_calls)
    text = "\n".join(filter(None, texts))
    return text if 0 < len(text) <= MAX_HISTORY else None
