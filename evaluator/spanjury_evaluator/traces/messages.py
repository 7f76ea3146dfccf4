"""Chat messages in one shape, from those of OpenTelemetry, the model vendors and frameworks."""

import re
from typing import Any

from spanjury_evaluator.domain.messages import Attachment, Message, Request
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig, first
from spanjury_evaluator.traces.attachments import attachment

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
_SPEAKERS = ("system", "user", "assistant")  # in a pair of LangChain's: ("user", "Hello")
_TEXTS = ("text", "input_text", "output_text", "refusal", None)
_REQUESTS = ("tool_call", "tool-call", "tool_use", "function_call", "function")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
# Bedrock's and Gemini's parts have no type, only a key that is named after it.
_REQUEST_KEYS = ("toolUse", "function_call", "functionCall")
_RESULT_KEYS = ("toolResult", "function_response", "functionResponse")
_IDS = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "id")
_HOLDERS = ("messages", "choices", "output", "input", "contents", "new_message", "candidates")
# Frameworks send these in the user's role: `<system-reminder>`, `[System: ...]`, ADK's context.
_NOTICE = re.compile(
    r"\s*(?:[<\[【](?:system|task-|environment|runtime|notif|remind|hint|系统)|For context:)",
    re.IGNORECASE,
)


class PromptCache:
    """Each prompt of a session repeats the one before it, and only the new part needs reading."""

    def __init__(self) -> None:
        self.flattened: dict[tuple[tuple[str, str], ...], list[Message]] = {}  # by attributes
        self._opening = ""  # the last list's JSON, with a comma for its closing bracket
        self._messages: list[Message] = []

    def read(self, text: str) -> list[Message]:
        goes_on = self._opening and text.startswith(self._opening)
        value = decoded("[" + text[len(self._opening) :] if goes_on else text)
        if not isinstance(value, list):
            return read_messages(value)
        self._messages = (self._messages if goes_on else []) + read_messages(value)
        self._opening = text.rstrip()[:-1] + "," if value else ""
        return self._messages


def read_messages(value: Any, role: str = "user") -> list[Message]:
    """Read a list of messages, or a request or response that holds one."""
    messages: list[Message] = []
    for item in as_list(value):
        if not isinstance(item, dict):
            match item:
                case [str(named), content] if _ROLES.get(named, named) in _SPEAKERS:
                    messages += _read_message({"role": named, "content": content}, role)
                case [*batch]:  # LangChain records a call's prompt as a batch of one.
                    messages += read_messages(batch, role)
            continue
        # A tool's request or result has an `input` or `output` too, which holds no messages.
        is_message = "role" in item or item.get("type") in _REQUESTS + _RESULTS
        if is_message or not (held := first(item, _HOLDERS)):
            messages += _read_message(item, role)
        elif isinstance(held, str):
            messages.append(Message(role=role, content=held))
        elif isinstance(held, list) and "messages" in item:
            # LangGraph takes bare text in its list as the user's.
            said = [{"content": each} if isinstance(each, str) else each for each in held]
            messages += read_messages(said, role)
        else:
            messages += read_messages(held, role)
    return messages


def last_text(messages: list[Message] | None, role: str) -> str | None:
    for message in reversed(messages or ()):
        if message.role == role:
            return message.content
    return None


def newest_from_user(messages: list[Message] | None) -> list[Message]:
    """What the user last sent, in one message or several, without the framework's notices."""
    found: list[Message] = []
    notices: list[Message] = []
    for message in reversed(messages or ()):
        is_users = message.role == "user"
        if is_users and not _NOTICE.match(message.content or ""):
            found.append(message)
        elif found or (notices and message.role == "assistant"):
            break
        elif is_users:
            notices.append(message)
    return found[::-1] or notices[:1]


def users_words(messages: list[Message] | None) -> str | None:
    newest = newest_from_user(messages)
    if len(newest) < 2:
        return newest[0].content if newest else None
    return "\n".join(dict.fromkeys(message.content for message in newest if message.content))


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
        elif dig(item, "content", "parts") is not None:
            item = item["content"]  # Gemini's response, or an event of ADK
        elif not item.keys() & {"content", "parts"} or item.get("type") == "reasoning":
            return []
    stated = item.get("role") or item.get("type") or role
    role = stated if isinstance(stated, str) else str(stated)
    role = _ROLES.get(role, role)
    content = item.get("parts")
    content = item.get("content") if content is None else content
    texts: list[str] = []
    calls: list[Any] = []
    results: list[Message] = []
    attachments: list[Attachment] = []
    for part in as_list(content):
        if not isinstance(part, dict):
            part = {"text": part}
        kind = part.get("type")
        if kind == "text" and isinstance(text := part.get("content"), str) and text:
            texts.append(text)  # the usual case, without the search for its key
        elif part.get("thought"):  # Gemini's reasoning
            continue
        elif kind in _TEXTS and (text := as_text(first(part, ("content", "text", "refusal")))):
            texts.append(text)
        elif call := (part if kind in _REQUESTS else first(part, _REQUEST_KEYS)):
            calls.append(call)
        elif given := (part if kind in _RESULTS else first(part, _RESULT_KEYS)):
            results += _result(given)
        elif file := attachment(part):
            attachments.append(file)
    text = "\n".join(texts)
    if role != "tool" and not (calls or results or attachments or item.get("tool_calls")):
        return [Message(role=role, content=text)]
    if role == "tool":
        result = text or result_text(content)
        return results or [
            Message(
                role=role, content=result, tool_call_id=_id(item), is_error=_is_marked_error(item)
            )
        ]
    requests = tuple(filter(None, map(_request, calls + as_list(item.get("tool_calls")))))
    # Each result is a message of its own, whichever role the vendor sends it under.
    if text or requests or attachments or not results:
        results.append(
            Message(role=role, content=text, tool_calls=requests, attachments=tuple(attachments))
        )
    return results


def _result(part: Any) -> list[Message]:
    if not isinstance(part, dict):
        return []
    value = first(part, ("response", "result", "output", "content"))
    is_error = _is_marked_error(part)
    if part.get("type") == "tool-result" and isinstance(value, dict):
        is_error = is_error or value.get("type") in ("error-text", "error-json")
        value = value.get("value", value)
    return [
        Message(role="tool", content=result_text(value), tool_call_id=_id(part), is_error=is_error)
    ]


def _is_marked_error(result: dict[str, Any]) -> bool:
    return first(result, ("is_error", "isError")) is True or result.get("status") == "error"


def _request(call: Any) -> Request | None:
    function = dig(call, "function") or call
    if isinstance(function, dict) and (name := as_text(first(function, ("name", "toolName")))):
        arguments = decoded(first(function, ("arguments", "input", "args")))
        return Request(id=_id(call), name=name, arguments=arguments)
    return None


def _id(item: dict[str, Any]) -> str | None:
    return as_text(first(item, _IDS)) or None
