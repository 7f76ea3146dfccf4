"""The chat completions endpoint of the OpenAI API, on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .answers import write_answer
from .reading import choose_calls, recognise_intents

TOKENS_A_CHUNK = 12


def start() -> str:
    """Serve from a background thread for as long as the process lives. Returns the base URL."""
    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


class Server(ThreadingHTTPServer):
    request_queue_size = 256


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        streamed = request.get("stream")
        body = (stream(request) if streamed else json.dumps(complete(request))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay out of the agent's terminal."""


def complete(request: dict[str, Any]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": None}
    if tools := request.get("tools"):
        calls = choose_calls(request["messages"], [tool["function"]["name"] for tool in tools])
        written = json.dumps(calls)
        message["tool_calls"] = [
            {
                "id": f"call_{len(request['messages'])}_{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for n, (name, arguments) in enumerate(calls)
        ]
    else:
        written = json.dumps({"intents": recognise_intents(request["messages"])})
        message["content"] = written
    finish = "tool_calls" if message.get("tool_calls") else "stop"
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return envelope(request, "chat.completion", choices=[choice], usage=usage(request, written))


def stream(request: dict[str, Any]) -> str:
    whole = tokens(write_answer(request["messages"]))
    sent = whole[: request.get("max_tokens")]
    parts = ["".join(sent[n : n + TOKENS_A_CHUNK]) for n in range(0, len(sent), TOKENS_A_CHUNK)]
    choices: list[dict[str, Any]] = [
        {"index": 0, "delta": {"role": "assistant", "content": part}} for part in parts
    ]
    choices[-1]["finish_reason"] = "stop" if sent == whole else "length"
    chunks: list[dict[str, Any]] = [{"choices": [choice]} for choice in choices]
    chunks.append({"choices": [], "usage": usage(request, "".join(sent))})
    events = [json.dumps(envelope(request, "chat.completion.chunk", **chunk)) for chunk in chunks]
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


def envelope(request: dict[str, Any], kind: str, **fields: Any) -> dict[str, Any]:
    return {"id": "stand-in", "object": kind, "created": 0, "model": request["model"], **fields}


def tokens(text: str) -> list[str]:
    """A word or any other character counts as one token."""
    return re.findall(r"\s*(?:[A-Za-z0-9_]+|\S)", text)


def usage(request: dict[str, Any], written: str) -> dict[str, int]:
    prompt = json.dumps([request["messages"], request.get("tools")], ensure_ascii=False)
    read, wrote = len(tokens(prompt)), len(tokens(written))
    return {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote}
