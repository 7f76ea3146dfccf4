"""OpenTelemetry's GenAI conventions. The other dialects say only how they differ from these."""

import re
from collections.abc import Sequence
from typing import Any

from spanjury_collector.records import Event, Span
from spanjury_collector.sql.keys import NAMED_ROLES, ROLES, Role
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.values import (
    as_count,
    as_list,
    as_number,
    as_text,
    decoded,
    dig,
    shallow,
)
from spanjury_evaluator.traces import keys
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.messages import PromptCache, last_text, read_messages

UNEXPLAINED = "failed"

_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}


_FINISH_IN_JSON = re.compile(r'"\w+_reason": ?"([\w-]+)"')
_FINISH_REASONS = {
    **dict.fromkeys(("tool_call", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("safety", "content_filtered"), "content_filter"),
}
# Only these are kept, since libraries record addresses and headers among a call's parameters.
_PARAMETERS = (
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("seed", "stop", "stop_sequences", "frequency_penalty", "presence_penalty"),
    *("reasoning_effort", "tool_choice", "parallel_tool_calls", "response_format"),
)
# In reverse, so that the first of several keys for one count wins.
_TOKEN_KEYS = [(key, name) for name, some in keys.TOKENS.items() for key in reversed(some)]
_PARAMETER_KEYS = [(f"gen_ai.request.{name}", name) for name in _PARAMETERS]
# Frameworks raise these to wait for a person, or to go to another agent. They are not failures.
_PAUSES = re.compile(
    r"(?:\w+\.)*(?:GraphInterrupt|NodeInterrupt|ApprovalRequired)\b|[(\[]Interrupt\("
)
_JUMPS = re.compile(r"(?:\w+\.)*ParentCommand\b|Command\(graph=")


class GenAI:
    """What one span says. A fact that it does not state is None."""

    name = "OpenTelemetry GenAI"

    def __init__(self, span: Span, logged: Sequence[Event], cache: PromptCache) -> None:
        self.cache = cache
        self.span = span
        self.events = (*span.events, *logged) if logged else span.events
        self._prompt: list[Message] | None = None
        self._reply: list[Message] | None = None
        self.attributes = span.attributes
        for event in self.events:
            if event.name == keys.DETAILS_EVENT:
                self.attributes = event.attributes | self.attributes

    def get(self, *names: str) -> str | None:
        attributes = self.attributes
        for name in names:
            if name in attributes:
                return attributes[name]
        return None

    def role(self) -> Role | None:
        for part, named in NAMED_ROLES:
            if part in self.span.name:
                return named
        for key, roles in ROLES.items():
            if key in self.attributes and (role := roles.get(self.attributes[key])):
                # ADK adds a span that sums up the tool calls which ran side by side.
                is_summary = self.attributes.get("gen_ai.tool.name") == "(merged tools)"
                return None if is_summary else role
        return None

    def agent(self) -> str | None:
        """The agent that the span says it belongs to."""
        for key in keys.AGENT_NAME:
            if key in self.attributes and (name := self.attributes[key]):
                return name
        is_named = self.span.name.startswith("invoke_agent ")
        return self.span.name.removeprefix("invoke_agent ") if is_named else None

    def pause(self) -> str | None:
        """The exception's text, if the span ended in order to wait for a person."""
        return self._raised(_PAUSES)

    def _raised(self, pattern: re.Pattern[str]) -> str | None:
        stated = self.span.status_message or self.attributes.get(keys.STATUS_MESSAGE)
        if stated and pattern.match(stated):
            return stated
        for event in self.events:
            if pattern.match(kind := event.attributes.get("exception.type", "")):
                return event.attributes.get("exception.message") or kind
        kind = self.attributes.get(keys.ERROR_TYPE, "")
        return kind if kind and pattern.match(kind) else None

    def error(self) -> str | None:
        span, attributes = self.span, self.attributes
        if span.status != "Error" and keys.ERROR_TYPE not in attributes:
            for key, value in keys.FAILURE_VALUES.items():
                if attributes.get(key) == value:
                    break
            else:
                return None
        if self.pause() or self._raised(_JUMPS):
            return None
        stated, traceback, _ = span.status_message.partition("Traceback (most recent call last)")
        raised = [e.attributes.get("exception.message") for e in self.events]
        reasons = [None if traceback else stated, *reversed(raised), stated]
        return next(filter(None, reasons), None) or self.get(keys.ERROR_TYPE) or UNEXPLAINED

    # An agent or a step

    def input(self) -> Any:
        """The user's text, or a JSON value that holds it."""
        messages = self.prompt
        if not messages and (whole := self.get("pydantic_ai.all_messages")):
            messages = read_messages(decoded(whole))
        text = last_text(messages, "user")
        # LangChain's instrumentor passes a chain's variables off as a message.
        return structure(text) if self.span.scope.endswith("genai.langchain") else text

    def output(self) -> Any:
        """The answer, or a JSON value that holds it."""
        answer = self.get("final_result")  # pydantic-ai
        if answer is not None or not self.reply or self.reply[-1].tool_calls:
            return answer
        return last_text(self.reply, "assistant")

    # A model call

    @property
    def prompt(self) -> list[Message] | None:
        if self._prompt is None:
            self._prompt = self.read_prompt()
        return self._prompt or None

    @property
    def reply(self) -> list[Message] | None:
        if self._reply is None:
            self._reply = self.read_reply()
        return self._reply or None

    def read_prompt(self) -> list[Message]:
        if (messages := self.get(keys.INPUT_MESSAGES)) is not None:
            return self.cache.read(messages)
        if not self.events:
            return []
        events = (event for event in self.events if event.name in _MESSAGE_EVENTS)
        return read_messages([self.event_message(e, _MESSAGE_EVENTS[e.name]) for e in events])

    def read_reply(self) -> list[Message]:
        if (messages := self.get(keys.OUTPUT_MESSAGES)) is not None:
            return read_messages(decoded(messages), "assistant")
        if not self.events:
            return []
        choices = (event for event in self.events if event.name == keys.CHOICE_EVENT)
        return read_messages([self.event_message(choice, "assistant") for choice in choices])

    def event_message(self, event: Event, role: str) -> dict[str, Any]:
        body = decoded(event.attributes.get("body")) or event.attributes
        body = dig(body, "message") or body
        return {**body, "role": role} if isinstance(body, dict) else {"role": role, "content": body}

    def instructions(self) -> str | None:
        if (parts := decoded(self.get("gen_ai.system_instructions"))) is None:
            return None
        return last_text(read_messages({"role": "system", "parts": parts}), "system")

    def tool_definitions(self) -> tuple[str, ...] | None:
        """JSON texts, each of one definition or of a list of them."""
        text = self.get(*keys.TOOL_DEFINITIONS)
        return (text,) if text else None

    def parameters(self) -> dict[str, Any] | None:
        found = self.attributes
        stated = {name: decoded(found[key]) for key, name in _PARAMETER_KEYS if key in found}
        if (text := self.get(*keys.PARAMETER_OBJECTS)) and isinstance(sent := decoded(text), dict):
            stated |= {name: sent[name] for name in _PARAMETERS if sent.get(name) is not None}
        return {name: shallow(value) for name, value in stated.items()} or None

    def finish_reason(self) -> str | None:
        stated = self.get(*keys.FINISH_REASON)
        listed = stated and as_list(structure(stated.strip('"')))
        reason = listed[0] if listed else self._finish_reason_in_reply()
        if not isinstance(reason, str):
            return None
        reason = reason.lower().replace("-", "_")
        return _FINISH_REASONS.get(reason, reason)

    def _finish_reason_in_reply(self) -> str | None:
        texts = [self.get(keys.OUTPUT_MESSAGES, "output.value")]
        for event in self.events:
            if event.name == keys.CHOICE_EVENT:
                if reason := event.attributes.get("finish_reason"):
                    return reason
                texts.append(event.attributes.get("body"))
        for text in filter(None, texts):
            at = text.rfind('"finish_reason"')
            if found := _FINISH_IN_JSON.match(text, text.rfind('"stop_reason"') if at < 0 else at):
                return found[1]
        return None

    def keeps_history(self) -> bool:
        """Whether the server may hold earlier messages that the prompt does not show."""
        is_responses_api = self.get("openai.api.type") == "responses"
        return is_responses_api and sum(each.role == "user" for each in self.prompt or ()) < 2

    def model(self) -> str | None:
        for key in keys.MODEL:
            if named := self.attributes.get(key):
                return named
        return as_text(dig(decoded(self.get(keys.REQUEST_PARAMETERS)), "model"))

    @property
    def usage(self) -> dict[str, int]:
        stated = self.attributes
        counts: dict[str, Any] = {name: stated[key] for key, name in _TOKEN_KEYS if key in stated}
        if "input_tokens" not in counts and "output_tokens" not in counts:
            objects = (dig(decoded(self.get(key)), *path) for key, path in keys.USAGE_OBJECTS)
            usage = next(filter(None, objects), None)
            for name, paths in keys.USAGE_PATHS.items():
                found = (dig(usage, *path) for path in paths)
                counts[name] = next((count for count in found if count is not None), None)
        return {name: n for name, count in counts.items() if (n := as_count(count)) is not None}

    def first_token_ns(self) -> int | None:
        for key, unit_ms in keys.FIRST_TOKEN_WAITS.items():
            if key in self.attributes:
                wait_ns = as_count((as_number(self.attributes[key]) or -1) * unit_ms * 1e6)
                if wait_ns is not None:
                    return self.span.start_ns + wait_ns
        if not self.events:
            return None
        chunks = (event.time_ns for event in self.events if event.name in keys.FIRST_TOKEN_EVENTS)
        return min(chunks, default=None)

    # A tool call

    def tool_name(self) -> str | None:
        _, is_mcp, named = self.span.name.rpartition(keys.MCP_CALL)
        return self.get(*keys.TOOL_NAME) or (named if is_mcp else None)

    def tool_call_id(self) -> str | None:
        return self.get(*keys.TOOL_CALL_ID)

    def arguments(self) -> Any:
        return decoded(self.get(*keys.TOOL_ARGUMENTS))

    def result(self) -> str | None:
        return self.get(*keys.TOOL_RESULT)

    # A search

    def query(self) -> str | None:
        return self.get("gen_ai.retrieval.query.text")

    def documents(self) -> Any:
        """A JSON value with the documents found."""
        return decoded(self.get("gen_ai.retrieval.documents"))

    def remembered(self) -> str | None:
        if (records := decoded(self.get("gen_ai.memory.records"))) is None:
            return None
        return "\n".join(as_text(dig(each, "content") or each) or "" for each in as_list(records))
