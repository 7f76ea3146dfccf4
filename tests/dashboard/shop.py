"""A small agent with a fault to switch on, and the text that Markdown or HTML would mangle."""

import os
import time
from contextlib import suppress

import spanjury

LITERAL = "from $5 to $9, **x**, ![a](p.png), <b> <img src=q.png> :red[y] \"'"
ORDER = 9007199254740993


@spanjury.perception
def understand(text):
    return {"intent": "order" if "order" in text else LITERAL}


@spanjury.tool
def get_order(order, detail):
    if detail == "cancel":
        raise ConnectionError("the warehouse is closed")
    return LITERAL


@spanjury.turn
def answer(text):
    time.sleep(float(os.environ.get("SHOP_DELAY", 0)))
    faulty = bool(os.environ.get("SHOP_FAULTY"))
    if understand(text)["intent"] == "order":
        get_order(ORDER - faulty, "cancel" if "Cancel" in text else "full")
        return "It has shipped."
    with spanjury.retrieval(LITERAL, input=text) as step:
        step.record([{"id": LITERAL, "content": LITERAL}])
    return "=1+1" if faulty and LITERAL in text else LITERAL


if __name__ == "__main__":  # live traffic: three sound sessions, and one whose tool fails
    spanjury.init("shop")
    for session in ("one", "two", "three", LITERAL):
        with spanjury.session(session), suppress(ConnectionError):
            answer("Cancel my order" if session == LITERAL else "My order?")
