"""An intent that the agent states under that name, where no attribute or rule points to it."""

from typing import Any

from spanjury.attributes import Module
from spanjury_evaluator.domain.values import as_list, first
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.tree import Node

_KEYS = ("intents", "intent", "意图")


def stated_intent(nodes: list[Node], calls: list[Node]) -> list[tuple[Node, Any]]:
    """A graph's state is what the agent acted on, so it counts before a model's reply."""
    steps = sorted(filter(_mentions_intent, nodes), key=lambda node: node.end)
    stated = [(step, value) for step in steps if (value := _intent_in(step.read.output()))]
    stated = stated or [(call, value) for call in calls if (value := _intent_in_reply(call))]
    # Later steps pass the last value on; the first that gave it is where it came from.
    return [each for each in stated if each[1] == stated[-1][1]][:1]


def mark_classifiers(calls: list[Node]) -> None:
    """A call that names the intent, and leaves the answer to a later one, is perception."""
    for call in calls[:-1]:
        if call.module is Module.GENERATION and _intent_in_reply(call):
            for node in (call, *call.copies):
                node.module = Module.PERCEPTION


def _intent_in_reply(call: Node) -> Any:
    """The intent in a reply that is a JSON object, or a request that stands for one."""
    for message in call.known(lambda read: read.reply) or ():
        if not message.tool_calls and "{" not in (message.content or ""):
            continue
        text = (message.content or "").strip().removeprefix("```json").strip("`\n ")
        classes = (each.arguments for each in message.tool_calls if each.names_a_class)
        if value := next(filter(None, map(_intent_in, (structure(text), *classes))), None):
            return value
    return None


def _mentions_intent(node: Node) -> bool:
    if node.role not in (None, "agent"):
        return False
    text = "".join(node.span.attributes.values())
    return '"intent' in text or '"意图"' in text


def _intent_in(value: Any) -> Any:
    found = first(value, _KEYS) if isinstance(value, dict) else None
    return found if all(isinstance(name, str) for name in as_list(found)) else None
