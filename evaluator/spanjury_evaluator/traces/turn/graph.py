"""Write a turn's spans, and what they show, as steps."""

from collections import Counter, defaultdict
from typing import Any

from spanjury.attributes import Module
from spanjury_collector.sql.keys import Role
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.prompts import PromptWriter
from spanjury_evaluator.domain.steps import Kind
from spanjury_evaluator.domain.values import as_text
from spanjury_evaluator.traces.pauses import Pause
from spanjury_evaluator.traces.tree import Node
from spanjury_evaluator.traces.turn.handoffs import Transfer
from spanjury_evaluator.traces.turn.searches import search_in_span, search_in_tool
from spanjury_evaluator.traces.turn.tools import ToolRun

# A graph hands its whole state to each node, so a longer input or output stays in the span.
MAX_STEP_TEXT = 4000

_KINDS: dict[Role | None, Kind] = {"agent": "agent", "memory": "memory"}

Fields = dict[str, Any]


class Graph:
    """The fields of each step. Every span begins as plain code, until a call is put on it."""

    def __init__(self, nodes: list[Node], start: int) -> None:
        self._start = start
        self._shown: dict[Node, list[Fields]] = defaultdict(list)  # steps with no span
        self._implied = Counter([node.parent for node in nodes if not node.has_span])
        self.fields: dict[Node, Fields] = {}
        for node in nodes:
            parent = self.fields.get(node.parent) if node.parent else None
            self.fields[node] = {
                "span_id": node.span.span_id,
                "has_span": node.has_span,
                "parent_id": parent["span_id"] if parent else None,
                "depth": parent["depth"] + 1 if parent else 0,
                "name": node.span.name,
                "module": node.module or (parent["module"] if parent else None),
                "agent": node.agent,
                "outcome": "error" if node.error else "paused" if node.pause else "ok",
                "error": node.error,
                "start_ms": (node.start - start) / 1e6,
                "duration_ms": node.duration_ms,
            }

    def add_model_call(
        self, node: Node, position: int, prompts: PromptWriter, *, in_tool: bool, is_first: bool
    ) -> None:
        usage: dict[str, int] = {}
        agent, partial = None, False
        for each in (*reversed(node.copies), node):
            usage |= each.read.usage
            agent = each.agent or agent
            partial = partial or each.read.is_partial(is_first_turn=is_first)
        self.fields[node].update(
            kind="model",
            position=position,
            agent=agent,
            input=prompts.write(
                _messages(node),
                node.known(lambda read: read.tool_definitions()) or (),
                node.known(lambda read: read.parameters()) or {},
                partial=partial,
            ),
            output=_reply(node),
            usage=usage or None,
            model=node.known(lambda read: read.model()),
            finish_reason=node.known(lambda read: read.finish_reason()),
            first_token_ms=wait_ms(node.start, node.known(lambda read: read.first_token_ns())),
            in_tool=in_tool,
        )

    def add_summed_usage(self, node: Node, position: int) -> None:
        step = self._add_inside(node, self.fields[node], "usage", node.start, Module.GENERATION)
        step.update(kind="model", position=position, summed=True)
        step.update(usage=node.read.usage, model=node.read.model())

    def add_tool_call(self, run: ToolRun, position: int, search_position: int | None) -> None:
        """A tool that is a search gets a retrieval step inside it."""
        step = self.fields[run.shown_by]
        if not run.span:
            step = self._add_inside(run.shown_by, step, run.name, run.start, Module.TOOL)
        step.update(
            kind="tool",
            position=position,
            tool=run.name,
            input=run.arguments,
            output=run.result,
            outcome=run.outcome,
            error=run.error,
            call_id=run.id,
            asked_by=run.asked_by.span.span_id if run.asked_by else None,
            mocked=run.mocked,
        )
        if search_position is not None:
            search = self._add_inside(run.shown_by, step, run.name, run.start, Module.RETRIEVAL)
            search["input"], search["output"] = search_in_tool(run)
            search.update(kind="retrieval", position=search_position, outcome=run.outcome)

    def add_search(self, node: Node, position: int) -> None:
        query, chunks = search_in_span(node)
        self.fields[node].update(kind="retrieval", position=position, input=query, output=chunks)

    def add_handoff(self, transfer: Transfer) -> None:
        node = transfer.shown_by
        step = self.fields[node]
        if not transfer.has_span:
            step = self._add_inside(node, step, "handoff", transfer.start, Module.PLANNING)
        step.update(kind="handoff", input=step["agent"], output=transfer.to_agent)

    def add_pause(self, pause: Pause) -> None:
        node = pause.span
        step = self._add_inside(node, self.fields[node], "pause", node.end, None)
        step.update(kind="pause", input=pause.question, output=pause.answer)
        step.update(outcome="paused" if pause.end is None else "ok")
        step["duration_ms"] = wait_ms(node.end, pause.end)

    def steps(self) -> list[Fields]:
        """Parents first."""
        steps = []
        for node, fields in self.fields.items():
            if "kind" not in fields:
                fields["kind"] = _KINDS.get(node.role, "code")
                # A second record of a call would only repeat that call's input and output.
                if node.role not in ("model", "retrieval"):
                    fields["input"] = _brief(node.read.input())
                    fields["output"] = _brief(node.read.output())
            steps.append(fields)
            if node in self._shown:
                steps += self._shown[node]
        return steps

    def _add_inside(
        self, node: Node, parent: Fields, name: str, start: int, module: Module | None
    ) -> Fields:
        step = {
            "span_id": f"{node.span.span_id}.{len(self._shown[node]) + self._implied[node] + 1}",
            "has_span": False,
            "parent_id": parent["span_id"],
            "depth": parent["depth"] + 1,
            "name": name,
            "module": module,
            "agent": parent["agent"],
            "start_ms": (start - self._start) / 1e6,
        }
        self._shown[node].append(step)
        return step


def wait_ms(start: int, moment: int | None) -> float | None:
    return None if moment is None or moment < start else (moment - start) / 1e6


def _messages(call: Node) -> list[Message]:
    """The prompt, after the instructions that some APIs send apart from it."""
    messages = call.known(lambda read: read.prompt) or []
    instructions = call.known(lambda read: read.instructions() or None)
    if not messages or not instructions:
        return messages
    is_there = any(each.role == "system" and each.content == instructions for each in messages)
    return messages if is_there else [Message(role="system", content=instructions), *messages]


def _reply(call: Node) -> Message | None:
    """One message, although the Responses API gives the text and each request separately."""
    parts = call.known(lambda read: read.reply) or []
    parts = [each for each in parts if each.role != "tool"]
    if len(parts) < 2:
        return parts[0].without_data() if parts else None
    text = next((part.content for part in reversed(parts) if part.content), "")
    requests = tuple(request for part in parts for request in part.tool_calls)
    files = tuple(file for part in parts for file in part.without_data().attachments)
    return Message(role="assistant", content=text, tool_calls=requests, attachments=files)


def _brief(value: Any) -> str | None:
    """The value as text. Of a conversation in it, only the newest message is this step's."""
    if value is None:
        return None
    if isinstance(value, dict) and isinstance(messages := value.get("messages"), list):
        value = value | {"messages": messages[-1:]}
    text = as_text(value)
    return text if text is None or len(text) <= MAX_STEP_TEXT else None
