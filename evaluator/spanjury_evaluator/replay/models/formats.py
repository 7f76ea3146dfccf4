"""The model APIs on the wire. A reply is kept whole, and streamed to whoever asks for a stream."""

import json
import re
from collections.abc import Iterator
from typing import Any, Protocol

from spanjury._replay.models import Answer
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.steps import Usage
from spanjury_evaluator.domain.values import as_text

Json = dict[str, Any]

# Where the events of another API's stream are kept, and the lines of one that sends JSON Lines.
EVENTS, LINES = "$events", "$lines"
# Begins the ids that we make up, which no provider knows.
MADE_UP = "spanjury"

_EVENT_END = re.compile(r"\r\n\r\n|\n\n|\r\r")
_DATA = re.compile(r"^data: ?(.*?)\r?$", re.MULTILINE)
_PIECE = 32  # characters of text in an event


class Format(Protocol):
    conversation: str  # the request's field that holds the messages

    def assemble(self, events: list[Json]) -> Json:
        """The reply that a stream adds up to. Raises LookupError if the stream is cut short."""

    def events(self, reply: Json, request: Json) -> Iterator[Json]: ...

    def items(self, message: Message) -> list[Json]:
        """The message as a request has it."""

    def reply(self, message: Message, id: str, usage: Usage | None, cut_off: bool) -> Json: ...


class ChatCompletions:
    conversation = "messages"

    def assemble(self, events: list[Json]) -> Json:
        reply: Json = {}
        choices: dict[int, Json] = {}
        for event in events:
            reply |= {key: value for key, value in event.items() if value or key not in reply}
            for choice in event.get("choices") or ():
                whole = choices.setdefault(index := choice.get("index", 0), {"index": index})
                _merge(whole.setdefault("message", {}), choice.get("delta") or {})
                _merge(whole, {k: v for k, v in choice.items() if k not in ("delta", "message")})
        if reply.get("error") or not choices[0]["finish_reason"]:
            raise LookupError
        for choice in choices.values():
            choice["message"] = {"role": "assistant", "content": None} | choice["message"]
            for call in choice["message"].get("tool_calls") or ():
                call.pop("index", None)
        reply.pop("obfuscation", None)
        return reply | {"object": "chat.completion", "choices": list(choices.values())}

    def events(self, reply: Json, request: Json) -> Iterator[Json]:
        head = {k: v for k, v in reply.items() if k != "usage"}
        head["object"] = "chat.completion.chunk"
        wants_usage = (request.get("stream_options") or {}).get("include_usage")
        for choice in reply["choices"]:
            opening = dict(choice["message"])
            text, calls = opening.get("content"), opening.pop("tool_calls", None) or ()
            deltas = [opening]
            if isinstance(text, str):
                deltas = [opening | {"content": ""}, *({"content": p} for p in _pieces(text))]
            deltas += [{"tool_calls": [call | {"index": n}]} for n, call in enumerate(calls)]
            for delta in deltas:
                part = {"index": choice.get("index", 0), "delta": delta, "finish_reason": None}
                yield head | {"choices": [part]}
            end = {key: value for key, value in choice.items() if key != "message"}
            usage = {} if wants_usage else {"usage": reply.get("usage")}
            yield head | {"choices": [end | {"delta": {}}], **usage}
        if wants_usage and reply.get("usage"):
            yield head | {"choices": [], "usage": reply["usage"]}

    def items(self, message: Message) -> list[Json]:
        item: Json = {"role": message.role, "content": message.content or ""}
        if message.role == "tool":
            item["tool_call_id"] = message.tool_call_id
        if message.tool_calls:
            item["content"] = message.content or None
            item["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": _arguments(call.arguments)},
                }
                for call in message.tool_calls
            ]
        return [item]

    def reply(self, message: Message, id: str, usage: Usage | None, cut_off: bool) -> Json:
        finish = "length" if cut_off else "tool_calls" if message.tool_calls else "stop"
        choice = {"index": 0, "message": self.items(message)[0], "finish_reason": finish}
        reply = {"id": f"chatcmpl-{id}", "object": "chat.completion", "created": 0}
        return reply | {"choices": [choice], "usage": _counts(usage, "prompt", "completion")}


class Responses:
    conversation = "input"

    def assemble(self, events: list[Json]) -> Json:
        ends = ("response.completed", "response.incomplete")
        reply: Json = [event for event in events if event.get("type") in ends][-1]["response"]
        done = [e["item"] for e in events if e.get("type") == "response.output_item.done"]
        return reply | {"output": reply.get("output") or done}

    def events(self, reply: Json, request: Json) -> Iterator[Json]:
        for number, (kind, fields) in enumerate(self._events(reply)):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def _events(self, reply: Json) -> Iterator[tuple[str, Json]]:
        begun: Json = {"response": reply | {"status": "in_progress", "output": [], "usage": None}}
        yield "created", begun
        yield "in_progress", begun
        for index, item in enumerate(reply["output"]):
            at = {"output_index": index, "item_id": item.get("id")}
            blanks: dict[str, Json] = {
                "message": {"content": []},
                "function_call": {"arguments": ""},
            }
            blank = item | blanks.get(item["type"], {})
            yield "output_item.added", {"output_index": index, "item": blank}
            if item["type"] == "function_call":
                whole = {"name": item["name"], "arguments": item["arguments"]}
                yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
                yield "function_call_arguments.done", at | whole
            for place, part in enumerate(item["content"] if item["type"] == "message" else ()):
                at_part = at | {"content_index": place}
                field = "refusal" if part["type"] == "refusal" else "text"
                yield "content_part.added", at_part | {"part": part | {field: ""}}
                for piece in _pieces(part[field]):
                    yield f"{part['type']}.delta", at_part | {"delta": piece, "logprobs": []}
                yield f"{part['type']}.done", at_part | {field: part[field], "logprobs": []}
                yield "content_part.done", at_part | {"part": part}
            yield "output_item.done", {"output_index": index, "item": item}
        ending = "incomplete" if reply.get("status") == "incomplete" else "completed"
        yield ending, {"response": reply}

    def items(self, message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"call_id": message.tool_call_id, "output": message.content or ""}
            return [{"type": "function_call_output", **result}]
        said: list[Json] = [{"role": message.role, "content": message.content or ""}]
        return (said if message.content or not message.tool_calls else []) + [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": _arguments(call.arguments),
            }
            for call in message.tool_calls
        ]

    def reply(self, message: Message, id: str, usage: Usage | None, cut_off: bool) -> Json:
        output = self.items(message)
        for number, item in enumerate(output):
            if "role" in item:
                part = {"type": "output_text", "text": item["content"], "annotations": []}
                item |= {"type": "message", "content": [part]}
            item |= {"id": f"{'msg' if 'role' in item else 'fc'}_{id}{number}"}
            item |= {"status": "completed"}
        if counts := _counts(usage, "input", "output"):
            counts["output_tokens_details"] = {"reasoning_tokens": 0}
            counts["input_tokens_details"] = {"cached_tokens": usage and (usage.cached_tokens or 0)}
        return {
            "id": f"resp_{id}",
            "object": "response",
            "created_at": 0,
            "status": "incomplete" if cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": counts,
        }


class Messages:
    """Anthropic's."""

    conversation = "messages"

    def assemble(self, events: list[Json]) -> Json:
        reply: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            delta = {k: v for k, v in event.get("delta", {}).items() if k != "type"}
            if event["type"] == "message_start":
                reply = event["message"]
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta":
                cited = {"citations": [delta["citation"]]} if "citation" in delta else None
                _merge(blocks[event["index"]], cited or delta)
            elif event["type"] == "message_delta":
                counts = {k: v for k, v in event.get("usage", {}).items() if v is not None}
                reply |= delta | {"usage": reply.get("usage", {}) | counts}
        if not reply["stop_reason"]:
            raise LookupError
        for block in blocks.values():
            if text := block.pop("partial_json", ""):
                block["input"] = json.loads(text)
        return reply | {"content": list(blocks.values())}

    def events(self, reply: Json, request: Json) -> Iterator[Json]:
        ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence")}
        yield {"type": "message_start", "message": reply | dict.fromkeys(ending) | {"content": []}}
        for index, block in enumerate(reply["content"]):
            blank: Json = {}
            deltas: list[Json] = []
            if "input" in block:
                blank["input"] = {}
                deltas += [{"type": "input_json_delta", "partial_json": as_text(block["input"])}]
            for field in filter(block.get, ("text", "thinking", "signature")):
                blank[field] = ""
                pieces = _pieces(block[field]) if field == "text" else [block[field]]
                deltas += [{"type": f"{field}_delta", field: piece} for piece in pieces]
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": ending, "usage": reply.get("usage") or {}}
        yield {"type": "message_stop"}

    def items(self, message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"tool_use_id": message.tool_call_id, "content": message.content or ""}
            return [{"role": "user", "content": [{"type": "tool_result", **result}]}]
        blocks: list[Json] = [{"type": "text", "text": message.content}] if message.content else []
        blocks += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}
            for call in message.tool_calls
        ]
        return [{"role": "assistant" if message.role == "assistant" else "user", "content": blocks}]

    def reply(self, message: Message, id: str, usage: Usage | None, cut_off: bool) -> Json:
        stop = "max_tokens" if cut_off else "tool_use" if message.tool_calls else "end_turn"
        usage = usage or Usage()
        # Its clients insist on counts.
        counts = {
            "input_tokens": usage.input_tokens or 0,
            "output_tokens": usage.output_tokens or 0,
        }
        ending = {"stop_reason": stop, "stop_sequence": None, "usage": counts}
        return {"id": f"msg_{id}", "type": "message", **self.items(message)[0], **ending}


FORMATS: dict[str, Format] = {
    "/chat/completions": ChatCompletions(),
    "/responses": Responses(),
    "/messages": Messages(),
}


def read_reply(endpoint: str, body: str) -> Any:
    """A response's body as one value. None where it is cut short, or is not JSON."""
    try:
        if body.lstrip().startswith(("{", "[")):
            try:
                return json.loads(body)
            except ValueError:
                return {LINES: [json.loads(line) for line in body.split("\n") if line.strip()]}
        texts = ("\n".join(_DATA.findall(event)) for event in _EVENT_END.split(body))
        events = [json.loads(text) for text in texts if text and text != "[DONE]"]
        if endpoint in FORMATS:
            return FORMATS[endpoint].assemble(events)
        return {EVENTS: events} if events else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def write_reply(endpoint: str, request: Json, reply: Any, status: int = 200) -> Answer:
    if status == 200 and endpoint in FORMATS and request.get("stream"):
        events = list(FORMATS[endpoint].events(reply, request))
    elif isinstance(reply, dict) and EVENTS in reply:
        events = reply[EVENTS]
    elif isinstance(reply, dict) and LINES in reply:
        lines = "".join(f"{json.dumps(line)}\n" for line in reply[LINES])
        return Answer(status, "application/x-ndjson", lines)
    else:
        return Answer(status, "application/json", json.dumps(reply))
    is_named = endpoint in ("/responses", "/messages")
    texts = [
        (f"event: {event['type']}\n" if is_named else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    done = "data: [DONE]\n\n" if endpoint.endswith("/completions") else ""
    return Answer(status, "text/event-stream", "".join(texts) + done)


# Some servers repeat these in every chunk.
_WHOLE_TEXTS = ("role", "id", "type", "name", "finish_reason", "format")


def _merge(whole: Json, delta: Json) -> None:
    """Add a stream's delta: texts grow, and a list's items are told apart by their `index`."""
    for key, value in delta.items():
        held = whole.get(key)
        if isinstance(value, list):
            held = whole[key] = held or []
            for item in value:
                if same := next((each for each in held if _continues(each, item)), None):
                    _merge(same, item)
                else:
                    held.append(item)
        elif isinstance(held, dict) and isinstance(value, dict):
            _merge(held, value)
        elif isinstance(held, str) and isinstance(value, str) and key not in _WHOLE_TEXTS:
            whole[key] += value
        elif value or held is None:
            whole[key] = value


def _continues(held: Any, item: Any) -> bool:
    if not isinstance(item, dict) or "index" not in item or held.get("index") != item["index"]:
        return False
    return not (item.get("id") and held.get("id")) or item["id"] == held["id"]


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def _arguments(arguments: Any) -> str:
    return as_text(arguments) or "{}"


def _counts(usage: Usage | None, read: str, written: str) -> Json | None:
    if usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    return {
        f"{read}_tokens": usage.input_tokens,
        f"{written}_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
