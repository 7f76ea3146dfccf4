"""Calls to the model. Spanjury traces the openai client by itself, with tokens and timing."""

import os
import sys
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

from openai import DefaultHttpxClient, OpenAI

from .stand_in.server import start

Message = dict[str, Any]

_connecting = threading.Lock()


@cache
def _connect() -> tuple[OpenAI, str]:
    if name := os.environ.get("SUPPORT_AGENT_MODEL"):
        return OpenAI(), name  # OPENAI_BASE_URL and OPENAI_API_KEY say where
    print(
        "support agent: SUPPORT_AGENT_MODEL is not set, so a rule-based stand-in plays the model",
        file=sys.stderr,
    )
    direct = DefaultHttpxClient(trust_env=False)  # a proxy could not reach our loopback
    return OpenAI(base_url=start(), api_key="none", http_client=direct), "stand-in"


def _chat(prompt: str, conversation: list[Message], **options: Any) -> Any:
    with _connecting:
        client, name = _connect()
    messages: Any = [{"role": "system", "content": prompt}, *conversation]
    return client.chat.completions.create(model=name, messages=messages, **options)


def ask_for_json(prompt: str, conversation: list[Message]) -> str:
    reply = _chat(prompt, conversation, response_format={"type": "json_object"})
    return reply.choices[0].message.content or "{}"


def ask_for_calls(prompt: str, conversation: list[Message], tools: list[Message]) -> list[Message]:
    reply = _chat(prompt, conversation, tools=tools)
    return [call.to_dict() for call in reply.choices[0].message.tool_calls or ()]


def stream(prompt: str, conversation: list[Message], **options: Any) -> Iterator[str]:
    options |= {"stream": True, "stream_options": {"include_usage": True}}
    with _chat(prompt, conversation, **options) as chunks:
        for chunk in chunks:
            if chunk.choices and (piece := chunk.choices[0].delta.content):
                yield piece
