"""Chat transcripts: a `messages` list in OpenAI's shape, as the spans that an agent would send.

A user's message starts a turn, an assistant's is a model call, and a tool's is a tool call.
"""

import hashlib
import json
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Any

from spanjury.attributes import SESSION_ID
from spanjury_collector.formats.chat_logs import (
    SESSION_KEYS,
    Message,
    messages_of,
    numbered_messages,
)
from spanjury_collector.formats.spans import ImportedSpan
from spanjury_collector.formats.values import Record, as_attributes, as_json, decoded, first
from spanjury_collector.records import Span

SCOPE = "spanjury.transcript"
MESSAGE_INDEX = "spanjury.transcript.message"  # the place in `messages` that a span came from
# Each prompt repeats the messages before it. Past this many characters, calls record no prompt.
MAX_PROMPTS = 32_000_000

_OPERATION, _INPUT = "gen_ai.operation.name", "gen_ai.input.messages"
_USAGE = "langfuse.observation.usage_details"  # the one key that holds any vendor's usage object


def transcript_spans(transcript: Record) -> list[Span]:
    """The spans of one transcript. `MESSAGE_INDEX` says which message each came from."""
    return list(Transcripts().spans(transcript))


class Transcripts:
    """Reads the transcripts of one file.

    A span's id is a hash of the session and the messages so far, so it is the same in each import.
    The spans have no duration. They start one nanosecond apart from the time of reading, which
    keeps their order.
    """

    def __init__(self) -> None:
        self.without_prompt = 0  # model calls past `MAX_PROMPTS`
        self._clock = count(time.time_ns())
        self._unnamed = Counter[str]()
        self._parts = Counter[str]()  # a session's lines that did not repeat the one before
        self._said: dict[str, list[int]] = {}  # hashes of the messages of its latest part

    def spans(self, transcript: Record) -> Iterator[ImportedSpan]:
        numbered = numbered_messages(messages_of(transcript))
        texts = [as_json(message) for _, message in numbered]
        # The order of keys changes when a file is saved again, and the ids must not.
        sorted_texts = [json.dumps(message, sort_keys=True, default=str) for _, message in numbered]
        session = self._session(transcript, sorted_texts)
        # A system prompt may change from one request to the next, as with today's date in it.
        said = [at for at, (_, message) in enumerate(numbered) if message["role"] != "system"]
        known = self._already_read(session, [hash(sorted_texts[at]) for at in said])
        history = hashlib.sha256(as_json([session, self._parts[session]]).encode())
        tools = decoded(first(transcript, "tools", "functions"))
        definitions = as_json(tools) if tools else None
        sizes = list(accumulate(map(len, texts), initial=len(definitions or "")))
        shared = {SESSION_ID: session, "user.id": first(transcript, "user_id", "userId")}
        waiting, spent, trace_id, root_id = _Waiting(), 0, "", ""

        for place, at in enumerate(said):
            index, message = numbered[at]
            history.update(sorted_texts[at].encode())
            digest, role, alone = history.hexdigest(), message["role"], f"[{texts[at]}]"
            steps: list[tuple[str, str, Record]] = []
            if role == "user" or not place:
                trace_id, root_id = digest[:32], digest[32:48]
                turn = {_OPERATION: "invoke_agent", _INPUT: alone if role == "user" else None}
                steps.append((root_id, "turn", turn))
            if role == "assistant":
                waiting.add(message)
                call = {
                    _OPERATION: "chat",
                    "gen_ai.agent.name": first(message, "name"),
                    "gen_ai.request.model": message.get("model") or first(transcript, "model"),
                    "gen_ai.output.messages": alone,
                    _USAGE: message.get("usage"),
                }
                if place == len(said) - 1:
                    call |= _of_completion(transcript)
                spent += sizes[at]
                if place >= known and spent <= MAX_PROMPTS:
                    call[_INPUT] = f"[{','.join(texts[:at])}]"
                    call["gen_ai.tool.definitions"] = definitions
                self.without_prompt += place >= known and spent > MAX_PROMPTS
                steps.append((digest[48:], "chat", call))
            elif role == "tool":
                request = waiting.take(message)
                name = f"execute_tool {request.name}"
                steps.append((digest[48:], name, _tool_call(request, message)))
            for id, name, stated in steps if place >= known else ():
                attributes = as_attributes(shared | stated | {MESSAGE_INDEX: index})
                parent = "" if id == root_id else root_id
                start = next(self._clock)
                yield ImportedSpan(trace_id, id, parent, name, start, None, attributes, scope=SCOPE)

    def _session(self, transcript: Record, texts: list[str]) -> str:
        if (named := first(transcript, *SESSION_KEYS)) is not None:
            return str(named)
        # A row's number is no name, since the next file has the same numbers.
        if isinstance(id := transcript.get("id"), str) and id and not id.isdigit():
            return id
        name = "chat-" + hashlib.sha256("".join(texts).encode()).hexdigest()[:12]
        self._unnamed[name] += 1  # two people may have the very same conversation
        return name if self._unnamed[name] == 1 else f"{name}-{self._unnamed[name]}"

    def _already_read(self, session: str, said: list[int]) -> int:
        """How many messages an earlier line gave: a log of requests repeats the history in each."""
        earlier = self._said.get(session, [])
        if any(one != other for one, other in zip(earlier, said, strict=False)):
            self._parts[session] += 1
            earlier = []
        self._said[session] = max(earlier, said, key=len)
        return len(earlier)


def _of_completion(transcript: Record) -> Record:
    """What a whole chat completion beside the messages says of the last call."""
    match decoded(transcript.get("response")):
        case {"model": str(model), "usage": dict(usage)}:
            return {"gen_ai.response.model": model, _USAGE: usage}
    return {}


@dataclass(eq=False)
class _Request:
    id: Any
    name: Any
    arguments: Any
    agent: Any
    is_answered: bool = False


class _Waiting:
    """The requests for tools that have no result yet. Some vendors repeat or omit their ids."""

    def __init__(self) -> None:
        self._queues: dict[tuple[str, str], deque[_Request]] = {}

    def add(self, reply: Message) -> None:
        newest: dict[tuple[str, str], deque[_Request]] = defaultdict(deque)
        for call in reply.get("tool_calls") or ():
            function = call.get("function") or call
            arguments = first(function, "arguments", "args", "input")
            request = _Request(call.get("id"), function.get("name"), arguments, reply.get("name"))
            for key in ("id", str(request.id)), ("name", str(request.name)), ("any", ""):
                newest[key].append(request)
        self._queues |= newest

    def take(self, result: Message) -> _Request:
        """The first unanswered request with the result's id, or else its name, or else any."""
        id, name = result.get("tool_call_id"), result.get("name")
        keys = [("id", str(id))] if id else []
        for key in (*keys, ("name", str(name)) if name else ("any", "")):
            queue = self._queues.get(key)
            while queue:
                if not (request := queue.popleft()).is_answered:
                    request.is_answered = True
                    return request
        return _Request(id, name or "unknown", None, None)


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and (block.get("type") == "text" or block.keys() == {"text"})


def _tool_call(request: _Request, result: Message) -> Record:
    content = result.get("content", "")
    blocks = content if isinstance(content, list) else ()
    if blocks and all(map(_is_text, blocks)):
        content = "\n".join(block["text"] for block in blocks)
    is_error = result.get("is_error") is True or result.get("status") == "error"
    return {
        _OPERATION: "execute_tool",
        "gen_ai.agent.name": request.agent or None,
        "gen_ai.tool.name": request.name,
        "gen_ai.tool.call.id": request.id or None,
        "gen_ai.tool.call.arguments": request.arguments,
        "gen_ai.tool.call.result": content,
        "gen_ai.tool.status": "error" if is_error else None,
    }
