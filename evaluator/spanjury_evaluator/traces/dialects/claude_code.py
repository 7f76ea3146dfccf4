"""Claude Code, which the Claude Agent SDK runs. Most of its content is in events and logs."""

import re
from collections.abc import Sequence
from typing import Any

from spanjury_collector.records import Span
from spanjury_collector.sql.keys import Role
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_text, decoded, first
from spanjury_evaluator.traces import usage
from spanjury_evaluator.traces.dialects.genai import UNEXPLAINED, GenAI

_ROLES: dict[str, Role] = {
    "claude_code.interaction": "agent",
    "claude_code.llm_request": "model",
    "claude_code.tool": "tool",
}
_HEADING = re.compile(r"\A\[TOOL (?:INPUT|RESULT): [^\n]*\]\n")

Attributes = dict[str, str]


class ClaudeCode(GenAI):
    name = "Claude Code"
    needs_neighbours = True

    _failure: str | None = None

    def meet(
        self, parent: GenAI | None, earlier: GenAI | None, children: Sequence[GenAI]
    ) -> Sequence[Span]:
        # A tool's input is logged on a span above it, and its outcome is on a span below it.
        self._logged: dict[str, Attributes] = getattr(parent, "_logged", {})
        for logged in self._events("tool_result"):
            self._logged[logged.get("tool_use_id", "")] = logged
        if self.role() == "tool":
            self.attributes = self._logged.get(self.tool_call_id() or "", {}) | self.attributes
            for child in children:
                if child.get("decision") == "reject":
                    self._failure = "permission denied"
                elif child.span.name == "claude_code.tool.execution":
                    self._failure = child.error()
        return ()

    def role(self) -> Role | None:
        is_own = self.span.name.startswith("claude_code.")
        return _ROLES.get(self.span.name) if is_own else super().role()

    def error(self) -> str | None:
        stated = (self.get("error") or UNEXPLAINED) if self.get("success") == "false" else None
        return super().error() or self._failure or stated

    def input(self) -> Any:
        return _shown(self.get("user_prompt")) or super().input()

    def output(self) -> Any:
        said = [logged.get("response") for logged in self._events("assistant_response")]
        return _shown(said[-1]) if said else super().output()

    def read_reply(self) -> list[Message]:
        text = _shown(self.get("response.model_output"))
        return super().read_reply() or ([Message(role="assistant", content=text)] if text else [])

    def model(self) -> str | None:
        return super().model() or self.get("model")

    def read_usage(self) -> usage.Counts:
        return super().read_usage() or usage.with_cache(usage.in_object(self.attributes))

    def tool_name(self) -> str | None:
        return super().tool_name() or self.get("tool_name")

    def tool_call_id(self) -> str | None:
        return super().tool_call_id() or self.get("tool_use_id")

    def arguments(self) -> Any:
        given = decoded(_shown(self.get("tool_input")))
        if given is None and (command := _shown(self.get("full_command"))):
            return {"command": command}
        return super().arguments() if given is None else given

    def result(self) -> str | None:
        outputs = (first(each, ("output", "content")) for each in self._events("tool.output"))
        return super().result() or _shown(self.get("new_context")) or as_text(next(outputs, None))

    def _events(self, name: str) -> list[Attributes]:
        named = (e for e in self.events if e.name.removeprefix("claude_code.") == name)
        return [event.attributes for event in named]


def _shown(text: str | None) -> str | None:
    return None if text in (None, "<REDACTED>") else _HEADING.sub("", text or "")
