"""An OpenAI-compatible endpoint that passes everything at once, in each runner's own words."""

import json
import socket
import sys
from collections.abc import Mapping
from typing import Any

import uvicorn
from starlette.types import Receive, Scope, Send


def _completion(verdict: Mapping[str, Any]) -> bytes:
    message = {"role": "assistant", "content": json.dumps(verdict)}
    reply = {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "instant",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": 400, "completion_tokens": 12, "total_tokens": 412},
    }
    return json.dumps(reply).encode()


REPLIES = {
    "spanjury": _completion({"reasoning": "It answers.", "passed": True}),
    "deepeval": _completion({"reason": "It answers.", "score": 10}),
    "pydantic-evals": _completion({"reason": "It answers.", "pass": True, "score": 1}),
    "openai": _completion({}),
}


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    while (await receive()).get("more_body"):
        pass
    body = REPLIES[scope["path"].split("/")[1]]
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


if __name__ == "__main__":
    listener = socket.socket(fileno=int(sys.argv[1]))
    uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="error")).run([listener])
