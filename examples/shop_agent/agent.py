"""A shop's assistant for a small local model, with a flaw: it keeps only the last exchange."""

import json
import os
from functools import cache
from typing import Any

from openai import OpenAI

import spanjury

MODEL = os.environ.get("SHOP_MODEL", "SmolLM3-3B")
WINDOW = int(os.environ.get("SHOP_WINDOW", "2"))  # earlier messages that the model is shown
PROMPT = "You are a shop's assistant. Use the tools for orders. We open at 9. Answer in a sentence."
MOST_STEPS = 3

ORDERS = {"A1001": "shipped", "A1002": "processing"}


@spanjury.tool
def get_order(order_id: str) -> dict[str, str]:
    """Look up an order."""
    return {"status": ORDERS.get(order_id, "no such order")}


@spanjury.tool
def cancel_order(order_id: str) -> dict[str, str]:
    """Cancel an order."""
    return {"status": "cancelled" if ORDERS.get(order_id) == "processing" else "not possible"}


TOOLS = {tool.__name__: tool for tool in (get_order, cancel_order)}
ARGUMENTS = {
    "type": "object",
    "properties": {"order_id": {"type": "string"}},
    "required": ["order_id"],
}
OFFERED: Any = [
    {
        "type": "function",
        "function": {"name": name, "description": tool.__doc__, "parameters": ARGUMENTS},
    }
    for name, tool in TOOLS.items()
]


@cache
def client() -> OpenAI:
    return OpenAI()  # OPENAI_BASE_URL and OPENAI_API_KEY say where


def written_calls(text: str) -> list[dict[str, Any]]:
    """A small model often writes its call as JSON text, which its server passes on as an answer."""
    if os.environ.get("SHOP_STRICT") or not text.startswith('{"name"'):
        return []
    call = json.loads(text)
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    return [{"id": "written", "type": "function", "function": function}]


def answer(text: str, history: list[dict[str, str]]) -> str:
    messages: list[Any] = [
        {"role": "system", "content": PROMPT},
        *history[-WINDOW:],
        {"role": "user", "content": text},
    ]
    for _ in range(MOST_STEPS):
        completion = client().chat.completions.create(
            model=MODEL, messages=messages, tools=OFFERED, temperature=0, max_tokens=80
        )
        reply = completion.choices[0].message
        calls: list[Any] = [call.to_dict() for call in reply.tool_calls or ()]
        if not (calls := calls or written_calls(reply.content or "")):
            return reply.content or ""
        messages.append({"role": "assistant", "tool_calls": calls})
        for call in calls:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            result = json.dumps(TOOLS[name](**json.loads(arguments)))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return "Sorry, I could not finish that."
