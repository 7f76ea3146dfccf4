"""Chat messages in one shape, from those of OpenTelemetry, the model vendors and frameworks."""

from dataclasses import dataclass, field
from typing import Any

from spanjury_evaluator.traces.values import as_list, as_text, decoded, dig, first

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "model": "assistant",
    "tool-call": "assistant",
    "tool-response": "tool",
    "function": "tool",
    "developer": "system",
}
_TEXTS = ("text", "input_text", "output_text", "refusal", None)
_REQUESTS = ("tool_call", "tool-call", "tool_use", "function_call", "function")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_IDS = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "id")


@dataclass(slots=True, eq=False)
class Request:
    """A model's request to run a tool."""

    id: str | None
    name: str
    arguments: Any

    @property
    def names_a_class(self) -> bool:
        """LangChain asks for structured output as a call to a tool named after the schema."""
        return self.name[0].isupper()


@dataclass(slots=True)
class Result:
    id: str | None
    text: str | None
    is_error: bool = False  # the message marks it so


@dataclass(slots=True)
class Message:
    role: str  # system, user, assistant or tool
    text: str = ""
    requests: list[Request] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


def read_messages(value: Any, role: str = "user") -> list[Message]:
    """Read a list of messages, or a request or response that holds one."""
    messages: list[Message] = []
    for item in as_list(value):
        if not isinstance(item, dict):
            continue
        if "role" in item or not (held := first(item, ("messages", "choices", "output", "input"))):
            messages += _read_message(item, role)
        elif isinstance(held, str):
            messages.append(Message(role, held))
        else:
            messages += read_messages(held, role)
    return messages


def last_text(messages: list[Message] | None, role: str) -> str | None:
    return next((each.text for each in reversed(messages or ()) if each.role == role), None)


def result_text(value: Any) -> str | None:
    """A tool's result, without the text blocks that libraries wrap it in."""
    blocks = value if isinstance(value, list) else ()
    if blocks and all(_is_text_block(block) for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    return as_text(value)


def _is_text_block(block: Any) -> bool:
    if not isinstance(dig(block, "text"), str):
        return False
    return len(block) == 1 or block.get("type") in ("text", "input_text")


def _read_message(item: dict[str, Any], role: str) -> list[Message]:
    if "role" not in item:
        if item.get("type") in _REQUESTS + _RESULTS:  # an item of the Responses API
            item = {"role": "assistant", "parts": [item]}
        elif isinstance(inner := first(item, ("message", "data", "kwargs")), dict):
            item = inner  # a choice, or one of LangChain's two envelopes
        elif "content" not in item or item.get("type") == "reasoning":
            return []
    role = as_text(item.get("role") or item.get("type")) or role
    message = Message(_ROLES.get(role, role))
    content = first(item, ("parts", "content"))
    for part in as_list(content):
        _add_part(message, part)
    for call in as_list(item.get("tool_calls")):
        _add_request(message, call)
    if message.role == "tool" and not message.results:
        text = message.text or result_text(content)
        message.results.append(Result(_id(item), text, _is_marked_error(item)))
    elif message.results and not message.text and not message.requests:
        message.role = "tool"
    return [message]


def _add_part(message: Message, part: Any) -> None:
    if not isinstance(part, dict):
        part = {"text": part}
    kind = part.get("type")
    if kind in _REQUESTS or "toolUse" in part:
        _add_request(message, part.get("toolUse", part))
    elif kind in _RESULTS or "toolResult" in part:
        if isinstance(part := part.get("toolResult", part), dict):
            value = first(part, ("response", "result", "output", "content"))
            is_error = _is_marked_error(part)
            if kind == "tool-result" and isinstance(value, dict):
                is_error = is_error or value.get("type") in ("error-text", "error-json")
                value = value.get("value", value)
            message.results.append(Result(_id(part), result_text(value), is_error))
    elif kind in _TEXTS and (text := as_text(first(part, ("content", "text", "refusal")))):
        message.text = f"{message.text}\n{text}" if message.text else text


def _is_marked_error(result: dict[str, Any]) -> bool:
    return first(result, ("is_error", "isError")) is True or result.get("status") == "error"


def _add_request(message: Message, call: Any) -> None:
    function = dig(call, "function") or call
    if isinstance(function, dict) and (name := as_text(first(function, ("name", "toolName")))):
        arguments = first(function, ("arguments", "input", "args"))
        message.requests.append(Request(_id(call), name, decoded(arguments)))


def _id(item: dict[str, Any]) -> str | None:
    return as_text(first(item, _IDS)) or None
