"""Chat transcripts: a `messages` list in OpenAI's shape, as the spans that an agent would send.

A user's message starts a turn, an assistant's is a model call, and a tool's is a tool call.
"""

import hashlib
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spanjury.attributes import SESSION_ID
from spanjury_collector.errors import BadRequest
from spanjury_collector.formats.values import as_attributes, as_json, decoded, first
from spanjury_collector.records import Span

SCOPE = "spanjury.transcript"
MESSAGE_INDEX = "spanjury.transcript.message"  # the place in `messages` that a span came from
# Each prompt repeats the messages before it. Past this many characters, calls record no prompt.
MAX_PROMPTS = 32_000_000

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_SESSION_KEYS = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id")

Message = dict[str, Any]


def transcript_spans(transcript: dict[str, Any]) -> list[Span]:
    """The spans of one transcript. `MESSAGE_INDEX` says which message each came from."""
    return list(Transcripts().spans(transcript))


@dataclass(eq=False)
class _Request:
    id: Any
    name: Any
    arguments: Any
    agent: Any
    is_answered: bool = False


class Transcripts:
    """Reads the transcripts of one file.

    A span's id is a hash of the session and the messages so far. So a conversation that is logged
    again as it grows gives only its new spans. The spans have no duration, and start one
    nanosecond apart from the time of reading, which keeps their order.
    """

    def __init__(self) -> None:
        self.without_prompt = 0  # model calls past `MAX_PROMPTS`
        self._clock = time.time_ns()
        self._seen: set[str] = set()
        self._unnamed = Counter[str]()

    def spans(self, transcript: dict[str, Any]) -> Iterator[Span]:
        messages = [
            (index, message)
            for index, item in enumerate(decoded(transcript["messages"]))
            for message in _normalised(item, index)
        ]
        texts = [as_json(message) for _, message in messages]
        session = self._session(transcript, texts)
        shared = {SESSION_ID: session, "user.id": first(transcript, "user_id", "userId")}
        tools = first(transcript, "tools", "functions")
        tools = as_json(decoded(tools)) if tools else ""
        history = hashlib.sha256(as_json(session).encode())
        waiting = _Waiting()
        trace_id = root_id = ""
        size, spent = len(tools), 0

        def span(id: str, index: int, name: str, attributes: dict[str, Any]) -> Iterator[Span]:
            if id not in self._seen:
                self._seen.add(id)
                self._clock += 1
                stated = as_attributes({**shared, **attributes, MESSAGE_INDEX: index})
                parent = "" if id == root_id else root_id
                yield Span(trace_id, id, parent, name, self._clock, None, stated, scope=SCOPE)

        for place, (index, message) in enumerate(messages):
            history.update(texts[place].encode())
            digest, role = history.hexdigest(), message["role"]
            if role == "user" or (role != "system" and not root_id):
                trace_id, root_id = digest[:32], digest[32:48]
                turn = {
                    "gen_ai.operation.name": "invoke_agent",
                    "gen_ai.input.messages": f"[{texts[place]}]" if role == "user" else None,
                }
                yield from span(root_id, index, "turn", turn)
            if role == "assistant":
                waiting.add(message)
                spent += size
                call = {
                    "gen_ai.operation.name": "chat",
                    "gen_ai.agent.name": message.get("name") or None,
                    "gen_ai.request.model": message.get("model") or transcript.get("model"),
                    "gen_ai.output.messages": f"[{texts[place]}]",
                }
                if digest[48:] not in self._seen and spent <= MAX_PROMPTS:
                    call["gen_ai.input.messages"] = f"[{','.join(texts[:place])}]"
                    call["gen_ai.tool.definitions"] = tools or None
                elif digest[48:] not in self._seen:
                    self.without_prompt += 1
                yield from span(digest[48:], index, "chat", call)
            elif role == "tool":
                request = waiting.take(message)
                run = {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.agent.name": request.agent or None,
                    "gen_ai.tool.name": request.name,
                    "gen_ai.tool.call.id": request.id or None,
                    "gen_ai.tool.call.arguments": request.arguments,
                    "gen_ai.tool.call.result": _result(message.get("content")),
                    "gen_ai.tool.status": "error" if _is_error(message) else None,
                }
                yield from span(digest[48:], index, f"execute_tool {request.name}", run)
            size += len(texts[place])

    def _session(self, transcript: dict[str, Any], texts: list[str]) -> str:
        if (named := first(transcript, *_SESSION_KEYS)) is not None:
            return str(named)
        # A row's number is no name, since the next file has the same numbers.
        if isinstance(id := transcript.get("id"), str) and id and not id.isdigit():
            return id
        name = "chat-" + hashlib.sha256("".join(texts).encode()).hexdigest()[:12]
        self._unnamed[name] += 1  # two people may have the very same conversation
        return name if self._unnamed[name] == 1 else f"{name}-{self._unnamed[name]}"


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


def _normalised(message: Any, index: int) -> Iterator[Message]:
    """In today's OpenAI shape, also from its older `function_call` and Anthropic's blocks."""
    stated = message.get("role") if isinstance(message, dict) else None
    if not (role := _ROLES.get(str(stated).strip().lower())):
        raise BadRequest(
            "message {number} has the role {role}, and not system, user, assistant or tool",
            number=index + 1,
            role=as_json(stated)[:50],
        )
    message = {key: value for key, value in message.items() if value is not None} | {"role": role}
    calls = list(decoded(message.pop("tool_calls", None)) or ())
    if function := message.pop("function_call", None):
        calls.append({"type": "function", "function": function})
    results = []
    if isinstance(content := message.get("content"), list):
        message["content"] = []
        for block in content:
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "tool_use":
                calls.append(block)
            elif kind == "tool_result":
                results.append(block | {"role": "tool", "tool_call_id": block.get("tool_use_id")})
            else:
                message["content"].append(block)
    yield from results
    if message.get("content") or not results:
        yield message | {"tool_calls": calls} if calls else message


def _result(content: Any) -> Any:
    blocks = content if isinstance(content, list) else ()
    if blocks and all(isinstance(each, dict) and each.get("type") == "text" for each in blocks):
        return "\n".join(block["text"] for block in blocks)
    return "" if content is None else content


def _is_error(result: Message) -> bool:
    return result.get("is_error") is True or result.get("status") == "error"
