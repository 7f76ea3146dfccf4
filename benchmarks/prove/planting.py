"""The planted faults, their cases, and a scripted model that goes by its prompt."""

import random
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tests.scripted_model import Reply, Request

# Each fault's task, and the origin and step of its true cause. A step is a tool's name or a kind.
FAULTS = {
    "stale_value": ("cancel", "tool", "find_order"),
    "tool_error": ("track", "tool", "get_status"),
    "stale_document": ("returns", "retrieval", "retrieval"),
    "empty_search": ("returns", "retrieval", "retrieval"),
    "dropped_chunks": ("returns", "code", "model"),
    "dropped_history": ("recall", "memory", "model"),
    "bad_prompt": ("returns", "model", "model"),
    "wrong_argument": ("track", "model", "model"),
    "wrong_tool": ("cancel", "model", "model"),
    "wrong_intent": ("track", None, "code"),
}
# Harmless changes from the passing play, which come before the fault.
DECOYS = ("profile_down", "profile_changed", "prompt_changed", "notice_changed", "notice_missing")
SLIP = "slip"  # no fault is planted: the model erred once, so there is nothing to confirm
_ORDER = re.compile(r"W\d{5}")


def plant(count: int, slips: int, seed: int) -> dict[str, dict[str, Any]]:
    """Each customer's data and faults, the true one first. Half of each kind have a decoy."""
    draw, kinds, shop = random.Random(seed), list(FAULTS), {}
    for number in range(count + slips):
        fault = kinds[number % len(kinds)] if number < count else SLIP
        task = FAULTS[fault][0] if fault != SLIP else draw.choice(["cancel", "track", "returns"])
        fitting = DECOYS[:3] if task == "returns" else DECOYS
        decoys = tuple(d for d in fitting if (fault, d) != ("bad_prompt", "prompt_changed"))
        order, old_order = (f"W{n}" for n in draw.sample(range(10_000, 99_999), 2))
        shop[f"c{number}"] = {
            "faults": [fault, draw.choice(decoys)][: 1 + number // len(kinds) % 2],
            "task": task,
            "order": order,
            "old_order": old_order,
            "days": draw.randrange(14, 90),
            "item": draw.choice(["kettle", "lamp", "tent", "chair"]),
        }
    return shop


def case_for(name: str, facts: dict[str, Any]) -> dict[str, Any]:
    order, item = facts["order"], facts["item"]
    status = {
        "expectedToolCalls": [{"name": "get_status", "arguments": {"order_id": order}}],
        "expectedContains": ["in transit"],
    }
    tasks: dict[str, dict[str, Any]] = {
        "cancel": {
            "userInput": f"Cancel my order for the {item}.",
            "expectedToolCalls": [
                {"name": "find_order", "arguments": {"item": item}},
                {"name": "cancel_order", "arguments": {"order_id": order}},
            ],
            "expectedContains": ["cancelled"],
        },
        "track": {"userInput": f"Where is {order}?", "expectedIntent": "service", **status},
        "returns": {
            "userInput": f"How long do I have to return the {item}?",
            "expectedContains": [f"{facts['days']} days"],
        },
        "recall": {
            "conversationChain": [
                {"userInput": f"Hello, I placed the order {order}."},
                {"userInput": "Where is it?", **status},
            ]
        },
    }
    given = {"id": name, "arguments": {"name": name}, "ignoreTools": ["get_profile"]}
    return given | tasks[facts["task"]]


@dataclass
class Model:
    """It errs at random in `errs` of its calls. Each customer has a seeded series of its own."""

    shop: dict[str, dict[str, Any]]
    seed: int
    errs: float = 0.0
    calls: Counter[str] = field(default_factory=Counter)

    def __call__(self, request: Request) -> Reply | str:
        name = re.findall(r"Customer (\w+):", request.text)[0]
        faults, reply = self.shop[name]["faults"], _right_reply(request)
        self.calls[name] += 1
        draw = random.Random(f"{self.seed} {name} {self.calls[name]}")
        slips = SLIP in faults and not self.errs
        if isinstance(reply, str):
            return "Sorry, I cannot help." if slips or draw.random() < self.errs else reply
        [(tool, arguments)] = reply.tool_calls
        if "order_id" in arguments and ("wrong_argument" in faults or slips):
            return Reply(tool_calls=[(tool, {"order_id": self.shop[name]["old_order"]})])
        if tool == "cancel_order" and "wrong_tool" in faults:
            return Reply(tool_calls=[("get_status", arguments)])
        if draw.random() < self.errs:
            wrong = Reply(tool_calls=[(tool, dict.fromkeys(arguments, "W00000"))])
            return draw.choice([wrong, Reply("Sorry, I cannot help.")])
        return reply


def _right_reply(request: Request) -> Reply | str:
    asked = next(m["content"] for m in reversed(request.messages) if m["role"] == "user")
    last, orders = request.messages[-1], _ORDER.findall(request.text)
    if last["role"] == "tool":
        if "order_id" in last["content"]:
            return Reply(tool_calls=[("cancel_order", {"order_id": orders[-1]})])
        return "Sorry, that failed." if "error" in last["content"] else f"Done: {last['content']}"
    if item := re.match(r"Cancel my order for the (\w+)", asked):
        return Reply(tool_calls=[("find_order", {"item": item[1]})])
    if asked.startswith("Where"):
        call = Reply(tool_calls=[("get_status", {"order_id": orders[-1]})]) if orders else None
        return call or "Could you tell me your order number?"
    if "return" in asked:
        days = re.search(r"within (\d+ days)", request.text)
        if days and "Never give figures" not in request.text:
            return f"You have {days[1]}."
        return "Please see our terms."
    return "Hello."
