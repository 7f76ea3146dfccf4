"""Spring AI and Spring AI Alibaba, written from their source."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from spanjury_collector.records import Span
from spanjury_collector.sql.keys import Role
from spanjury_evaluator.domain.messages import Message, Request
from spanjury_evaluator.domain.values import as_list, as_text, decoded
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.dialects.java_state import (
    CUT,
    Fields,
    read_java_messages,
    read_state,
)
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.messages import read_messages, result_text
from spanjury_evaluator.traces.usage import INPUT, OUTPUT, Counts

_GRAPH = "spring.ai.alibaba.graph."
_RESULT = "spring.ai.tool.call.result"
_LONGEST_EXCEPTION = 500  # Longer text is more likely the work of a custom converter.


class Spring(GenAI):
    name = "Spring AI"
    needs_neighbours = True

    _node: "Spring | None" = None  # the graph's node that the span is a part of
    _last_call: "Spring | None" = None  # the model call before this span, in a 1.x tool loop
    _counted: Counts | None = None  # the part of this span's usage that is the earlier calls'

    def meet(
        self, parent: GenAI | None, earlier: GenAI | None, children: Sequence[GenAI]
    ) -> Sequence[Span]:
        if self.span.name.startswith(f"{_GRAPH}node."):
            spans = self._tool_spans(children)
            self._node = None if spans or self._is_tool_node else self
            return spans
        if isinstance(parent, Spring) and parent.role() != "tool":
            self._node = parent._node
        if isinstance(earlier, Spring):
            # Spring AI 2 calls the operation `execute_tool`, and so does ARMS in version 1.
            is_first_version = self.get("gen_ai.operation.name") != "execute_tool" or self._is_arms
            if self.role() == "tool" and is_first_version:
                self._last_call = earlier if earlier.role() == "model" else earlier._last_call
            elif earlier._last_call and self.role() == "model":
                self._subtract(earlier._last_call)
            elif self.role() in (None, "retrieval"):  # a tool's work that lost its parent
                self._last_call = earlier._last_call
        return ()

    def role(self) -> Role | None:
        writes = self.get("db.operation.name") in ("add", "delete")
        return None if writes else super().role()

    def is_error_result(self) -> bool:
        """Spring writes what a tool returns as JSON, and what it throws as the bare message."""
        text = self.get("output.value" if self._is_arms else _RESULT) or ""
        return 0 < len(text) <= _LONGEST_EXCEPTION and decoded(text) is text and text != "[DONE]"

    def input(self) -> Any:
        if self.span.name.startswith(_GRAPH):
            return _as_values(self._before) or None
        # The prompt's texts have no roles. Only in a list of them, or alone, is the last one known.
        texts = as_list(structure(self.get("gen_ai.prompt")))
        is_known = texts and ("\n" not in self.attributes["gen_ai.prompt"] or len(texts) > 1)
        return super().input() or (as_text(texts[-1]) if is_known else None)

    def output(self) -> Any:
        if self.span.name.startswith(_GRAPH):
            whole = {key: text for key, text in self._after.items() if not text.endswith(CUT)}
            return _as_values(dict.fromkeys(self._after.keys() & {"messages"}, "") | whole) or None
        return super().output()

    def read_prompt(self) -> list[Message]:
        stated = super().read_prompt()
        if stated or not self._node or self.role() != "model":
            return stated
        return read_messages(self._node._given)

    def read_reply(self) -> list[Message]:
        if (stated := super().read_reply()) or self.role() != "model":
            return stated
        text = self.get("gen_ai.completion")
        match structure(text):
            case [str(only)] if (self.get("gen_ai.prompt") or "").startswith('["'):
                text = only
        # Only the state shows which tools the reply asked for.
        added = self._node._added[:1] if self._node and not self.error() else []
        if added and added[0]["role"] == "assistant" and added[0]["content"] == (text or ""):
            return read_messages(added)
        return [Message(role="assistant", content=text)] if text else []

    def is_partial(self, *, is_first_turn: bool) -> bool:
        """The state does not hold the system prompt."""
        return self._node is not None and not super().read_prompt()

    def read_usage(self) -> Counts:
        stated = super().read_usage()
        if not (counted := self._counted):
            return stated
        return {name: max(n - counted.get(name, 0), 0) for name, n in stated.items()}

    def result(self) -> str | None:
        return result_text(decoded(super().result()))

    def query(self) -> str | None:
        return self.get("db.vector.query.content")

    def documents(self) -> Any:
        return decoded(self.get("db.vector.query.response.documents"))

    @property
    def _is_arms(self) -> bool:
        return "gen_ai.span.kind" in self.attributes

    def _subtract(self, call: "Spring") -> None:
        """In a tool loop, Spring AI 1.x gives each call the total so far."""
        now, total, own = super().read_usage(), GenAI.read_usage(call), call.read_usage()
        # A prompt only grows. An application that runs the loop itself has no running totals.
        grew = now.get(INPUT, 0) - total.get(INPUT, 0) >= own.get(INPUT, 0)
        if grew and now.get(OUTPUT, 0) >= total.get(OUTPUT, 0):
            self._counted = total

    # A graph or one of its nodes

    @cached_property
    def _before(self) -> dict[str, str]:
        return read_state(self.get("gen_ai.prompt") or "")

    @cached_property
    def _after(self) -> dict[str, str]:
        return read_state(self.get("gen_ai.completion") or "")

    @cached_property
    def _given(self) -> list[Fields]:
        return _whole_messages(self._before.get("messages", ""))

    @cached_property
    def _added(self) -> list[Fields]:
        after = read_java_messages(self._after.get("messages", ""))
        return after[len(self._given) :] if self._given else []

    @property
    def _is_tool_node(self) -> bool:
        return self.span.name.lower().strip("_").endswith(("agent_tool", ".tool"))

    def _tool_spans(self, children: Sequence[GenAI]) -> list[Span]:
        """A ReactAgent's tool node opens no span for a call."""
        asked = self._given[-1].get("tool_calls", []) if self._given else []
        # Some vendors give no ids, and the results are then in the order of the calls.
        results: dict[str | None, list[Any]] = {}
        for each in self._added:
            results.setdefault(each.get("tool_call_id"), []).append(each["content"])
        traced = tuple(child.tool_name() or "" for child in children if child.role() == "tool")
        self.hides_tools = self._is_tool_node and not asked and not traced
        if not self._is_tool_node and not any(call["id"] in results for call in asked):
            return []
        # An agent that is used as a tool answers in plain text, which is then no exception.
        has_agent = any(child.role() in ("agent", "model") for child in children)
        key = "gen_ai.tool.call.result" if has_agent else _RESULT
        given = [(results.get(call["id"]) or [None]).pop(0) for call in asked]
        return [
            self._tool_span(n, call, {key: result}, is_alone=len(asked) == 1)
            for n, (call, result) in enumerate(zip(asked, given, strict=True), 1)
            if not call["name"].endswith(traced)
        ]

    def _tool_span(self, number: int, call: Fields, result: Fields, *, is_alone: bool) -> Span:
        request = Request(**call)
        span = self.call_span(number, request, result | {"spring.ai.kind": "tool_call"})
        # Of several calls, nothing shows which one took the time or made the node fail.
        if is_alone:
            return replace(
                self.span, span_id=span.span_id, name=span.name, attributes=span.attributes
            )
        return replace(span, start_ns=self.span.start_ns)


def _whole_messages(dump: str) -> list[Fields]:
    """A list that was cut has lost its newest messages, which are the ones that matter."""
    return [] if dump.endswith(CUT) else read_java_messages(dump)


def _as_values(state: dict[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, text in state.items():
        messages = _whole_messages(text)
        if key == "messages":
            values[key] = messages
        else:
            values[key] = messages[-1]["content"] if messages else text
    return values
