"""Google ADK's own spans: Gemini's requests and responses under `gcp.vertex.agent.*`."""

from functools import cached_property
from typing import Any

from spanjury_collector.records import Event
from spanjury_collector.sql.keys import Role
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig
from spanjury_evaluator.traces import usage
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.messages import last_text, read_messages

ADK_AGENT = "agent_run ["  # and the agent's name: its span in ADK 1.0 and in OpenInference
_NOT_RECORDED = ("{}", "<not specified>", '{"result": "<not specified>"}', "<not serializable>")


class Adk(GenAI):
    name = "Google ADK"

    def role(self) -> Role | None:
        if self.span.name == "call_llm":
            return "model"
        return "agent" if self.span.name.startswith(ADK_AGENT) else super().role()

    def agent(self) -> str | None:
        if self.span.name.startswith(ADK_AGENT):
            return self.span.name.removeprefix(ADK_AGENT).removesuffix("]")
        return super().agent()

    def read_prompt(self) -> list[Message]:
        return read_messages(dig(self._request, "contents")) or super().read_prompt()

    def read_reply(self) -> list[Message]:
        return read_messages(dig(self._response, "content"), "assistant") or super().read_reply()

    def event_message(self, event: Event, role: str) -> dict[str, Any]:
        """Its logs hold a Gemini message with its own role, and call every one the user's."""
        content = dig(decoded(event.attributes.get("body")), "content")
        if isinstance(content, dict):
            return {"role": role} | content
        return {} if content == "<elided>" else super().event_message(event, role)

    def instructions(self) -> str | None:
        stated = dig(self._request, "config", "system_instruction")
        parts = dig(stated, "parts") or stated
        text = parts and last_text(read_messages({"role": "system", "parts": parts}), "system")
        return text or super().instructions()

    def tool_definitions(self) -> tuple[str, ...] | None:
        tools = as_list(dig(self._request, "config", "tools"))
        declared = (as_text(dig(tool, "function_declarations")) for tool in tools)
        return tuple(filter(None, declared)) or super().tool_definitions()

    def read_usage(self) -> usage.Counts:
        # Before ADK 2 the attributes left out cached and thinking tokens.
        return usage.in_object(dig(self._response, "usage_metadata")) | super().read_usage()

    def tool_call_id(self) -> str | None:
        stated = super().tool_call_id()
        return None if stated in _NOT_RECORDED else stated

    def arguments(self) -> Any:
        text = self.get("gcp.vertex.agent.tool_call_args")
        # With content capture off, both the arguments and the response are "{}".
        is_hidden = text == "{}" == self.get("gcp.vertex.agent.tool_response")
        return super().arguments() if text is None or is_hidden else decoded(text)

    def result(self) -> str | None:
        text = super().result()
        return None if text in _NOT_RECORDED else as_text(decoded(text))

    @cached_property
    def _request(self) -> Any:
        return decoded(self.get("gcp.vertex.agent.llm_request"))

    @cached_property
    def _response(self) -> Any:
        return decoded(self.get("gcp.vertex.agent.llm_response"))
