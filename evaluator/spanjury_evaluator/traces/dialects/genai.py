"""OpenTelemetry's GenAI conventions. The other dialects say only how they differ from these."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from spanjury.attributes import PAUSE, RESUME
from spanjury_collector.records import Event, Span
from spanjury_collector.sql.keys import NAMED_ROLES, ROLES, Role
from spanjury_evaluator.domain.messages import Message, Request
from spanjury_evaluator.domain.values import (
    as_count,
    as_list,
    as_number,
    as_text,
    decoded,
    dig,
    shallow,
)
from spanjury_evaluator.traces import keys, usage
from spanjury_evaluator.traces.dialects.payloads import from_python, structure
from spanjury_evaluator.traces.messages import PromptCache, last_text, read_messages, users_words
from spanjury_evaluator.traces.usage import Counts

UNEXPLAINED = "failed"

_AGENT_SPAN, _TOOL_SPAN = "invoke_agent ", "execute_tool "  # each before a name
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
_PARAMETER_KEYS = [(f"gen_ai.request.{name}", name) for name in _PARAMETERS]
# Frameworks raise these to wait for a person, or to go to another agent. They are not failures.
_PAUSES = re.compile(
    r"(?:\w+\.)*(?:GraphInterrupt|NodeInterrupt|ApprovalRequired|WaitingForEvent)\b"
    r"|[(\[]Interrupt\("
)
_JUMPS = re.compile(r"(?:\w+\.)*ParentCommand\b|Command\(graph=")
_RAISED_KEYS = {keys.STATUS_MESSAGE, keys.ERROR_TYPE}
_ROLES, _FAILURES = ROLES.items(), keys.FAILURE_VALUES.items()
_MODEL_KEYS = frozenset(keys.MODEL)
# In a span's operation, name or model: what is no call to a language model.
_NO_CHAT = re.compile("embed|rerank|agent|framework|image|speech|transcri|moderat", re.IGNORECASE)


class GenAI:
    """What one span says. A fact that it does not state is None."""

    name = "OpenTelemetry GenAI"
    needs_neighbours = False  # whether `meet` has to be called
    hides_tools = False  # the span ran tools, and does not say which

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
        for key, roles in _ROLES:
            if key in self.attributes and (role := roles.get(self.attributes[key])):
                # ADK adds a span that sums up the tool calls which ran side by side.
                return None if role == "tool" and self.tool_name() == "(merged tools)" else role
        if "gen_ai.operation.name" in self.attributes:
            return None
        # Early adopters of the conventions name the span or the tool, and no operation.
        if "gen_ai.tool.name" in self.attributes or self.span.name.startswith(_TOOL_SPAN):
            return "tool"
        return "agent" if self.span.name.startswith(_AGENT_SPAN) else None

    def looks_like_model_call(self) -> bool:
        """For a span with no role: it names a model, and has what only a call to one would have."""
        if _MODEL_KEYS.isdisjoint(self.attributes) or self.get(*keys.MODEL_CALL_SIGNS) is None:
            return False
        operation = self.get("gen_ai.operation.name", "llm.request.type")
        is_other = _NO_CHAT.search(operation or "") or "embed" in f"{self.span.name} {self.model()}"
        kind = self.get("openinference.span.kind", "langfuse.observation.type", "ai.operationId")
        return not is_other and kind in (None, "UNKNOWN")

    def meet(
        self, parent: "GenAI | None", earlier: "GenAI | None", children: Sequence["GenAI"]
    ) -> Sequence[Span]:
        """Take what the spans around it record. Returns spans for calls that it made untraced.

        Parents meet first, and siblings in order: `earlier` is the sibling before this one.
        """
        return ()

    def call_span(self, number: int, request: Request, more: Mapping[str, str | None]) -> Span:
        """A span for a tool call that this span shows and that has none. It takes no time."""
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": request.name,
            "gen_ai.tool.call.id": request.id,
            "gen_ai.tool.call.arguments": as_text(request.arguments),
            **more,
        }
        return Span(
            trace_id=self.span.trace_id,
            span_id=f"{self.span.span_id}.{number}",
            parent_id=self.span.span_id,
            name=request.name,
            start_ns=self.span.start_ns + (self.span.duration_ns or 0),
            duration_ns=None,
            attributes={key: text for key, text in attributes.items() if text is not None},
            scope=self.span.scope,
        )

    def agent(self) -> str | None:
        """The agent that the span says it belongs to."""
        for key in keys.AGENT_NAME:
            if key in self.attributes and (name := self.attributes[key]):
                return name
        is_named = self.span.name.startswith(_AGENT_SPAN)
        return self.span.name.removeprefix(_AGENT_SPAN) if is_named else None

    def pause(self) -> str | None:
        """The question or the exception's text, if the span ended to wait for a person."""
        if PAUSE in self.attributes:
            return self.attributes[PAUSE] or "paused"
        is_quiet = not (self.span.status_message or self.events)
        return (
            None if is_quiet and _RAISED_KEYS.isdisjoint(self.attributes) else self._raised(_PAUSES)
        )

    def resumes(self) -> bool:
        """Whether the span says that it goes on after a pause."""
        return RESUME in self.attributes

    def _raised(self, pattern: re.Pattern[str]) -> str | None:
        stated = self.span.status_message or self.attributes.get(keys.STATUS_MESSAGE)
        if stated and pattern.match(stated):
            return stated
        for event in self.events:
            message = event.attributes.get("exception.message", "")
            kind = event.attributes.get("exception.type", "")
            if pattern.match(kind) or pattern.match(message):  # LangSmith's type is `Exception`
                return message or kind
        kind = self.attributes.get(keys.ERROR_TYPE, "")
        return kind if kind and pattern.match(kind) else None

    def error(self) -> str | None:
        span, attributes = self.span, self.attributes
        if span.status != "Error" and keys.ERROR_TYPE not in attributes:
            for key, value in _FAILURES:
                if key in attributes and attributes[key] == value:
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
        text = users_words(self.prompt)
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

    def is_partial(self, *, is_first_turn: bool) -> bool:
        """Whether the model may have been given messages that the prompt does not show."""
        return not is_first_turn and self.keeps_history()

    def keeps_history(self) -> bool:
        """Whether the server may hold earlier messages that the prompt does not show."""
        is_responses_api = self.get("openai.api.type") == "responses"
        return is_responses_api and sum(each.role == "user" for each in self.prompt or ()) < 2

    def model(self) -> str | None:
        for key in keys.MODEL:
            if key in self.attributes and (named := self.attributes[key]):
                return named
        return as_text(dig(decoded(self.get(keys.REQUEST_PARAMETERS)), "model"))

    @property
    def usage(self) -> Counts:
        if self.is_from_local_cache():
            return {usage.INPUT: 0, usage.OUTPUT: 0}
        counts = self.read_usage()
        return counts and usage.reconciled(counts, self.model())

    def read_usage(self) -> Counts:
        """The counts as the span states them."""
        counts = usage.in_attributes(self.attributes)
        if usage.INPUT not in counts and usage.OUTPUT not in counts:
            reply = decoded(self.get("output.value"))
            in_reply = dig(reply, "usage") or dig(reply, "usage_metadata")
            return usage.in_object(decoded(self.get(keys.USAGE_OBJECT)) or in_reply)
        if usage.CACHED not in counts and (text := self.attributes.get(keys.LITELLM_USAGE)):
            return usage.in_object(from_python(text)) | counts
        return counts

    def is_from_local_cache(self) -> bool:
        """Whether the library answered from its own cache, and repeats the first call's usage."""
        return self.attributes.get("litellm.cache_hit") in ("true", "True")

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
        if stated := self.get(*keys.TOOL_NAME):
            return stated
        parts = (self.span.name.rpartition(words) for words in (keys.MCP_CALL, _TOOL_SPAN))
        return next((named for _, found, named in parts if found), None)

    def tool_call_id(self) -> str | None:
        return self.get(*keys.TOOL_CALL_ID)

    def arguments(self) -> Any:
        return from_python(decoded(self.get(*keys.TOOL_ARGUMENTS)))

    def result(self) -> str | None:
        return self.get(*keys.TOOL_RESULT)

    def may_be_waiting(self) -> bool:
        """Whether it ended as this library ends a call that waits, and one that returns nothing."""
        return False

    def is_error_result(self) -> bool:
        """Whether the library's way of writing the result shows that the tool raised."""
        return False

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
