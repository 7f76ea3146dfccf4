"""What each kind of step makes of its input and its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from spanjury import attributes as names
from spanjury.answers import answer_of, field_of, text_of
from spanjury.attributes import Module
from spanjury.values import to_json, to_text

Attributes = dict[str, Any]
OPERATION = "gen_ai.operation.name"

_QUESTION_NAMES = ("query", "question", "message", "text", "user_input", "input", "prompt")


def _nothing(_: object) -> Attributes:
    return {}


@dataclass(frozen=True)
class Kind:
    label: str
    attributes: Attributes
    read_input: Callable[[Any], Attributes] = _nothing
    read_result: Callable[[Any], Attributes] = _nothing
    name_key: str | None = None  # where given, the span is named "<label> <name>"


def _label(value: object) -> str:
    return str(value.value if isinstance(value, Enum) else value)


def gather(chunks: list[Any]) -> object:
    """A stream's chunks as one result: joined if they are text, else their list."""
    if all(isinstance(chunk, str) for chunk in chunks):
        return "".join(chunks)
    if all(field_of(chunk, "choices") is not None for chunk in chunks):
        return "".join(text_of(chunk) for chunk in chunks if field_of(chunk, "choices"))
    return chunks


def _said(given: object) -> str | list[Any]:
    """The user's words among a function's arguments, or their message's parts."""
    if not isinstance(given, Mapping):
        return text_of(given)
    values = [given[name] for name in _QUESTION_NAMES if name in given]
    values += [value for name, value in given.items() if not name.endswith("id")]
    for value in values:
        last = value[-1] if isinstance(value, list) and value else value
        said = last if isinstance(last, str) else field_of(last, *_QUESTION_NAMES, "content")
        for parts in (value, said):
            if isinstance(parts, list) and parts and all(map(_is_part, parts)):
                return parts
        if isinstance(said, str):
            return said
    return to_json(given)


def _is_part(item: object) -> bool:
    return isinstance(item, dict) and "type" in item and "role" not in item


def _question(given: object) -> str:
    return text_of(_said(given))


def _messages(role: str, said: str | list[Any]) -> str:
    if isinstance(said, list):
        return to_json([{"role": role, "content": said}])
    return f'[{{"role": "{role}", "parts": [{{"type": "text", "content": {to_json(said)}}}]}}]'


def _answer(result: object, read: Callable[[Any], str] = answer_of) -> Attributes:
    if result is None:
        return {}
    text = "".join(map(text_of, result)) if isinstance(result, list) else read(result)
    return {"gen_ai.output.messages": _messages("assistant", text)}


def _perception(result: object) -> Attributes:
    intents = field_of(result, "intents", "intent")
    if intents is None and isinstance(result, str | Enum | list | tuple | set | frozenset):
        intents = result
    if isinstance(intents, str | Enum):
        intents = [intents]
    skill = field_of(result, "skill")
    return {
        names.INTENTS: None if intents is None else [_label(intent) for intent in intents],
        names.SKILL: None if skill is None else _label(field_of(skill, "value", "name") or skill),
    }


def _planning(result: object) -> Attributes:
    route = field_of(result, "route") or result
    return {names.ROUTE: _label(route)} if isinstance(route, str | Enum) else {}


def _remembered(message: object) -> str:
    role, calls = field_of(message, "role", "type"), field_of(message, "tool_calls")
    text = text_of(message) + (f" {to_json(calls)}" if calls else "")
    return f"{role}: {text}" if role else text


def _memory(result: object) -> Attributes:
    context, turns = field_of(result, "context", "messages"), field_of(result, "turns")
    context = result if context is None else context
    if isinstance(context, list | tuple):
        roles = [field_of(message, "role", "type") for message in context]
        if turns is None and all(roles):
            turns = sum(role in ("user", "human") for role in roles)
        context = "\n".join(map(_remembered, context))
    return {
        names.MEMORY_CONTEXT: "" if context is None else to_text(context),
        names.MEMORY_TURNS: turns if isinstance(turns, int) else None,
    }


def _document(item: object) -> Attributes:
    score = field_of(item, "score")
    if isinstance(item, tuple) and len(item) == 2 and hasattr(item[1], "as_integer_ratio"):
        item, score = item
    item = field_of(item, "node", "document") or item
    id_ = field_of(item, "id", "id_", "doc_id")
    id_ = field_of(field_of(item, "metadata"), "id") if id_ is None else id_
    found = {"id": None if id_ is None else str(id_), "content": text_of(item), "score": score}
    return {key: value for key, value in found.items() if value is not None}


def _documents(result: object) -> Attributes:
    found = field_of(result, "documents", "results")
    found = result if found is None else found
    items = found if isinstance(found, list | tuple) else [found] if found else []
    return {"gen_ai.retrieval.documents": to_json([_document(item) for item in items])}


def _generation(result: object) -> Attributes:
    # Only stated usage makes this span a model call: an instrumented client has its own span.
    stated = result if isinstance(result, dict) else {}
    call = {
        "gen_ai.request.model": stated.get("model"),
        "gen_ai.usage.input_tokens": stated.get("input_tokens"),
        "gen_ai.usage.output_tokens": stated.get("output_tokens"),
    }
    is_call = "input_tokens" in stated or "output_tokens" in stated
    return _answer(result, text_of if is_call else answer_of) | (
        {OPERATION: "chat", **call} if is_call else {}
    )


def _module(module: Module, read_result: Callable[[Any], Attributes]) -> Kind:
    return Kind(module.value, {names.MODULE: module.value}, read_result=read_result)


PERCEPTION = _module(Module.PERCEPTION, _perception)
PLANNING = _module(Module.PLANNING, _planning)
MEMORY = _module(Module.MEMORY, _memory)
GENERATION = _module(Module.GENERATION, _generation)
TURN = Kind(
    "invoke_agent",
    {OPERATION: "invoke_agent"},
    lambda given: {"gen_ai.input.messages": _messages("user", _said(given))},
    _answer,
    name_key="gen_ai.agent.name",
)
RETRIEVAL = Kind(
    "retrieval",
    {OPERATION: "retrieval"},
    lambda given: {"gen_ai.retrieval.query.text": _question(given)},
    _documents,
)
TOOL = Kind(
    "execute_tool",
    {OPERATION: "execute_tool"},
    lambda given: {"gen_ai.tool.call.arguments": to_json(given)},
    lambda result: {"gen_ai.tool.call.result": to_text(result)},
    name_key="gen_ai.tool.name",
)
