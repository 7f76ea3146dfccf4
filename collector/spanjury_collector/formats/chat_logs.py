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
    **dict.fromkeys(("助手", "客服", "机器人", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_call_output"), "tool"),
}
_ROLE_KEYS = ("role", "from", "speaker", "sender", "角色", "type")
_CONTENT_KEYS = ("content", "value", "text", "message", "data", "内容")
_OTHER_LISTS = ("conversation", "conversations", "history")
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


def normalised(message: Any, index: int) -> Iterator[Message]:
    """In today's OpenAI shape, also from its other ones, ShareGPT's and Anthropic's."""
    if isinstance(message, dict) and message.get("type") == "reasoning":
        return
    if not isinstance(message, dict) or not (role := _role(message)):
        raise BadValue(
            "message {number} has the role {role}, and not system, user, assistant or tool",
            number=index + 1,
            role=as_json(first(message, *_ROLE_KEYS) if isinstance(message, dict) else None)[:50],
        )
    if "role" not in message or "content" not in message:
        message = _respelt(message)
    message = {key: value for key, value in message.items() if value is not None} | {"role": role}
    calls = list(decoded(message.pop("tool_calls", None)) or ())
    if function := message.pop("function_call", None):
        calls.append({"type": "function", "function": function})
    results = []
    if isinstance(content := message.get("content"), list):
        message["content"] = []
        for block in content:
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "tool_use":
                calls.append(block)
            elif kind == "tool_result":
                results.append(block | {"role": "tool", "tool_call_id": block.get("tool_use_id")})
            else:
                message["content"].append(block)
    yield from results
    if message.get("content") or not results:
        yield message | {"tool_calls": calls} if calls else message


def _respelt(message: Message) -> Message:
    if message.get("type") == "function_call":  # an item of the Responses API
        return {"tool_calls": [{"id": message.get("call_id"), "function": message}]}
    if message.get("from") == "function_call":
        called = decoded(message.get("value"))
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
