"""What perception, planning and memory decided, from our attributes or the user's rules."""

import re
from collections import defaultdict
from typing import Any

from spanjury import attributes
from spanjury.attributes import Module, Route
from spanjury_evaluator.domain.settings.traces import Source, TraceRules
from spanjury_evaluator.domain.steps import Decision, Memory
from spanjury_evaluator.domain.values import as_count, as_list, as_text
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.tree import Node
from spanjury_evaluator.traces.turn.intents import stated_intent
from spanjury_evaluator.traces.turn.tools import ToolRun

_MAY_SEARCH = re.compile("search|retriev|look_?up|query|find|knowledge|kb|rag|faq|doc", re.I)


def decisions(nodes: list[Node], calls: list[Node], rules: TraceRules) -> dict[Node, Decision]:
    intents = _recorded(nodes, attributes.INTENTS, rules.intent)
    skills = _recorded(nodes, attributes.SKILL, rules.skill)
    source = rules.intent
    if inferred := not (intents or skills or (source and source.says_where)):
        stated = stated_intent(nodes, calls)
        intents = [(node, source.renamed(value) if source else value) for node, value in stated]
    found: dict[Node, dict[str, Any]] = defaultdict(dict)
    for node, value in intents:
        found[node].update(
            intents=tuple(filter(None, map(as_text, as_list(value)))), inferred=inferred
        )
    for node, value in skills:
        found[node]["skill"] = as_text(value) or ""
    for node, value in _recorded(nodes, attributes.ROUTE, rules.route):
        word = as_text(value) or ""
        found[node]["route"] = word.upper() if word.upper() in Route.__members__ else word
    return {node: Decision(**fields) for node, fields in found.items()}


def inferred_route(
    nodes: list[Node],
    tools: list[ToolRun],
    decided: list[Decision],
    rules: TraceRules,
    *,
    searched: bool,
) -> Route | None:
    """The route that what ran leaves no doubt about. `tools` are the calls that are no searches."""
    if any(decision.route in Route.__members__ for decision in decided):
        return None
    if rules.routes:
        steps = [(node.step_name, node.span.attributes) for node in nodes]
        steps += [(call.name, {}) for call in tools if call.span is None]
        taken = [
            route
            for route, matches in rules.routes.items()
            if any(match.fits(*step) for match in matches for step in steps)
        ]
        return taken[0] if len(taken) == 1 else None
    if searched:
        skills = [decision.skill for decision in decided if decision.skill is not None]
        return None if tools or any(skills[-1:]) else Route.SKILL_MISS
    # Unless the rules name the searches, a tool may be the knowledge base under another name.
    sure = Module.RETRIEVAL in rules.modules or not any(_MAY_SEARCH.search(t.name) for t in tools)
    return Route.SKILL_HIT if tools and sure else None


def memories(nodes: list[Node], rules: TraceRules) -> dict[Node, Memory]:
    steps = [node for node in nodes if node.module is Module.MEMORY]
    texts = _recorded(nodes, attributes.MEMORY_CONTEXT, rules.memory, raw=True) or [
        (node, text)
        for node in steps
        if node.role == "memory" and node.read.get("gen_ai.operation.name") == "search_memory"
        if (text := node.read.remembered()) is not None
    ]
    contexts = dict.fromkeys(steps) | {node: as_text(text) or "" for node, text in texts}
    return {
        node: Memory(
            span_id=node.span.span_id,
            context=context,
            turns=as_count(node.read.get(attributes.MEMORY_TURNS)),
        )
        for node, context in contexts.items()
    }


def _recorded(
    nodes: list[Node], key: str, source: Source | None, *, raw: bool = False
) -> list[tuple[Node, Any]]:
    """Each span that records the value, with the value. Our own attribute wins over a rule."""
    stated = [(node, node.span.attributes[key]) for node in nodes if key in node.span.attributes]
    if stated:
        return stated if raw else [(node, structure(text)) for node, text in stated]
    if not (source and source.says_where):
        return []
    fitting = (node for node in nodes if source.fits(node.step_name, node.span.attributes))
    return [(node, value) for node in fitting for value in _read(node, source)]


def _read(node: Node, source: Source) -> list[Any]:
    """The value in a list, so that a recorded null differs from nothing recorded."""
    value = node.read.get(source.attribute) if source.attribute else node.read.output()
    if value is None:
        return []
    path = [key for key in source.path.split(".") if key]
    if len(path) == 1 and not source.attribute and isinstance(value, str):
        # OpenInference records a result with one text field as the bare text.
        value = {path[0]: value} if structure(value.strip()) == value.strip() else value
    for key in path:
        value = structure(value.strip()) if isinstance(value, str) else value
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if not isinstance(value, dict) or key not in value:
            return []
        value = value[key]
    return [source.renamed(structure(value.strip()) if isinstance(value, str) else value)]
