"""A scripted OpenAI-compatible server on loopback. It tests the wire path, never a model's skill.

with scripted_model(lambda request: Reply("hello")) as model:
    OpenAI(base_url=model.url, api_key="none").chat.completions.create(...)
    assert model.requests[0].text == ...
"""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Request:
    number: int  # from 0, in order of arrival
    path: str
    headers: dict[str, str]  # names in lower case
    body: dict[str, Any]

    @property
    def messages(self) -> list[dict[str, Any]]:
        """In the shape of the chat API, also for a request to the Responses API."""
        if "input" not in self.body:
            return list(self.body.get("messages", []))
        items = self.body["input"]
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        system = [{"role": "system", "content": self.body.get("instructions")}]
        return system * bool(self.body.get("instructions")) + [*map(_as_message, items)]

    @property
    def tools(self) -> list[str]:
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools") or ()]

    @property
    def text(self) -> str:
        """The content of all messages."""
        return "\n".join(str(message.get("content") or "") for message in self.messages)


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    tool_calls: Sequence[tuple[str, Any]] = ()  # name and arguments
    input_tokens: int | None = 10  # None: the reply reports no usage
    output_tokens: int = 5
    cached_tokens: int = 0
    finish_reason: str | None = None  # by default `stop` or `tool_calls`
    message: Mapping[str, Any] = field(default_factory=dict)  # further keys, such as `refusal`


@dataclass(frozen=True)
class Status:
    """A raw HTTP response. A body that is not bytes is sent as JSON."""

    code: int
    body: Any = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def error(status: int, message: str, code: str | None = None, **headers: str) -> Status:
    """An error in OpenAI's shape: `error(429, "slow down", retry_after="1")`."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Status(status, {"error": {"message": message, "type": code, "code": code}}, named)


# A string is the reply's text, and a dict is sent as JSON text. Scripts run on many threads.
Script = Callable[[Request], Reply | Status | str | dict[str, Any]]


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script  # may be replaced while the server runs
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Request] = []
        self.replies: list[Reply] = []
        self.lock = threading.Lock()

    @property
    def served(self) -> dict[str, int]:
        """The true usage: what a trace of these calls should add up to."""
        counted = [reply for reply in self.replies if reply.input_tokens is not None]
        return {
            "calls": len(self.replies),
            "input_tokens": sum(reply.input_tokens or 0 for reply in counted),
            "output_tokens": sum(reply.output_tokens for reply in counted),
        }

    @property
    def judge_env(self) -> dict[str, str]:
        """The variables that make this server the judge."""
        return {
            "SPANJURY_JUDGE_MODEL": "scripted",
            "SPANJURY_JUDGE_BASE_URL": self.url,
            "SPANJURY_JUDGE_API_KEY": "none",
        }


@contextmanager
def scripted_model(script: Script) -> Iterator[ScriptedModel]:
    with ScriptedModel(script) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self) -> None:
        with suppress(ConnectionError):  # a client that timed out has gone
            super().handle()

    def finish(self) -> None:
        with suppress(ConnectionError):
            super().finish()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        with self.server.lock:
            request = Request(len(self.server.requests), self.path, headers, body)
            self.server.requests.append(request)
        if not self.path.endswith(("/chat/completions", "/responses")):
            return self._send(Status(404, b"404 page not found"))
        reply = self.server.script(request)
        if isinstance(reply, dict):
            reply = json.dumps(reply, ensure_ascii=False)
        if isinstance(reply, str):
            reply = Reply(reply)
        if isinstance(reply, Reply):
            self.server.replies.append(reply)
            chat = _stream if body.get("stream") else _completion
            reply = (_response if self.path.endswith("/responses") else chat)(request, reply)
        return self._send(reply)

    def _send(self, status: Status) -> None:
        body = status.body if isinstance(status.body, bytes) else json.dumps(status.body).encode()
        self.send_response_only(status.code)
        headers = {name.lower(): value for name, value in status.headers.items()}
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _completion(request: Request, reply: Reply) -> Status:
    message = {"role": "assistant", "content": reply.text, **reply.message}
    if reply.tool_calls:
        message["tool_calls"] = _tool_calls(request, reply)
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return Status(200, _envelope(request, "chat.completion", [choice], _usage(reply)))


def _stream(request: Request, reply: Reply) -> Status:
    text = reply.text or ""
    deltas: list[dict[str, Any]] = [{"role": "assistant", "content": "", **reply.message}]
    deltas += [{"content": text[start : start + 8]} for start in range(0, len(text), 8)]
    for index, call in enumerate(_tool_calls(request, reply)):
        deltas.append({"tool_calls": [{"index": index, **call}]})
    choices: list[Any] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": _finish_reason(reply)})
    chunks = [_envelope(request, "chat.completion.chunk", [choice]) for choice in choices]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        chunks.append(_envelope(request, "chat.completion.chunk", [], _usage(reply)))
    events = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
    return Status(200, events.encode(), {"content-type": "text/event-stream"})


def _as_message(item: dict[str, Any]) -> dict[str, Any]:
    if item.get("type") == "function_call":
        call = {"id": item["call_id"], "function": {k: item[k] for k in ("name", "arguments")}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    if item.get("type") == "function_call_output":
        return {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
    return item


def _response(request: Request, reply: Reply) -> Status:
    """The Responses API. A stream has only its first and last events."""
    text: dict[str, Any] = {"type": "output_text", "text": reply.text, "annotations": []}
    message = {"type": "message", "role": "assistant", "status": "completed", "content": [text]}
    output = [{"id": f"msg_{request.number}", **message}] * (reply.text is not None) + [
        {
            "type": "function_call",
            "id": f"fc_{call['id']}",
            "call_id": call["id"],
            **call["function"],
        }
        for call in _tool_calls(request, reply)
    ]
    usage = reply.input_tokens and {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    response = {
        "id": f"resp_{request.number}",
        "object": "response",
        "created_at": 1_700_000_000,
        "model": request.body.get("model"),
        "status": "completed",
        "output": output,
        "usage": usage,
        "tools": request.body.get("tools") or [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }
    if not request.body.get("stream"):
        return Status(200, response)
    events = [
        {"type": f"response.{kind}", "sequence_number": number, "response": response}
        for number, kind in enumerate(("created", "completed"))
    ]
    body = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return Status(200, body.encode(), {"content-type": "text/event-stream"})


def _envelope(request: Request, kind: str, choices: list[Any], usage: Any = None) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{request.number}",
        "object": kind,
        "created": 1_700_000_000,
        "model": request.body.get("model"),
        "choices": choices,
        "usage": usage,
    }


def _tool_calls(request: Request, reply: Reply) -> list[dict[str, Any]]:
    return [
        {
            "id": f"call_{request.number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)},
        }
        for index, (name, arguments) in enumerate(reply.tool_calls)
    ]


def _finish_reason(reply: Reply) -> str:
    return reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")


def _usage(reply: Reply) -> dict[str, Any] | None:
    if reply.input_tokens is None:
        return None
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
