"""Strands Agents: content in span events, as Bedrock's content blocks."""

from typing import Any

from spanjury_collector.records import Event
from spanjury_evaluator.domain.values import decoded, first
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.messages import result_text


class Strands(GenAI):
    name = "Strands"

    def output(self) -> Any:
        answer = super().output()
        return answer and answer.removesuffix("\n")

    def event_message(self, event: Event, role: str) -> dict[str, Any]:
        text = first(event.attributes, ("content", "message"))
        blocks = structure(text)
        # The agent's answer is plain text, even where it looks like JSON.
        plain = role == "assistant" and self.get("gen_ai.operation.name") == "invoke_agent"
        return {"role": role, "content": text if plain else blocks}

    def arguments(self) -> Any:
        stated = super().arguments()
        return (
            decoded(self._in_event("gen_ai.tool.message", "content")) if stated is None else stated
        )

    def result(self) -> str | None:
        return result_text(decoded(super().result() or self._in_event("gen_ai.choice", "message")))

    def _in_event(self, name: str, key: str) -> str | None:
        return next((e.attributes.get(key) for e in self.events if e.name == name), None)
