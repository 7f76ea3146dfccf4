"""A shop's assistant. The file in FAULTS says what is broken for each customer."""

import json
import os
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from openai import OpenAI

import spanjury

RULES = "You are a shop's assistant. Quote figures and order numbers."
customer: ContextVar[dict[str, Any]] = ContextVar("customer")


@cache
def shop() -> dict[str, dict[str, Any]]:
    return dict(json.loads(Path(os.environ["FAULTS"]).read_text()))


@cache
def client() -> OpenAI:
    return OpenAI(base_url=os.environ["MODEL_URL"], api_key="none")


def has(fault: str) -> bool:
    return fault in customer.get()["faults"]


@spanjury.tool
def get_profile() -> dict[str, Any]:
    if has("profile_down"):
        return {"error": "503 Service Unavailable"}
    return {"tier": "silver" if has("profile_changed") else "gold"}


@spanjury.tool
def find_order(item: str) -> dict[str, Any]:
    return {"order_id": customer.get()["old_order" if has("stale_value") else "order"]}


@spanjury.tool
def get_status(order_id: str) -> dict[str, Any]:
    return {"error": "upstream timed out"} if has("tool_error") else {"status": "in transit"}


@spanjury.tool
def cancel_order(order_id: str) -> dict[str, Any]:
    return {"cancelled": order_id}


@spanjury.perception
def classify(text: str) -> str:
    return "chat" if has("wrong_intent") else "service"


@spanjury.retrieval
def search(query: str) -> list[dict[str, str]]:
    hours = "Our help desk opens at " + ("noon." if has("notice_changed") else "nine.")
    if "return" not in query:
        return [] if has("notice_missing") else [{"id": "hours", "text": hours}]
    days = customer.get()["days"] + 7 * has("stale_document")
    found = [{"id": "returns", "text": f"Goods may be returned within {days} days of delivery."}]
    return [] if has("empty_search") else found


TOOLS: dict[str, Any] = {
    "find_order": find_order,
    "get_status": get_status,
    "cancel_order": cancel_order,
}
DEFINITIONS: Any = [
    {"type": "function", "function": {"name": name, "parameters": {"required": [argument]}}}
    for name, argument in zip(TOOLS, ("item", "order_id", "order_id"), strict=True)
]


def answer(text: str, history: list[dict[str, str]], name: str) -> str:
    customer.set(shop()[name])
    if classify(text) == "chat":
        return "Nice to hear from you."
    profile, found = json.dumps(get_profile()), search(text)
    rules = "You are a shop's assistant. Never give figures." if has("bad_prompt") else RULES
    rules += " Be polite." * has("prompt_changed")
    pages = "" if has("dropped_chunks") else " ".join(each["text"] for each in found)
    messages: Any = [
        {"role": "system", "content": rules},
        *([] if has("dropped_history") else history),
        {"role": "user", "content": f"{text}\n\nCustomer {name}: {profile}\n{pages}"},
    ]
    for _ in range(5):
        reply = client().chat.completions.create(model="m", messages=messages, tools=DEFINITIONS)
        if not (said := reply.choices[0].message).tool_calls:
            break
        messages.append(said)
        for call in said.tool_calls:
            assert call.type == "function"
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            )
    return said.content or ""
