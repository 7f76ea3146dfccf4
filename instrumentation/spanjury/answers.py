"""The words in what agents return: text, messages, completions, graph states and results."""

import sys
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from spanjury.values import is_own_code, to_text

_TEXT_FIELDS = (
    *("content", "page_content", "text", "answer", "output", "final_output"),
    *("response", "reply", "raw"),
)
# A dict with one of these beside its answer is the state of a chain or a graph.
_QUESTION_FIELDS = ("input", "question", "query", "user_input")
_ROLES = ("system", "user", "human", "assistant", "ai")


def field_of(value: object, *keys: str) -> Any:
    """The first of these keys or attributes that the value has."""
    if isinstance(value, str):
        return None
    for key in keys:
        found = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
        if found is not None and not callable(found):
            return found
    return None


def text_of(value: object) -> str:
    """The text that the value holds, or else the value as JSON."""
    text = find_text(value)
    return to_text(value) if text is None else text


def find_answer(value: object, *, expects_json: bool = False) -> str | None:
    """The text in what an agent returned. None for a structured answer, which is kept whole."""
    if (asked := _pause_in(value)) is not None:
        return asked
    if not isinstance(fields := _own_fields(value), Mapping):
        inner = field_of(value, *_TEXT_FIELDS)  # of a framework's result
        return find_text(value) if _own_fields(inner) is None else answer_of(inner, expects_json)
    if fields.get("structured_response") is not None:  # the state of a LangChain agent
        return to_text(fields["structured_response"])
    is_message = field_of(value, "role", "type") in _ROLES or isinstance(
        fields.get("content"), list
    )
    if is_message or any(isinstance(fields.get(key), list) for key in ("choices", "messages")):
        return find_text(value)
    is_state = "text" not in fields and not fields.keys().isdisjoint(_QUESTION_FIELDS)
    inner = field_of(value, *_TEXT_FIELDS) if is_state or len(fields) == 1 else None
    if inner is None or (expects_json and not to_text(inner).lstrip().startswith(("{", "[", "`"))):
        return None
    return answer_of(inner, expects_json)


def answer_of(value: object, expects_json: bool = False) -> str:
    text = find_answer(value, expects_json=expects_json)
    return to_text(value) if text is None else text


def _own_fields(value: object) -> Mapping[Any, Any] | None:
    """The fields of a dict, or of a record whose class is the application's and no library's."""
    if isinstance(value, Mapping):
        return value
    if not (is_dataclass(value) or hasattr(value, "model_dump")):
        return None
    is_own = is_own_code(sys.modules.get(type(value).__module__))
    return getattr(value, "__dict__", None) if is_own else None


def _pause_in(value: object) -> str | None:
    """What the result of a paused run asks."""
    if isinstance(value, Mapping) and (interrupts := value.get("__interrupt__")):
        return "\n".join(to_text(getattr(each, "value", each)) for each in interrupts)
    if hasattr(value, "final_output") and (calls := getattr(value, "interruptions", None)):
        return "\n".join(f"Approve {call.name}({call.arguments})?" for call in calls)
    if type(output := field_of(value, "output")).__name__ == "DeferredToolRequests":  # pydantic-ai
        calls = [*output.approvals, *output.calls]
        return "\n".join(f"Approve {call.tool_name}({call.args_as_json_str()})?" for call in calls)
    if type(value).__name__ == "HumanFeedbackPending":  # CrewAI
        asked = field_of(value, "context")
        return f"{asked.message} {to_text(asked.method_output)}"
    return None


def find_text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list):
        return _text_in_list(value)
    if isinstance(choices := field_of(value, "choices"), list):  # a completion, or a chunk of one
        message = field_of(choices[0], "message", "delta") if choices else None
        if message is not None or not choices:
            return find_text(field_of(message, "content")) or ""
    if (found := field_of(value, *_TEXT_FIELDS)) is not None:
        return text_of(found)
    messages = field_of(value, "messages")
    return find_text(messages[-1]) if isinstance(messages, list) and messages else None


def _text_in_list(items: list[object]) -> str | None:
    """A conversation's last message, or a message's blocks of text. Other lists are data."""
    kinds = [field_of(item, "role", "type") for item in items]
    if kinds and kinds[-1] in _ROLES:
        return find_text(items[-1])
    texts = [i for i, kind in zip(items, kinds, strict=True) if kind in ("text", "output_text")]
    return "".join(map(text_of, texts)) if texts else None
