"""The OpenAI Agents SDK's traces as OpenTelemetry spans.

The `openai` client's instrumentor records model calls, so this adds runs, agents, hand-offs, tool
calls and pauses. No instrumentor of the SDK records all of those.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import Token
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context, attach, create_key, get_current, get_value, set_value

from spanjury._context import conversation, leave
from spanjury._steps import kinds
from spanjury._steps.kinds import OPERATION
from spanjury.attributes import PAUSE, RESUME
from spanjury.values import to_json, to_text

_RUN = create_key("spanjury.openai_agents.run")
_CALL_ID = "gen_ai.tool.call.id"
_tracer = trace.get_tracer("spanjury.openai_agents")


@dataclass
class Run:
    """One call of `Runner`. A trace of the SDK may hold several turns, and has no words."""

    span: trace.Span
    # Calls that ended with no result, and when. Only the run's result says which have paused.
    silent_calls: list[tuple[Any, int]] = field(default_factory=list)

    @classmethod
    def start(cls, agent: str, given: Any) -> "Run":
        attributes = {OPERATION: "invoke_workflow"}
        with suppress(Exception):  # tracing never stops the agent
            if isinstance(given, str | list):
                attributes |= kinds.TURN.read_input({"input": given})
            else:  # the state of a paused run
                attributes[RESUME] = to_json(_is_approved(given))
        return cls(_tracer.start_span(f"invoke_workflow {agent}", attributes=attributes))

    @property
    def context(self) -> Context:
        return set_value(_RUN, self, trace.set_span_in_context(self.span))

    def end(self, result: Any, error: BaseException | None = None) -> None:
        waiting = {call.call_id: call for call in getattr(result, "interruptions", ())}
        for span, ended in self.silent_calls:
            if call := waiting.get((getattr(span, "attributes", None) or {}).get(_CALL_ID)):
                span.set_attribute(PAUSE, f"Approve {call.name}({call.arguments})?")
            span.end(ended)
        if error is not None:
            fail(self.span, f"{type(error).__name__}: {error}", type(error).__name__)
        elif result.final_output is not None:
            self.span.set_attributes(kinds.TURN.read_result(result))
        self.span.end()


def _is_approved(state: Any) -> bool | None:
    decisions = [
        state._context.get_approval_status(call.name, call.call_id, existing_pending=call)
        for call in state.get_interruptions()
    ]
    return None if None in decisions else all(decisions)


def fail(span: trace.Span, message: str, kind: str = "_OTHER") -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, message)


class Spans:
    """The callbacks of a `TracingProcessor`. The SDK starts and ends a span in one task."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[Any, Token[Context]]] = {}

    def on_trace_start(self, started: Any) -> None:
        if get_value(_RUN) is None:  # the application's own `with trace(...)`, around its runs
            with conversation(getattr(started, "group_id", None)):
                span = _tracer.start_span(started.name)
                context = trace.set_span_in_context(span, get_current())
            self._open[started.trace_id] = span, attach(context)

    def on_trace_end(self, ended: Any) -> None:
        if span := self._leave(ended.trace_id):
            span.end()

    def on_span_start(self, started: Any) -> None:
        if opening := _opening(started.span_data):
            span = _tracer.start_span(opening[0], attributes=opening[1])
            self._open[started.span_id] = span, attach(trace.set_span_in_context(span))

    def on_function_tool_call_id(self, started: Any, call_id: str) -> None:
        self._open[started.span_id][0].set_attribute(_CALL_ID, call_id)

    def on_span_end(self, ended: Any) -> None:
        if (span := self._leave(ended.span_id)) is None or not span.is_recording():
            return
        data, run = ended.span_data, get_value(_RUN)
        span.set_attributes({key: it for key, it in _closing(data).items() if it is not None})
        if data.type == "handoff":
            span.update_name(f"handoff to {data.to_agent}")
        if ended.error and span.status.is_ok:
            details = ended.error.get("data") or {}
            reason = details.get("error") or (to_json(details) if details else None)
            fail(span, ": ".join(filter(None, (ended.error["message"], reason))))
        if data.type == "function" and data.output is None and isinstance(run, Run):
            run.silent_calls.append((span, time.time_ns()))
        else:
            span.end()

    def _leave(self, key: str) -> Any:
        if (found := self._open.pop(key, None)) is None:
            return None
        leave(found[1])
        return found[0]

    def shutdown(self) -> None:
        """The pipeline flushes itself."""

    force_flush = shutdown


def _opening(data: Any) -> tuple[str, dict[str, Any]] | None:
    match data.type:
        case "agent" | "function":
            kind = kinds.TURN if data.type == "agent" else kinds.TOOL
            return f"{kind.label} {data.name}", {**kind.attributes, str(kind.name_key): data.name}
        case "generation" if "model_impl" in (data.model_config or {}):  # not the openai client
            return f"chat {data.model}", {OPERATION: "chat", "gen_ai.request.model": data.model}
        case "handoff":
            return "handoff", {}
        case "guardrail" | "custom":
            return data.name, {}
    return None


def _closing(data: Any) -> dict[str, Any]:
    match data.type:
        case "function":
            result = None if data.output is None else to_text(data.output)
            return {"gen_ai.tool.call.arguments": data.input, "gen_ai.tool.call.result": result}
        case "handoff":
            return {"gen_ai.handoff.to_agent": data.to_agent}
        case "guardrail":
            return {"guardrail.triggered": data.triggered}
        case "generation":
            usage: Mapping[str, Any] = data.usage or {}
            cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
            return {
                "gen_ai.input.messages": data.input and to_json(data.input),
                "gen_ai.output.messages": data.output and to_json(data.output),
                "gen_ai.usage.input_tokens": usage.get("input_tokens"),
                "gen_ai.usage.output_tokens": usage.get("output_tokens"),
                "gen_ai.usage.cache_read.input_tokens": cached,
            }
    return {}
