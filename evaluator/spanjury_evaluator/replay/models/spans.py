"""A model call that passed through the proxy, as a span."""

import json
import secrets
from collections import OrderedDict
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from spanjury import attributes
from spanjury._export.pipeline import pipeline
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig
from spanjury_evaluator.replay.models.formats import FORMATS, Json, read_reply
from spanjury_evaluator.replay.models.request import ModelRequest
from spanjury_evaluator.traces import usage
from spanjury_evaluator.traces.messages import last_text, read_messages

NAME = "spanjury-model-proxy"
MOST_CONVERSATIONS = 100_000

_RESOURCE = Resource({"service.name": NAME})
_SCOPE = InstrumentationScope(NAME)
_PARAMETERS = ("model", "temperature", "top_p", "max_tokens", "seed")
_USAGE_KEYS = {
    usage.CACHED: "cache_read.input_tokens",
    usage.WRITTEN: "cache_creation.input_tokens",
    usage.REASONING: "reasoning.output_tokens",
}


@dataclass
class Exchange:
    """A request and its response, with no header of either."""

    endpoint: str
    request: str
    start_ns: int
    end_ns: int = 0
    first_chunk_ns: int | None = None
    status: int = 0
    response: str = ""
    error: str | None = None  # why the response did not come whole


class TracedCall:
    """Raises ValueError for a call that is not to one of the chat APIs."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self.body = exchange, decoded(exchange.request)
        if exchange.endpoint not in FORMATS or not isinstance(self.body, dict):
            raise ValueError(exchange.endpoint)
        reply = read_reply(exchange.endpoint, exchange.response)
        self.reply: Json = reply if isinstance(reply, dict) else {}
        self.prompt = ModelRequest(exchange.endpoint, self.body).messages
        parts = read_messages(self.reply, "assistant") if exchange.status == 200 else []
        # The Responses API gives the text and each tool call as items of their own.
        parts = parts if exchange.endpoint == "/responses" else parts[:1]
        text = "\n".join(part.content for part in parts if part.content)
        calls = tuple(call for part in parts for call in part.tool_calls)
        self.said = Message(role="assistant", content=text, tool_calls=calls) if parts else None

    def span(self, parent: SpanContext | None, session_id: str | None) -> ReadableSpan:
        exchange, scrubber = self._exchange, pipeline().scrubber
        trace_id = parent.trace_id if parent else secrets.randbits(128)
        error = self._error()
        told = scrubber.value(error) if scrubber.content else None
        facts = self._attributes() | {attributes.SESSION_ID: session_id}
        return ReadableSpan(
            scrubber.value(f"chat {self.body.get('model') or ''}".strip()),
            SpanContext(trace_id, secrets.randbits(64), False, TraceFlags(TraceFlags.SAMPLED)),
            parent=parent,
            resource=_RESOURCE,
            attributes=scrubber.attributes({k: v for k, v in facts.items() if v is not None}),
            kind=SpanKind.CLIENT,
            status=Status(StatusCode.ERROR, told) if error else Status(),
            start_time=exchange.start_ns,
            end_time=exchange.end_ns,
            instrumentation_scope=_SCOPE,
        )

    def _attributes(self) -> dict[str, Any]:
        exchange, body, reply = self._exchange, self.body, self.reply
        counts = usage.in_object(reply.get("usage"))
        counts.pop(usage.TOTAL, None)
        choice = next(iter(as_list(reply.get("choices"))), None)
        finish = dig(choice, "finish_reason") or reply.get("stop_reason")
        finish = finish or dig(reply, "incomplete_details", "reason")
        first = exchange.first_chunk_ns
        is_held_by_server = body.get("previous_response_id") or body.get("conversation")
        return {
            "gen_ai.operation.name": "chat",
            "openai.api.type": "responses" if is_held_by_server else None,
            **{f"gen_ai.request.{name}": as_text(body.get(name)) for name in _PARAMETERS},
            "gen_ai.response.model": as_text(reply.get("model")),
            "gen_ai.response.finish_reasons": as_text([finish]) if finish else None,
            **{f"gen_ai.usage.{_USAGE_KEYS.get(name, name)}": n for name, n in counts.items()},
            "gen_ai.input.messages": _as_parts(self.prompt),
            "gen_ai.output.messages": _as_parts([self.said]) if self.said else None,
            "gen_ai.tool.definitions": as_text(body.get("tools") or None),
            attributes.FIRST_CHUNK_SECONDS: first and (first - exchange.start_ns) / 1e9,
            attributes.USER_ID: as_text(body.get("user") or dig(body, "metadata", "user_id")),
        }

    def _error(self) -> str | None:
        exchange = self._exchange
        if exchange.error and not self.said:
            return exchange.error
        if exchange.status != 200 or self.reply.get("error"):
            said = as_text(dig(self.reply, "error", "message")) or exchange.response
            return f"HTTP {exchange.status} {clip(said, 300)}".strip()
        return None if self.said else "the reply was cut short, or is not a model's"


class Conversations:
    """Finds the session of a call that names none, by the earlier reply that its prompt repeats."""

    def __init__(self) -> None:
        self._sessions: OrderedDict[bytes, str | None] = OrderedDict()

    def session_of(self, call: TracedCall) -> str:
        user, prompt = call.body.get("user"), call.prompt
        replies = [at for at, message in enumerate(prompt) if message.role == "assistant"]
        earlier = call.body.get("previous_response_id") or (
            replies and _mark(user, prompt[: replies[-1]], prompt[replies[-1]])
        )
        session = self._sessions.get(_digest(earlier)) or f"proxy-{secrets.token_hex(10)}"
        for mark in (call.reply.get("id"), call.said and _mark(user, prompt, call.said)):
            if mark:
                # Where two sessions have said the same, a later call cannot be told to be either's.
                is_own = self._sessions.setdefault(key := _digest(mark), session) == session
                self._sessions[key] = session if is_own else None
        while len(self._sessions) > MOST_CONVERSATIONS:
            self._sessions.popitem(last=False)
        return session


def _mark(user: object, before: list[Message], reply: Message) -> list[object]:
    """What stays the same when an agent trims its history, or leaves its tool calls out of it."""
    said = reply.tool_calls[-1].id if reply.tool_calls else (reply.content or "").strip()
    return [user, last_text(before, "user"), said]


def _digest(mark: object) -> bytes:
    return sha256(repr(mark).encode(errors="replace")).digest()[:16]


def _as_parts(messages: list[Message]) -> str:
    """In the shape of OpenTelemetry's conventions."""

    def parts(message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"id": message.tool_call_id, "response": message.content}
            return [{"type": "tool_call_response", **result, "is_error": message.is_error}]
        text: list[Json] = [{"type": "text", "content": message.content}] if message.content else []
        files = [{"type": "uri", "modality": f.kind, "uri": f.name} for f in message.attachments]
        return text + files + [{"type": "tool_call", **dict(call)} for call in message.tool_calls]

    return json.dumps([{"role": m.role, "parts": parts(m)} for m in messages], ensure_ascii=False)
