"""Lists of chat messages, as OpenAI's files, LangChain and Ragas hold them."""

from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_evaluator.datasets import chat, values
from spanjury_evaluator.datasets.foreign.record import Fields, Notices, cannot_honour, structured
from spanjury_evaluator.domain.values import as_list, dig


class NoQuestion(BadValue):
    pass


def messages_in(value: Any) -> list[Fields] | None:
    """None unless the value is a list of messages."""
    items = structured(value)
    if isinstance(items, list) and items and all(map(chat.is_message, items)):
        return [chat.message(item) for item in items]
    return None


def last_turn(messages: list[Fields], notices: Notices) -> Fields:
    """A case of the last question. What comes before it is history, and what follows is right."""
    spoken = [message for message in messages if message["role"] != "system"]
    asked = [place for place, message in enumerate(spoken) if message["role"] == "user"]
    if not asked:
        raise NoQuestion("there is no message from the user")
    fields = question(spoken[asked[-1]]) | reply(spoken[asked[-1] + 1 :])
    if history := spoken[: asked[-1]]:
        fields["history"] = history
    # The agent has instructions of its own, and they are a part of what is tested.
    system = (_text(message) for message in messages if message["role"] == "system")
    notices.keep(fields, {"system": "\n".join(system)})
    return fields


def each_turn(messages: list[Fields], *, replies_are_right: bool) -> list[Fields]:
    asked = [place for place, message in enumerate(messages) if message["role"] == "user"]
    if not asked:
        raise NoQuestion("there is no message from the user")
    return [
        question(messages[start]) | reply(messages[start + 1 : end] if replies_are_right else [])
        for start, end in zip(asked, [*asked[1:], len(messages)], strict=True)
    ]


def question(message: Fields) -> Fields:
    files = [_file(part) for part in _parts(message) if "text" not in part]
    return {"userInput": _text(message), **({"attachments": files} if files else {})}


def reply(messages: list[Fields]) -> Fields:
    replies = [message for message in messages if message["role"] == "assistant"]
    fields: Fields = {}
    if texts := [text for text in map(_text, replies) if text]:
        fields["referenceOutput"] = texts[-1]
    calls = [call for message in replies for call in as_list(message.get("tool_calls"))]
    calls += [p for message in replies for p in _parts(message) if p.get("type") == "tool_use"]
    if calls:
        fields["expectedToolCalls"] = calls
    return fields


def _parts(message: Fields) -> list[Fields]:
    content = message["content"]
    parts = content if isinstance(content, list) else [content or ""]
    return [part if isinstance(part, dict) else {"text": part} for part in parts]


def _text(message: Fields) -> str:
    return "\n".join(values.text(part["text"]) for part in _parts(message) if "text" in part)


def _file(part: Fields) -> str:
    if audio := dig(part, "input_audio", "data"):
        return f"data:audio/{dig(part, 'input_audio', 'format') or 'wav'};base64,{audio}"
    places = (dig(part, "image_url", "url"), part.get("image_url"), dig(part, "file", "file_data"))
    for url in (*places, part.get("file_data"), part.get("file_url"), part.get("url")):
        if isinstance(url, str):
            return url
    raise cannot_honour(f"content: {part.get('type')}")
