"""A library's help desk, traced with nothing but the OpenTelemetry API.

It is built unlike the support agent: it is async, imports nothing of Spanjury's, and has no
planning or memory span. Its route shows only in what it calls, and its memory only in what its
model is given. A few regular expressions stand in for the model, so that it runs anywhere.
"""

import json
import os
import re
from contextlib import AbstractContextManager

from opentelemetry import trace

tracer = trace.get_tracer("library-desk")

Message = dict[str, str]

INTENTS = {"renew": "renew|续借", "stock": "in stock|有货", "rules": "fine|open|罚款|开门"}
BRANCHES = {"RIV": "riverside|河畔", "CEN": "central|中心"}
COPIES = {("B1001", "RIV"): 3, ("B1001", "CEN"): 7, ("B2002", "RIV"): 5, ("B2002", "CEN"): 9}
DUE = {"B1001": "2031-03-14", "B2002": "2031-04-28"}
PAGES = {
    "fines": ("fine|罚款", "A late book costs 20 cents a day. 逾期每天罚款两角。"),
    "hours": ("open|开门", "We open at nine. 我们九点开门。"),
}


def broken(fault: str) -> bool:
    return fault in os.environ.get("DESK_FAULTS", "").split(",")


async def answer(text: str, history: list[Message]) -> str:
    messages = [*([] if broken("memory") else history), {"role": "user", "content": text}]
    intent = classify(text)
    with model_call(messages):
        action, arguments = decide(intent, messages)
    found = None
    if action == "search":
        found = search(text)
    elif action:
        found = call_with_retry(action, arguments)
    looked_up = [{"role": "tool", "content": found}] if found else []
    with model_call([*messages, *looked_up]) as span:
        reply = write(intent, found, messages)
        span.set_attribute(
            "gen_ai.output.messages", as_json([{"role": "assistant", "content": reply}])
        )
    return reply


def classify(text: str) -> str:
    with tracer.start_as_current_span("classify") as span:
        intent = next((name for name, cue in INTENTS.items() if re.search(cue, text, re.I)), "chat")
        if broken("perception") and intent == "renew":
            intent = "rules"
        span.set_attributes({"spanjury.module": "perception", "spanjury.intents": [intent]})
        return intent


def decide(intent: str, messages: list[Message]) -> tuple[str | None, dict[str, str]]:
    """What to do next. Like a model, it knows only the messages that it is given."""
    said = " ".join(m["content"] for m in reversed(messages) if m["role"] == "user")
    book = re.search(r"B\d{4}", said)
    if intent == "rules":
        return (None if broken("planning") else "search"), {}
    if intent == "chat" or book is None:
        return None, {}
    if intent == "renew":
        return ("reserve" if broken("planning") else "renew"), {"book": book[0]}
    branch = next((code for code, cue in BRANCHES.items() if re.search(cue, said, re.I)), "CEN")
    return "count_copies", {"book": book[0][:-1] if broken("tool") else book[0], "branch": branch}


def search(query: str) -> str | None:
    attributes = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": query}
    with tracer.start_as_current_span("retrieval pages", attributes=attributes) as span:
        if broken("crash"):
            raise RuntimeError("the index is corrupt")
        pages = [
            {"id": name, "content": content}
            for name, (cue, content) in PAGES.items()
            if bool(re.search(cue, query, re.I)) != broken("retrieval")
        ]
        span.set_attribute("gen_ai.retrieval.documents", json.dumps(pages))
        return pages[0]["content"] if pages else None


def call_with_retry(name: str, arguments: dict[str, str]) -> str | None:
    for attempt in range(2):
        try:
            return call(name, arguments, busy=broken("flaky") and attempt == 0)
        except ConnectionError:
            continue
    return None


def call(name: str, arguments: dict[str, str], busy: bool) -> str:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
    }
    with tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes) as span:
        if busy or (broken("tool") and name == "renew"):
            raise ConnectionError("the catalogue does not respond")
        book = arguments["book"]
        if name == "count_copies":
            result = f"{COPIES.get((book, arguments['branch']), 0)} copies"
        else:
            result = f"due {DUE.get(book, 'never')}" if name == "renew" else "reserved"
        span.set_attribute("gen_ai.tool.call.result", result)
        return result


def write(intent: str, found: str | None, messages: list[Message]) -> str:
    if broken("generation"):
        return "Thank you for asking."
    if found:
        return f"Here is what I found: {found}"
    if intent != "chat":
        return "Sorry, I cannot tell. Which book do you mean?"
    name = re.search(r"(?:I am |我叫)(\w+)", " ".join(m["content"] for m in messages))
    return f"You are {name[1]}." if name and messages[-1]["content"][-1] in "?？" else "Noted."


def model_call(messages: list[Message]) -> AbstractContextManager[trace.Span]:
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "stand-in",
        "gen_ai.input.messages": as_json(messages),
    }
    return tracer.start_as_current_span("chat stand-in", attributes=attributes)


def as_json(messages: list[Message]) -> str:
    return json.dumps(
        [
            {"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]}
            for m in messages
        ]
    )
