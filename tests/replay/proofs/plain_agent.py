"""An agent whose tools are plain functions, which show only in its model's messages."""

import json
import os
from pathlib import Path

from openai import OpenAI


def find_order(item):
    Path("ran.txt").write_text("find_order")
    return json.dumps({"order_id": "W20002" if os.getenv("BROKEN") else "W10001"})


def cancel_order(order_id, shop):
    Path("ran.txt").write_text("cancel_order")
    return json.dumps({"cancelled": order_id})


def answer(text):
    chat = OpenAI(base_url=os.environ["MODEL_URL"], api_key="none").chat.completions
    tools = [{"type": "function", "function": {"name": n}} for n in ("find_order", "cancel_order")]
    messages = [{"role": "user", "content": text}]
    while (
        said := chat.create(model="m", messages=messages, tools=tools).choices[0].message
    ).tool_calls:
        [call] = said.tool_calls
        given = json.loads(call.function.arguments)
        is_lookup = call.function.name == "find_order"
        result = find_order(**given) if is_lookup else cancel_order(**given, shop="ours")
        messages += [said, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return said.content
