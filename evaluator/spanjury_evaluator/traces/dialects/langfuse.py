"""The Langfuse SDK: everything is JSON under `langfuse.observation.*`."""

from datetime import datetime
from typing import Any

from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig
from spanjury_evaluator.traces import keys
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.dialects.payloads import (
    LANGCHAIN_CACHE_HIT,
    call_arguments,
    handled_error,
    structure,
    tool_message,
)
from spanjury_evaluator.traces.messages import read_messages, result_text


class Langfuse(GenAI):
    name = "Langfuse"

    def agent(self) -> str | None:
        is_agent = self.get("langfuse.observation.type") == "agent"
        return super().agent() or (self.span.name if is_agent else None)

    def error(self) -> str | None:
        if error := super().error():
            return self.get(keys.STATUS_MESSAGE) or error
        is_tool = self.get("langfuse.observation.type") == "tool"
        return handled_error(tool_message(self.output())) if is_tool else None

    def input(self) -> Any:
        return structure(self.get("langfuse.observation.input", "langfuse.trace.input"))

    def output(self) -> Any:
        return structure(self.get("langfuse.observation.output", "langfuse.trace.output"))

    def read_prompt(self) -> list[Message]:
        given = self.input()
        if isinstance(given, list):
            given = [each for each in given if not _definition(each)]
        return _messages(given, "user")

    def read_reply(self) -> list[Message]:
        return _messages(self.output(), "assistant")

    def tool_definitions(self) -> tuple[str, ...] | None:
        given = self.input()
        tools = dig(given, "tools") or [*filter(None, map(_definition, as_list(given)))]
        return (as_text(tools) or "",) if tools else None

    def is_from_local_cache(self) -> bool:
        return bool(LANGCHAIN_CACHE_HIT.search(self.attributes.get(keys.USAGE_OBJECT, "")))

    def first_token_ns(self) -> int | None:
        try:
            moment = datetime.fromisoformat(decoded(self.get(keys.FIRST_TOKEN_TIME)))
            return round(moment.timestamp() * 1e6) * 1000
        except (TypeError, ValueError, OverflowError):
            return None

    def arguments(self) -> Any:
        return call_arguments(super().arguments())

    def result(self) -> str | None:
        message = tool_message(self.output())
        return result_text(message["content"]) if message else super().result()

    def query(self) -> str | None:
        arguments = self.arguments()
        values = arguments.values() if isinstance(arguments, dict) else as_list(arguments)
        texts = (value for value in [dig(arguments, "query"), *values] if isinstance(value, str))
        return next(texts, None)

    def documents(self) -> Any:
        stated = super().documents()
        return self.output() if stated is None else stated


def _definition(message: Any) -> Any:
    """Its LangChain handler lists the tools that were offered as messages, after the real ones."""
    content = dig(message, "content")
    is_tool = dig(content, "type") == "function" or dig(content, "input_schema")
    return content if is_tool and message.get("role") == "tool" else None


def _messages(value: Any, role: str) -> list[Message]:
    """A streamed answer is bare text, which may itself be JSON."""
    text = as_text(value)
    return [] if text is None else read_messages(value, role) or [Message(role=role, content=text)]
