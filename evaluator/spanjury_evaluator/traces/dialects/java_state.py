"""Spring AI Alibaba's graph state, which it records as `key=value; ` with Java's `toString`."""

import json
import re
from typing import Any

from spanjury_evaluator.domain.values import decoded

CUT = "... (truncated)"  # after the first 1,000 characters of a value

_ENTRY = re.compile(r"(?:^|; )(\w+)=")
_MESSAGE = re.compile(r"(?:^\[?|(?<=[}\]]), )(\w{0,40}Message)(?:\{| \[)")
_QUOTED = re.compile(r"[cC]ontent='(.*?)', (?:metadata|properties|parts|messageType)=", re.DOTALL)
_TEXT_END = re.compile(r", (?:reasoningContent|metadata)=")
_CALL = re.compile(r"ToolCall\[id=([^,\[]*), type=\w*, name=([^,\[]*), arguments=")
_RESULT = re.compile(r"(?:\], )?ToolResponse\[id=([^,\[]*), name=[^,\[]*, responseData=")

Fields = dict[str, Any]


def read_state(dump: str) -> dict[str, str]:
    _, *fields = _ENTRY.split(dump.rstrip().removesuffix(";"))
    state: dict[str, list[str]] = {}
    value: list[str] = []
    for key, text in zip(fields[::2], fields[1::2], strict=True):
        # A message may itself hold "; key=", and its list is then still open.
        ends = ("}]", "]]", "}", CUT)
        is_open = value and _MESSAGE.match(value[0]) and not value[-1].endswith(ends)
        # The user's text may hold it too, as the message with that text shows.
        if is_open or (value is state.get("input") and _is_quoted([*value, f"; {key}="], dump)):
            value.append(f"; {key}={text}")
        else:
            state[key] = value = [text]
    return {key: "".join(value) for key, value in state.items()}


def _is_quoted(pieces: list[str], dump: str) -> bool:
    return len(pieces) < 50 and "content='" + "".join(pieces) in dump


def read_java_messages(dump: str) -> list[Fields]:
    """In OpenAI's shape. Where the dump was cut, a text that it does not show whole is None."""
    if not _MESSAGE.match(dump):
        return []
    _, *fields = _MESSAGE.split(dump)
    messages = []
    for kind, body in zip(fields[::2], fields[1::2], strict=True):
        if kind.endswith("AssistantMessage"):
            messages.append(_reply(body))
        elif kind == "ToolResponseMessage":
            messages += _results(body)
        else:
            text = _QUOTED.match(body.removeprefix("text"))
            role = "user" if kind == "UserMessage" else "system"
            messages.append({"role": role, "content": text and text[1]})
    return messages


def _reply(body: str) -> Fields:
    head, _, rest = body.partition(", textContent=")
    text, *after = _TEXT_END.split(rest, maxsplit=1)
    _, *fields = _CALL.split(head)
    calls = [
        {"id": id_, "name": name, "arguments": _opening_json(arguments)}
        for id_, name, arguments in zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    ]
    content = ("" if text == "null" else text) if after else None
    return {"role": "assistant", "content": content, "tool_calls": calls}


def _opening_json(text: str) -> Any:
    try:
        return decoded(text[: json.JSONDecoder().raw_decode(text)[1]])
    except (ValueError, RecursionError):
        return {} if text.startswith("]") else None


def _results(body: str) -> list[Fields]:
    listed, is_whole, _ = body.rpartition("]], messageType=")
    _, *fields = _RESULT.split(listed or body)
    results = [
        {"role": "tool", "tool_call_id": id_, "content": text}
        for id_, text in zip(fields[::2], fields[1::2], strict=True)
    ]
    if results and not is_whole:
        results[-1]["content"] = None
    return results
