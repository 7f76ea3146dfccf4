"""What perception, planning and memory decided, from our attributes or the user's rules."""

import re
from typing import Any

from spanjury import attributes
from spanjury.attributes import Module, Route
from spanjury_collector.sql.keys import Role
from spanjury_evaluator.traces.dialects.payloads import structure
from spanjury_evaluator.traces.model import Memory, Perception, Plan, Retrieval, ToolCall
from spanjury_evaluator.traces.rules import Source, TraceRules
from spanjury_evaluator.traces.tree import Node
from spanjury_evaluator.traces.turn.intents import stated_intent
from spanjury_evaluator.traces.values import as_count, as_list, as_text

_ROUTES = {route.value: route for route in Route}
_MAY_SEARCH = re.compile("search|retriev|look_?up|query|find|knowledge|kb|rag|faq|doc", re.I)


def perception(nodes: list[Node], calls: list[Node], rules: TraceRules) -> Perception | None:
    intents = _recorded(nodes, attributes.INTENTS, rules.intent)
    skills = _recorded(nodes, attributes.SKILL, rules.skill)
    source = rules.intent or Source()
    if inferred := not (intents or skills or source.says_where):
        intents = [(node, source.renamed(value)) for node, value in stated_intent(nodes, calls)]
    if not intents and not skills:
        return None
    named = as_list(intents[-1][1]) if intents else []
    return Perception(
        span_id=(intents or skills)[-1][0].span.span_id,
        intents=tuple(filter(None, map(as_text, named))),
        skill=(as_text(skills[-1][1]) or None) if skills else None,
        inferred=inferred,
    )


def stated_plan(nodes: list[Node], rules: TraceRules) -> Plan | None:
    for node, word in reversed(_recorded(nodes, attributes.ROUTE, rules.route)):
        if route := _ROUTES.get(str(word).upper()):
            return Plan(span_id=node.span.span_id, route=route)
    planner = next((node for node in nodes if node.module is Module.PLANNING), None)
    return Plan(span_id=planner.span.span_id) if planner else None


def inferred_route(
    nodes: list[Node],
    tools: list[ToolCall],
    searches: list[Retrieval],
    rules: TraceRules,
    skill: str | None,
) -> Route | None:
    """The route that what ran leaves no doubt about."""
    if rules.routes:
        steps = [(node.step_name, node.span.attributes) for node in nodes]
        steps += [(call.name, {}) for call in tools if call.span_id is None]
        taken = [
            route
            for route, matches in rules.routes.items()
            if any(match.fits(*step) for match in matches for step in steps)
        ]
        return taken[0] if len(taken) == 1 else None
    if searches:
        return None if tools or skill else Route.SKILL_MISS
    # Unless the rules name the searches, a tool may be the knowledge base under another name.
    sure = Module.RETRIEVAL in rules.modules or not any(_MAY_SEARCH.search(t.name) for t in tools)
    return Route.SKILL_HIT if tools and sure else None


def memory(nodes: list[Node], rules: TraceRules) -> Memory | None:
    steps = [node for node in nodes if node.module is Module.MEMORY]
    texts = _recorded(nodes, attributes.MEMORY_CONTEXT, rules.memory, raw=True) or [
        (node, text)
        for node in steps
        if node.role is Role.MEMORY and node.read.get("gen_ai.operation.name") == "search_memory"
        if (text := node.read.remembered()) is not None
    ]
    if not steps and not texts:
        return None
    counts = (as_count(node.read.get(attributes.MEMORY_TURNS)) for node in steps)
    return Memory(
        span_id=(texts[0][0] if texts else steps[0]).span.span_id,
        context="\n".join(as_text(text) or "" for _, text in texts) if texts else None,
        turns=max((count for count in counts if count is not None), default=None),
    )


def _recorded(
    nodes: list[Node], key: str, source: Source | None, *, raw: bool = False
) -> list[tuple[Node, Any]]:
    """Each span that records the value, with the value. Our own attribute wins over a rule."""
    stated = [(node, node.span.attributes[key]) for node in nodes if key in node.span.attributes]
    if stated or not (source and source.says_where):
        return stated if raw else [(node, structure(text)) for node, text in stated]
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
