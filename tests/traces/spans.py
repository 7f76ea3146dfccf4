"""Spans written by hand, with times in milliseconds."""

import json
from itertools import count

from spanjury_collector.records import Span, Telemetry
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.traces.rebuild import rebuild

OPERATION = "gen_ai.operation.name"
_ids = count(1)


def span(name, start, end, parent=None, attributes=None, **fields):
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in (attributes or {}).items()}
    number = next(_ids)
    place = {
        "trace_id": parent.trace_id if parent else f"{number:032x}",
        "parent_id": parent.span_id if parent else "",
    }
    return Span(
        span_id=f"{number:016x}",
        name=name,
        start_ns=int(start * 1e6),
        duration_ns=int((end - start) * 1e6) if end >= start else None,
        attributes=texts,
        **place | fields,
    )


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks(*calls):
    parts = [{"type": "tool_call", "id": i, "name": n, "arguments": a} for i, n, a in calls]
    return {"role": "assistant", "parts": parts}


def gives(call_id, result):
    return {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": call_id, "response": result}],
    }


def _exchange(prompt, reply):
    prompt = [says("user", prompt)] if isinstance(prompt, str) else prompt
    reply = says("assistant", reply) if isinstance(reply, str) else reply
    messages = {"gen_ai.input.messages": prompt, "gen_ai.output.messages": reply and [reply]}
    return {key: value for key, value in messages.items() if value}


def agent(start, end, parent=None, question=None, answer=None, more=None, name="agent", **fields):
    attributes = {OPERATION: "invoke_agent", **_exchange(question, answer), **(more or {})}
    return span(name, start, end, parent, attributes, **fields)


def chat(start, end, parent=None, prompt=None, reply=None, tokens=None, more=None, **fields):
    usage = {} if tokens is None else {"gen_ai.usage.input_tokens": tokens}
    attributes = {OPERATION: "chat", **_exchange(prompt, reply), **usage, **(more or {})}
    return span("chat", start, end, parent, attributes, **fields)


def tool(name, start, end, parent=None, arguments=None, more=None, **fields):
    given = {} if arguments is None else {"gen_ai.tool.call.arguments": arguments}
    attributes = {OPERATION: "execute_tool", "gen_ai.tool.name": name, **given, **(more or {})}
    return span(f"execute_tool {name}", start, end, parent, attributes, **fields)


def step(module, start, end, parent=None, more=None, **fields):
    return span(module, start, end, parent, {"spanjury.module": module, **(more or {})}, **fields)


def read(*spans, logs=(), rules=None):
    return rebuild("s", Telemetry(list(spans), list(logs)), TraceRules.model_validate(rules or {}))


def turn_of(*spans, **options):
    (only,) = read(*spans, **options).turns
    return only
