"""OpenInference: messages flattened into indexed keys, beside raw `input.value` payloads."""

import re
from typing import Any

from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig, indexed
from spanjury_evaluator.traces import keys
from spanjury_evaluator.traces.dialects.adk import ADK_AGENT
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.dialects.payloads import (
    LANGCHAIN_CACHE_HIT,
    call_arguments,
    handled_error,
    structure,
    subgraph,
    tool_message,
    with_last_text,
)
from spanjury_evaluator.traces.messages import read_messages, result_text

_PYTHON_REPR = re.compile(r"[A-Z]\w+\(\w+=")
# Near the SDK's default limit of 128 attributes, the flattened messages may have been cut.
_CROWDED = 120
_LANGCHAIN_AGENT = re.compile(r'"lc_agent_name": ("(?:[^"\\]|\\.)+")')
_CREWAI_TOOL = re.compile(r"Tool Name: (.+)\nTool Arguments:")
_GRAPH_PATH = re.compile(r'"langgraph_checkpoint_ns": ("(?:[^"\\]|\\.)+")')


class OpenInference(GenAI):
    name = "OpenInference"

    def get(self, *names: str) -> str | None:
        for name in names:
            if name in self.attributes:
                return None if self.attributes[name] == keys.HIDDEN else self.attributes[name]
        return None

    def agent(self) -> str | None:
        if name := super().agent():
            return name
        metadata = self.attributes.get("metadata", "")
        if named := _LANGCHAIN_AGENT.search(metadata):
            return as_text(decoded(named[1]))
        if path := _GRAPH_PATH.search(metadata):
            return subgraph(as_text(decoded(path[1])))
        if self.span.name.startswith(ADK_AGENT):
            return self.span.name.removeprefix(ADK_AGENT).removesuffix("]")
        if self.span.scope.endswith("openai_agents"):
            return self.get("graph.node.id")
        # smolagents and CrewAI name the span after the agent. LangChain's "agent" spans are nodes.
        name, _, method = self.span.name.rpartition(".")
        return name if method in ("run", "_execute_core") and self.role() == "agent" else None

    def error(self) -> str | None:
        if self.get("openinference.span.kind") != "TOOL":
            return super().error()
        return super().error() or handled_error(tool_message(structure(self.get("output.value"))))

    def input(self) -> Any:
        value = self._payload("input")
        return super().input() if value is None else value

    def output(self) -> Any:
        value = self._payload("output")
        if isinstance(value, str) and _PYTHON_REPR.match(value):
            return None
        return super().output() if value is None else value

    def read_prompt(self) -> list[Message]:
        flattened = self._messages("llm.input_messages", "user")
        if flattened and len(self.attributes) < _CROWDED:
            return flattened
        raw = read_messages(structure(self.get("input.value")))
        return max(raw, flattened, key=len) or super().read_prompt()

    def read_reply(self) -> list[Message]:
        return (
            self._messages("llm.output_messages", "assistant")
            or read_messages(structure(self.get("output.value")), "assistant")
            or super().read_reply()
        )

    def tool_definitions(self) -> tuple[str, ...] | None:
        texts: list[str] = []
        while text := self.get(f"llm.tools.{len(texts)}.tool.json_schema"):
            texts.append(text)
        if texts and len(self.attributes) < _CROWDED:
            return tuple(texts)
        for request in (self.get(keys.REQUEST_PARAMETERS), self.get("input.value")):
            if request and '"tools"' in request and (tools := dig(decoded(request), "tools")):
                return (as_text(tools) or "",)
        return tuple(texts) or super().tool_definitions()

    def keeps_history(self) -> bool:
        request = decoded(self.get(keys.REQUEST_PARAMETERS))
        return bool(dig(request, "previous_response_id") or dig(request, "conversation"))

    def is_from_local_cache(self) -> bool:
        return bool(LANGCHAIN_CACHE_HIT.search(self.attributes.get("output.value", "")))

    def tool_name(self) -> str | None:
        """CrewAI offers `Get Order` to the model as `get_order`."""
        offered = _CREWAI_TOOL.match(self.attributes.get("tool.description", ""))
        return offered[1] if offered else super().tool_name()

    def may_be_waiting(self) -> bool:
        has_no_output = "input.value" in self.attributes and "output.value" not in self.attributes
        return has_no_output and self.span.scope.endswith("openai_agents")

    def tool_call_id(self) -> str | None:
        in_metadata = dig(decoded(self.get("metadata")), "lc_tool_call_id")
        return super().tool_call_id() or as_text(in_metadata)

    def arguments(self) -> Any:
        given = call_arguments(recorded := super().arguments())
        if given is recorded or not isinstance(given, list):
            return given
        schema = decoded(self.get("tool.parameters"))
        names, positional = dig(schema, "properties") or schema, as_list(recorded["args"])
        if not isinstance(names, dict) or len(names) < len(positional):
            return given
        return dict(zip(names, positional, strict=False)) | recorded["kwargs"]

    def result(self) -> str | None:
        value = structure(text := super().result())
        if message := tool_message(value):
            return result_text(message["content"])
        if isinstance(value, dict) and {"blocks", "tool_name"} <= value.keys():  # LlamaIndex
            return result_text(value["blocks"])
        if isinstance(value, dict) and self.span.scope.endswith("google_adk"):
            return as_text(value.get("response", value))
        return text

    def query(self) -> str | None:
        return super().query() or self.get("input.value")

    def documents(self) -> Any:
        found = [
            {
                key.removeprefix("document."): value
                for key, value in each.items()
                if value != keys.HIDDEN
            }
            for each in indexed(self.attributes, "retrieval.documents")
        ]
        empty = structure(self.get("output.value")) in ([], {"documents": []})
        return found if found or empty else super().documents()

    def _payload(self, side: str) -> Any:
        text = self.get(f"{side}.value")
        is_plain = self.get(f"{side}.mime_type") == "text/plain"
        return text if is_plain else with_last_text(structure(text))

    def _messages(self, prefix: str, role: str) -> list[Message]:
        messages, known = [], self.cache.flattened
        for flat in indexed(self.attributes, prefix):
            flat.setdefault("message.role", role)
            if (key := tuple(flat.items())) not in known:
                # A large image is hidden by default, and the text beside it is not.
                hidden = (name for name, value in flat.items() if value == keys.HIDDEN)
                is_shown = keys.HIDDEN not in flat.values() or all("image" in n for n in hidden)
                known[key] = read_messages(_message(flat)) if is_shown else []
            messages += known[key]
        return messages


def _message(flat: dict[str, str]) -> dict[str, Any]:
    parts = [
        {
            "type": part.get("message_content.type"),
            "text": part.get("message_content.text"),
            "url": part.get("message_content.image.image.url"),
        }
        for part in indexed(flat, "message.contents")
    ]
    calls = [
        {key.rpartition(".")[2]: value for key, value in call.items()}
        for call in indexed(flat, "message.tool_calls")
    ]
    content = flat.get("message.content", "")
    return {
        "role": flat["message.role"],
        "content": decoded(content) if content.startswith('[{"type": "text"') else content or parts,
        "tool_calls": calls,
        "tool_call_id": flat.get("message.tool_call_id"),
    }
