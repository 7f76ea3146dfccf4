"""LangSmith's OpenTelemetry exporter: a run's inputs and outputs, as JSON objects."""

from typing import Any

from spanjury_collector.sql.keys import Role
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_list, dig
from spanjury_evaluator.traces.dialects.langfuse import Langfuse
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.messages import read_messages


class LangSmith(Langfuse):
    """Its payloads are read as Langfuse's are, and may have come through Langfuse."""

    name = "LangSmith"

    def role(self) -> Role | None:
        is_search = self.get("langsmith.span.kind") == "retriever"  # which it calls `embeddings`
        return "retrieval" if is_search else super().role()

    def input(self) -> Any:
        return _unwrapped(structure(self.get("gen_ai.prompt")) or super().input(), "input")

    def output(self) -> Any:
        return _unwrapped(structure(self.get("gen_ai.completion")) or super().output(), "output")

    def read_reply(self) -> list[Message]:
        batches = as_list(dig(self.output(), "generations"))
        said = [dig(each, "message") or dig(each, "text") for b in batches for each in as_list(b)]
        return read_messages({"messages": said}, "assistant") or super().read_reply()

    def arguments(self) -> Any:
        return self.input()


def _unwrapped(value: Any, key: str) -> Any:
    """It puts under this key whatever a function took or gave, unless that was a dict."""
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value
