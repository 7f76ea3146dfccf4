"""pydantic-ai's agent span, which holds the whole conversation and the run's result."""

from collections.abc import Sequence
from typing import Any

from spanjury.attributes import PAUSE
from spanjury_collector.records import Span
from spanjury_evaluator.domain.messages import Message, Request
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig
from spanjury_evaluator.traces import keys
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.messages import read_messages, users_words

_DEFERRED = '{"calls":'  # how a `DeferredToolRequests` result opens


class PydanticAi(GenAI):
    needs_neighbours = True

    def meet(
        self, parent: GenAI | None, earlier: GenAI | None, children: Sequence[GenAI]
    ) -> Sequence[Span]:
        """A call that waits for approval has no span, unless the tool itself asked for it."""
        waiting = self._deferred()
        traced = {child.tool_call_id() for child in children} if waiting else ()
        untraced = (request for request in waiting if request.id not in traced)
        return [self.call_span(n, request, {PAUSE: ""}) for n, request in enumerate(untraced, 1)]

    def input(self) -> Any:
        whole = self.get("pydantic_ai.all_messages")
        return super().input() or users_words(read_messages(decoded(whole)))

    def output(self) -> Any:
        return None if self._deferred() else super().output()

    def _deferred(self) -> list[Request]:
        if not (result := self.get("final_result") or "").startswith(_DEFERRED):
            return []
        value = decoded(result)
        return [
            Request(
                id=as_text(each.get("tool_call_id")), name=name, arguments=decoded(each.get("args"))
            )
            for each in (*as_list(dig(value, "approvals")), *as_list(dig(value, "calls")))
            if (name := as_text(dig(each, "tool_name")))
        ]


class PydanticAiCall(GenAI):
    """A model call or a tool call, which early versions wrote with keys of their own."""

    def read_prompt(self) -> list[Message]:
        return super().read_prompt() or read_messages(self._listed(are_choices=False))

    def read_reply(self) -> list[Message]:
        return super().read_reply() or read_messages(self._listed(are_choices=True), "assistant")

    def arguments(self) -> Any:
        stated = super().arguments()
        return decoded(self.get("tool_arguments")) if stated is None else stated

    def result(self) -> str | None:
        return self.get(*keys.TOOL_RESULT, "tool_response")

    def _listed(self, *, are_choices: bool) -> list[Any]:
        events = as_list(decoded(self.get("events")))
        return [e for e in events if (dig(e, "event.name") == keys.CHOICE_EVENT) == are_choices]
