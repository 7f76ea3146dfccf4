"""A case's history, from the ways that people and tools write chat messages."""

import re
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_evaluator.datasets import values
from spanjury_evaluator.datasets.formats.source import plain
from spanjury_evaluator.domain.text import show
from spanjury_evaluator.domain.values import as_list, decoded

_SPELLINGS = {
    "user": "user human customer q 用户 客户 顾客 问",
    "assistant": "assistant ai model bot agent gpt a 助手 客服 机器人 智能体 模型 答",
    "system": "system developer 系统",
    "tool": "tool function tool_response observation 工具",
}
ROLES = {way: role for role, ways in _SPELLINGS.items() for way in ways.split()}
_SPEAKER = re.compile(rf"^[ \t]*({'|'.join(ROLES)})[ \t]*[:：]", re.IGNORECASE | re.MULTILINE)


def history(value: Any) -> list[dict[str, Any]]:
    """From a list of messages, or from lines such as "user: Hello"."""
    if isinstance(value, str) and _SPEAKER.match(value.strip()):
        _, *said = _SPEAKER.split(value.strip())
        value = [{who: text.strip()} for who, text in zip(said[::2], said[1::2], strict=True)]
    return [each for item in values.items(value) for each in _messages(item)]


def _messages(item: Any) -> list[dict[str, Any]]:
    if isinstance(item, dict) and item and all(key.lower() in ROLES for key in item):
        return [message({"role": who, "content": text}) for who, text in item.items()]
    if isinstance(item, str) and _SPEAKER.match(item):
        return history(item)
    return [message(item)]


def _unwrapped(item: Any) -> dict[str, Any]:
    """With `role` and `content`, however LangChain or ShareGPT writes them."""
    if isinstance(item, list | tuple) and len(item) == 2 and str(item[0]).lower() in ROLES:
        return {"role": item[0], "content": item[1]}
    if not isinstance(item, dict):
        return {}
    if "from" in item and "value" in item:
        return _unwrapped({"role": item["from"], "content": item["value"]})
    if item.get("role") in ("tool_call", "function_call"):  # ms-swift's and ShareGPT's
        calls = as_list(decoded(item.get("content")))
        if all(isinstance(call, dict) for call in calls):
            return {"role": "assistant", "tool_calls": calls}
    if isinstance(inner := item.get("data"), dict):
        return {"role": item.get("type")} | inner
    if isinstance(inner := item.get("kwargs"), dict) and isinstance(item.get("id"), list):
        return {"role": "".join(map(str, item["id"][-1:])).removesuffix("Message")} | inner
    called = {"tool_calls": [call]} if (call := item.get("function_call")) else {}
    return {"role": item.get("type")} | item | called


def is_message(item: Any) -> bool:
    item = _unwrapped(item)
    return isinstance(item.get("role"), str) and ("content" in item or bool(item.get("tool_calls")))


def message(item: Any) -> dict[str, Any]:
    """One message in OpenAI's shape."""
    if not is_message(item):
        raise BadValue(
            "{item} is not a message, such as {example}",
            item=show(plain(item)),
            example='{"role": "user", "content": "..."}',
        )
    item = _unwrapped(item)
    who = item["role"]
    if (role := ROLES.get(who.strip().lower())) is None:
        raise BadValue("unknown role {role}; use user, assistant, system or tool", role=show(who))
    content = item.get("content")
    is_text = content is not None and not isinstance(content, list)
    return {
        "role": role,
        "content": values.text(content) if is_text else plain(content),
        **{
            key: plain(item[key]) for key in ("name", "tool_calls", "tool_call_id") if item.get(key)
        },
    }
