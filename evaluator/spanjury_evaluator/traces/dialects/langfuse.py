"""The Langfuse SDK: everything is JSON under `langfuse.observation.*`."""

from datetime import datetime
from typing import Any

from spanjury_collector.sql.keys import Role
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

_OUTPUT = "langfuse.observation.output"


class Langfuse(GenAI):
    name = "Langfuse"

    def role(self) -> Role | None:
        """Its LangChain handler once had no type for a tool. Only its message shows it."""
        role = super().role()
        if role or '"tool_call_id"' not in self.attributes.get(_OUTPUT, ""):
            return role
        return "tool" if tool_message(self.output()).get("name") == self.span.name else None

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
        value = structure(self.get(_OUTPUT, "langfuse.trace.output"))
        return None if _are_bare_requests(value) else value

    def read_prompt(self) -> list[Message]:
        given = self.input()
        if isinstance(given, list):
            given = [each for each in given if not _definition(each)]
        return _messages(given, "user")

    def read_reply(self) -> list[Message]:
        value = self.output()
        if value is None and (requests := structure(self.get(_OUTPUT))):
            value = {"role": "assistant", "tool_calls": requests}
        return _messages(value, "assistant")

    def tool_definitions(self) -> tuple[str, ...] | None:
        given = self.input()
        tools = dig(given, "tools") or [*filter(None, map(_definition, as_list(given)))]
        return (as_text(tools) or "",) if tools else super().tool_definitions()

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
        value = self.output()
        if message := tool_message(value):
            return result_text(message["content"])
        return super().result() or as_text(value)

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
    messages = read_messages([*map(_with_requests, as_list(value))], role)
    if messages or (text := as_text(value)) is None:
        return messages
    return [Message(role=role, content=text)]


def _with_requests(message: Any) -> Any:
    """Its integrations leave a model's requests where the vendor's client had put them."""
    if not isinstance(message, dict) or message.get("tool_calls"):
        return message
    fields = message.get("additional_kwargs") or message
    requests = dig(fields, "tool_calls") or as_list(dig(fields, "function_call"))
    return message | {"tool_calls": requests} if requests else message


def _are_bare_requests(value: Any) -> bool:
    """What it keeps of a reply from Vercel's SDK that has no text."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and {"toolCallId", "toolName"} <= first.keys()
