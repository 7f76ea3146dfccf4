"""The Vercel AI SDK's `ai.*` attributes, up to version 6."""

from typing import Any

from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_text, decoded, dig
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.messages import read_messages


class Vercel(GenAI):
    name = "Vercel AI"

    def read_prompt(self) -> list[Message]:
        if messages := self.get("ai.prompt.messages"):
            return self.cache.read(messages)
        value = decoded(self.get("ai.prompt"))
        prompt: Any = dig(value, "prompt") or value
        return (
            [Message(role="user", content=prompt)]
            if isinstance(prompt, str)
            else read_messages(prompt)
        )

    def read_reply(self) -> list[Message]:
        text = self.get("ai.response.text", "ai.response.object")
        calls = decoded(self.get("ai.response.toolCalls"))
        if text is None and calls is None:
            return []
        return read_messages({"role": "assistant", "content": text, "tool_calls": calls})

    def result(self) -> str | None:
        return as_text(decoded(super().result()))
