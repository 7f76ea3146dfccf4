"""The ways in which people log a chat, brought into OpenAI's shape."""

import re
from collections.abc import Iterator
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_collector.formats.values import Record, as_json, decoded, first

SESSION_KEYS = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id")

_ROLES = {
    **dict.fromkeys(("system", "developer", "系统"), "system"),
    **dict.fromkeys(("user", "human", "customer", "用户", "客户"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "bot", "agent"), "assistant"),
    **dict.fromkeys(("助手", "客服", "机器人", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("tool_response", "function_response"), "tool"),
    **dict.fromkeys(("tool", "function", "observation", "function_call_output"), "tool"),
}
_ROLE_KEYS = ("role", "from", "speaker", "sender", "角色", "type")
_CONTENT_KEYS = ("content", "value", "text", "message", "data", "内容")
_OTHER_LISTS = ("conversation", "conversations", "history", "contents")
_NOT_SPOKEN = ("isMeta", "is_meta", "isSidechain", "is_sidechain")  # in Claude Code's logs
_CALL_ROLES = ("function_call", "tool_call")
_WORD_BREAK = re.compile(r"[\s-]+|(?<=[a-z])(?=[A-Z])")

Message = Record


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return "role" in value or bool(_role(value) and value.keys() & _CONTENT_KEYS)


def as_row(record: Record) -> Message:
    """With headings in snake case, so that `Session ID` is `session_id`."""
    return {_WORD_BREAK.sub("_", key.strip()).lower(): cell for key, cell in record.items()}


def session_of(row: Message) -> Any:
    return first(row, *SESSION_KEYS, "chat_id", "session", "会话id", "会话编号")


def holds_messages(record: Record) -> bool:
    return isinstance(record.get("messages"), list | str) or _other_list(record) is not None


def messages_of(record: Record) -> list[Any]:
    """A log of requests has the reply beside the messages."""
    listed = decoded(record["messages"]) if "messages" in record else _other_list(record)
    if not isinstance(listed, list):
        raise BadValue("`messages` is not a list of messages")
    reply = first(record, "response", "reply", "answer")
    if not reply or (listed and isinstance(listed[-1], dict) and _role(listed[-1]) == "assistant"):
        return listed
    match decoded(reply):
        case {"choices": [{"message": message}, *_]} | ({"role": _} as message):
            return [*listed, message]
    return [*listed, {"role": "assistant", "content": reply}] if isinstance(reply, str) else listed


def numbered_messages(listed: list[Any]) -> list[tuple[int, Message]]:
    """Each after its place in the list. A reply that was logged in pieces is one message."""
    found: list[tuple[int, Message]] = []
    reply: Message | None = None
    for index, item in enumerate(listed):
        for message in _normalised(item, index):
            if reply and message["role"] == "assistant":
                is_next_call = found[-1][1] is reply and first(item, *_ROLE_KEYS) in _CALL_ROLES
                if is_next_call or _are_blocks_of_one(reply, message):
                    _extend(reply, message)
                    continue
            if message["role"] != "tool":
                reply = message if message["role"] == "assistant" else None
            found.append((index, message))
    return found


def _are_blocks_of_one(reply: Message, piece: Message) -> bool:
    """Claude Code writes a line for each block of a reply, under the reply's id."""
    has_id = str(reply.get("id")).startswith("msg_") and reply["id"] == piece.get("id")
    return has_id and all(isinstance(each.get("content"), list) for each in (reply, piece))


def _extend(reply: Message, piece: Message) -> None:
    for key in ("content", "tool_calls"):
        if isinstance(more := piece.get(key), list) and isinstance(reply.setdefault(key, []), list):
            reply[key] += more
    if "usage" in piece:  # each piece has the usage so far
        reply["usage"] = piece["usage"]


def _normalised(message: Any, index: int) -> Iterator[Message]:
    """In today's OpenAI shape, also from its other ones and from other vendors'."""
    if isinstance(message, dict) and (
        message.get("type") == "reasoning" or any(message.get(key) is True for key in _NOT_SPOKEN)
    ):
        return
    if not isinstance(message, dict) or not (role := _role(message)):
        raise BadValue(
            "message {number} has the role {role}, and not system, user, assistant or tool",
            number=index + 1,
            role=as_json(first(message, *_ROLE_KEYS) if isinstance(message, dict) else None)[:50],
        )
    if "role" not in message or "content" not in message or message["role"] in _CALL_ROLES:
        message = _respelt(message)
    message = {key: value for key, value in message.items() if value is not None} | {"role": role}
    calls = list(decoded(message.pop("tool_calls", None)) or ())
    if function := message.pop("function_call", None):
        calls.append({"type": "function", "function": function})
    results = []
    if isinstance(content := message.get("content"), list):
        message["content"] = []
        for block in content:
            if call := _call_in(block):
                calls.append(call)
            elif result := _result_in(block):
                results.append(result | {"role": "tool"})
            else:
                message["content"].append(block)
    yield from results
    if message.get("content") or not results:
        yield message | {"tool_calls": calls} if calls else message


def _call_in(block: Any) -> Record | None:
    """From a block of Anthropic's, Gemini's, Bedrock's or Vercel's."""
    match block:
        case {"type": "tool_use" | "tool_call"}:
            return dict(block)
        case {"functionCall": dict(call)} | {"function_call": dict(call)}:
            return call
        case {"toolUse": dict(call)}:
            return {"id": call.get("toolUseId")} | call
        case {"type": "tool-call", "toolName": name}:
            given = first(block, "input", "args")
            return {"id": block.get("toolCallId"), "name": name, "input": given}
    return None


def _result_in(block: Any) -> Record | None:
    match block:
        case {"type": "tool_result"}:
            return {**block, "tool_call_id": block.get("tool_use_id")}
        case {"type": "tool_call_response"}:
            return {"tool_call_id": block.get("id"), "content": first(block, "response", "result")}
        case {"functionResponse": dict(given)} | {"function_response": dict(given)}:
            known = {"tool_call_id": given.get("id"), "name": given.get("name")}
            return known | {"content": given.get("response")}
        case {"toolResult": dict(given)}:
            return given | {"tool_call_id": given.get("toolUseId")}
        case {"type": "tool-result"}:
            output, failed = first(block, "output", "result"), block.get("isError")
            if isinstance(output, dict) and output.keys() == {"type", "value"}:
                output, failed = output["value"], str(output["type"]).startswith("error")
            return {"tool_call_id": block.get("toolCallId"), "content": output, "is_error": failed}
    return None


def _respelt(message: Message) -> Message:
    if isinstance(message.get("parts"), list):
        return {("content" if key == "parts" else key): value for key, value in message.items()}
    if message.get("type") == "function_call":  # an item of the Responses API
        return {"tool_calls": [{"id": message.get("call_id"), "function": message}]}
    if first(message, "role", "from") in _CALL_ROLES:
        called = decoded(first(message, "content", "value"))
        return {"tool_calls": called if isinstance(called, list) else [called]}
    content = first(message, *_CONTENT_KEYS, "output")
    if isinstance(content, dict) and "content" in content:  # an envelope, such as LangChain's
        return content
    return {"content": content, "tool_call_id": message.get("call_id")} | message


def _role(message: Message) -> str | None:
    return _ROLES.get(str(first(message, *_ROLE_KEYS)).strip().lower())


def _other_list(record: Record) -> list[Any] | None:
    lists = (decoded(record[key]) for key in _OTHER_LISTS if key in record)
    return next((it for it in lists if isinstance(it, list) and it and is_message(it[0])), None)
