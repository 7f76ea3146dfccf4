"""Agents to prove. BROKEN names what is wrong, and each real call of a tool is written down."""

import json
import os
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import spanjury


def is_broken(part):
    return part in os.getenv("BROKEN", "").split()


def ran(tool):
    with Path("ran.txt").open("a") as file:
        print(tool, file=file)


@spanjury.tool
def find_order(item):
    ran("find_order")
    return {"order_id": "W20002" if is_broken("lookup") else "W10001"}


@spanjury.tool
def cancel_order(order_id):
    ran("cancel_order")
    return {"cancelled": order_id}


def converse(text, history, tools, write=json.dumps):
    from openai import OpenAI

    chat = OpenAI(base_url=os.environ["MODEL_URL"], api_key="none").chat.completions
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    messages = [{"role": "system", "content": os.getenv("RULES", "Help.")}]
    messages += [*([] if is_broken("history") else history), {"role": "user", "content": text}]
    while True:
        said = chat.create(model="m", messages=messages, tools=offered).choices[0].message
        if not said.tool_calls:
            return said.content
        messages.append(said)
        for call in said.tool_calls:
            result = tools[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": write(result)})


def decorated(text, history):
    return converse(text, history, {"find_order": find_order, "cancel_order": cancel_order})


def with_lambdas(text, history):
    tools = {"find_item": lambda item: ran("find") or {}, "cancel": lambda order_id: ran("cancel")}
    return converse(text, history, tools)


class Intent(Enum):
    CHAT = "chat"
    RETURNS = "returns"


@dataclass(frozen=True)
class Understood:
    intent: Intent


@dataclass(frozen=True)
class Page:
    id: str
    text: str


@spanjury.perception
async def understand(text):
    return Understood(Intent.CHAT if is_broken("intent") else Intent.RETURNS)


@spanjury.retrieval
def search(query):
    days, id = (14, "old") if is_broken("index") else (30, "new")
    return [Page(id, f"Goods may be returned within {days} days.")]


async def without_a_model(text):
    return search(text)[0].text if (await understand(text)).intent is Intent.RETURNS else "Hello."


def with_a_block(text):
    with spanjury.perception("understand") as step:
        step.record("chat")
    return "Hello."


def with_documents(text):
    pages = search(text)
    return converse(text if is_broken("prompt") else f"{text}\n{pages[0].text}", [], {})
