"""Spring AI and Spring AI Alibaba, written from their attribute tables."""

import re
from typing import Any

from spanjury_collector.sql.keys import Role
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_text, decoded
from spanjury_evaluator.traces.dialects.genai import GenAI

_STATE_ENTRY = re.compile(r"(?:^|; )(\w+)=")


class Spring(GenAI):
    name = "Spring AI"

    def role(self) -> Role | None:
        writes = self.get("db.operation.name") in ("add", "delete")
        return None if writes else super().role()

    def input(self) -> Any:
        return super().input() or self._state("gen_ai.prompt")

    def output(self) -> Any:
        return super().output() or self._state("gen_ai.completion")

    def read_reply(self) -> list[Message]:
        # `gen_ai.prompt` joins the texts with no roles, so only the completion can be read.
        text = self.get("gen_ai.completion") if self.role() == "model" else None
        return super().read_reply() or ([Message(role="assistant", content=text)] if text else [])

    def result(self) -> str | None:
        return as_text(decoded(super().result()))

    def query(self) -> str | None:
        return self.get("db.vector.query.content")

    def documents(self) -> Any:
        return decoded(self.get("db.vector.query.response.documents"))

    def _state(self, key: str) -> dict[str, str] | None:
        """Graph and node spans hold the graph's state as `key=value; `."""
        _, *fields = _STATE_ENTRY.split((self.get(key) or "").rstrip().removesuffix(";"))
        return dict(zip(fields[::2], fields[1::2], strict=True)) or None
