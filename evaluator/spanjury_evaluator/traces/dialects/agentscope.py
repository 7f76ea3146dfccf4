"""AgentScope. An agent that has to wait ends its span, and a later span goes on with the reply."""

import re
from collections.abc import Sequence
from typing import Any

from spanjury.attributes import PAUSE
from spanjury_collector.records import Span
from spanjury_collector.sql.keys import Role
from spanjury_evaluator.domain.values import as_list, decoded, dig
from spanjury_evaluator.traces import usage
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.dialects.payloads import from_python
from spanjury_evaluator.traces.messages import result_text

_PENDING = [f"agentscope.agent.{kind}_pending_tools" for kind in ("hitl", "external_execution")]
_RESPONSE_1 = re.compile(r"ToolResponse\(content=(\[.*\]), metadata=")  # version 1 records a repr
_ASSIGN = "TeamAssign"  # A team's leader waits for a member as it would for an outside tool.


class AgentScope(GenAI):
    name = "AgentScope"
    needs_neighbours = True

    def meet(
        self, parent: GenAI | None, earlier: GenAI | None, children: Sequence[GenAI]
    ) -> Sequence[Span]:
        if not (pending := self._pending()):
            return ()
        replies = [child.reply or () for child in children if child.role() == "model"]
        asked = (request for reply in replies[-1:] for each in reply for request in each.tool_calls)
        waiting = (request for request in asked if request.name in pending)
        return [
            self.call_span(number, request, {PAUSE: None if request.name == _ASSIGN else ""})
            for number, request in enumerate(waiting, 1)
        ]

    def role(self) -> Role | None:
        is_return = "agentscope.agent.is_external_execution" in self.attributes
        return None if is_return and self.tool_name() == _ASSIGN else super().role()

    def resumes(self) -> bool:
        return super().resumes() or "agentscope.agent.incoming_event_type" in self.attributes

    def output(self) -> Any:
        return None if self._pending() else super().output()

    def read_usage(self) -> usage.Counts:
        stated = super().read_usage()
        return usage.with_cache(stated) if usage.counts_cache_apart(self.model()) else stated

    def result(self) -> str | None:
        value = decoded(text := super().result())
        if isinstance(value, str) and (printed := _RESPONSE_1.match(value)):
            value = dig(from_python(f"{{'content': {printed[1]}}}"), "content")
        # A failure keeps its envelope, which is all that shows it to be one.
        blocks = dig(value, "content") if dig(value, "state") == "success" else value
        return result_text(blocks) if isinstance(blocks, list) else text

    def _pending(self) -> list[Any]:
        return [name for key in _PENDING for name in as_list(decoded(self.get(key)))]
