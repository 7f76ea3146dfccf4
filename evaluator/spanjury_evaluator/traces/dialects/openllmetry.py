"""OpenLLMetry: `traceloop.entity.*` envelopes and, until 2025, indexed prompts."""

from typing import Any

from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_text, decoded, dig, indexed
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.dialects.payloads import (
    call_arguments,
    handled_error,
    structure,
    subgraph,
    tool_message,
)
from spanjury_evaluator.traces.messages import read_messages, result_text


class OpenLLMetry(GenAI):
    name = "OpenLLMetry"

    def agent(self) -> str | None:
        is_agent = self.get("traceloop.span.kind") == "agent"
        return (
            super().agent()
            or (self.get("traceloop.entity.name") if is_agent else None)
            or subgraph(self.get("traceloop.association.properties.langgraph_checkpoint_ns"))
        )

    def error(self) -> str | None:
        if self.get("traceloop.span.kind") != "tool":
            return super().error()
        return super().error() or handled_error(tool_message(self.output()))

    def input(self) -> Any:
        value = decoded(self.get("traceloop.entity.input"))
        return _unwrapped(value, "inputs") if value is not None else super().input()

    def output(self) -> Any:
        value = decoded(self.get("traceloop.entity.output"))
        return _unwrapped(value, "outputs", "output") if value is not None else super().output()

    def read_prompt(self) -> list[Message]:
        return super().read_prompt() or self._messages("gen_ai.prompt", "user")

    def read_reply(self) -> list[Message]:
        return super().read_reply() or self._messages("gen_ai.completion", "assistant")

    def tool_definitions(self) -> tuple[str, ...] | None:
        if "llm.request.functions.0.name" not in self.attributes:
            return super().tool_definitions()
        return (as_text(indexed(self.attributes, "llm.request.functions")) or "",)

    def tool_call_id(self) -> str | None:
        in_envelope = dig(super().arguments(), "kwargs", "tool_call_id")
        return super().tool_call_id() or as_text(in_envelope)

    def arguments(self) -> Any:
        value = super().arguments()
        if dig(value, "input_str") is None:
            return call_arguments(value)
        return value["input_str"] if value.get("inputs") is None else value["inputs"]

    def result(self) -> str | None:
        message = tool_message(value := self.output())
        return result_text(message["content"]) if message else as_text(value)

    def query(self) -> str | None:
        return super().query() or as_text(dig(self.input(), "query"))

    def documents(self) -> Any:
        return super().documents() or self.output()

    def _messages(self, prefix: str, role: str) -> list[Message]:
        return read_messages([_message(flat, role) for flat in indexed(self.attributes, prefix)])


def _unwrapped(value: Any, *names: str) -> Any:
    """LangChain's callbacks put the value beside their own `kwargs`."""
    if dig(value, "kwargs") is None:
        return value
    return next((value[name] for name in names if name in value), value)


def _message(flat: dict[str, str], role: str) -> dict[str, Any]:
    parts = structure(flat.get("content"))
    typed = isinstance(parts, list) and any(dig(part, "type") == "text" for part in parts)
    content = parts if typed else flat.get("content")
    return {"role": role, **flat, "content": content, "tool_calls": indexed(flat, "tool_calls")}
