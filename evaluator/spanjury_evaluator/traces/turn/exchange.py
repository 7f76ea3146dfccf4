"""What the user said and what the agent answered. Frameworks' root spans often mislead."""

from typing import Any

from spanjury_evaluator.domain.messages import Attachment, Message
from spanjury_evaluator.domain.values import as_list, as_text, dig
from spanjury_evaluator.traces.attachments import kept
from spanjury_evaluator.traces.dialects.payloads import call_arguments
from spanjury_evaluator.traces.messages import (
    last_text,
    newest_from_user,
    read_messages,
    users_words,
)
from spanjury_evaluator.traces.tree import Node
from spanjury_evaluator.traces.turn.tools import ToolRun

_QUESTION_KEYS = ("question", "query", "input", "user_input", "task", "message", "text", "prompt")
_ANSWER_KEYS = ("answer", "output", "response", "reply", "final_output", "result", "content", "raw")


def question(enclosing: list[Node], calls: list[Node]) -> str | None:
    """From the spans that cover the turn, outermost first, or else from the first model call."""
    unread: list[str] = []
    for node in enclosing:
        value = call_arguments(node.read.input())
        if (text := _text_in(value, "user", _QUESTION_KEYS)) is not None:
            return text
        values = value.values() if isinstance(value, dict) else as_list(value)
        held = [_text_in(each, "user", _QUESTION_KEYS) for each in values]
        unread = unread or [text for text in held if text]
    sent = users_words(_prompt(calls[0])) if calls else None
    if sent is None and calls and isinstance(given := calls[0].read.input(), str):
        sent = given
    if sent is None:
        return unread[0] if len(unread) == 1 else None
    # A template may wrap the user's text, which is then the argument that shows in it.
    return max((text for text in unread if text in sent), key=len, default=sent)


def attachments(spans: list[Node]) -> tuple[Attachment, ...]:
    """The files in the user's newest messages. Of several records, one with the bytes wins."""
    found: list[Attachment] = []
    for prompt in map(_prompt, spans):
        if not [message for message in prompt or () if message.attachments]:
            continue
        files = [file for message in newest_from_user(prompt) for file in message.attachments]
        if files and not any(file.data for file in found):
            found = [*map(kept, files)]
    return tuple(found)


def states_question(node: Node) -> bool:
    return _text_in(node.read.input(), "user", _QUESTION_KEYS) is not None


def answer(enclosing: list[Node], calls: list[Node], tools: list[ToolRun]) -> str | None:
    unread = None
    for node in enclosing:
        value = node.read.output()
        if (text := _text_in(value, "assistant", _ANSWER_KEYS)) is not None:
            return text
        if (structured := dig(value, "structured_response")) is not None:  # LangChain
            return as_text(structured)
        unread = unread or (value if dig(value, "messages") is None else None)
    reply = calls[-1].known(lambda read: read.reply) if calls else None
    return last_text(reply, "assistant") or as_text(unread) or _structured(reply, tools)


def _structured(reply: list[Message] | None, tools: list[ToolRun]) -> str | None:
    """The answer that a last reply gives as a request, which no tool ran."""
    ran = {call.name for call in tools}
    requests = (request for message in reply or () for request in message.tool_calls)
    return next(
        (as_text(r.arguments) for r in requests if r.names_a_class and r.name not in ran), None
    )


def _prompt(call: Node) -> list[Message] | None:
    return call.known(lambda read: read.prompt)


def _text_in(value: Any, role: str, keys: tuple[str, ...]) -> str | None:
    if isinstance(value, str):
        return value
    for key in keys:
        if isinstance(text := dig(value, key), str):
            return text
    messages = read_messages(value, role)
    if role == "user":
        return users_words(messages)
    said = [message for message in messages if message.role == role]
    return said[-1].content if said and not said[-1].tool_calls else None
