"""One call, several spans: wrappers, MCP's client and server, or two instrumentors at once."""

from collections import defaultdict
from itertools import chain

from spanjury_collector.sql.keys import Role
from spanjury_evaluator.traces.keys import CLOCK_SLACK_NS
from spanjury_evaluator.traces.tree import Node, in_order

_CALLS: tuple[Role, ...] = ("model", "tool", "retrieval")


def distinct_calls(nodes: list[Node]) -> dict[Role, list[Node]]:
    """One node for each model call, tool call and search, by start time, with its `copies`."""
    inner: dict[Node, list[Node]] = defaultdict(list)
    nearest: dict[Node | None, Node | None] = {}
    for node in nodes:
        around = nearest.get(node.parent)
        if around and node.role == around.role:
            inner[around].append(node)
        # ADK runs the agent that takes over inside the span of the model call that chose it.
        is_taken_over = node.role == "agent" and around and around.role == "model"
        nearest[node] = node if node.role in _CALLS else None if is_taken_over else around
    dropped: set[Node] = set()
    standing_for: dict[Node, list[Node]] = {}
    for node in reversed(nodes) if inner else ():
        if node.role in _CALLS:
            held = [call for child in inner.get(node, ()) for call in standing_for.pop(child)]
            standing_for[node] = _fold(node, held, dropped) if held else [node]
    calls: dict[Role, list[Node]] = {role: [] for role in _CALLS}
    for node in sorted((n for n in nodes if n.role in _CALLS and n not in dropped), key=in_order):
        calls[node.role or "model"].append(node)
    return {role: _without_twins(found) for role, found in calls.items()}


def _fold(outer: Node, held: list[Node], dropped: set[Node]) -> list[Node]:
    """Settle a call that holds calls of its own kind. Returns those that stand in its place."""
    if outer.role == "model":  # the innermost span is the request; several are retries
        if len(held) == 1:
            held[0].copies.append(outer)
        dropped.add(outer)
        return held
    if outer.role == "tool":
        same = [call for call in held if _is_same_tool(outer, call)]
        is_wrapper = not same and outer.read.tool_name() is None and not _is_stated_tool(outer)
    else:
        is_wrapper = len(held) > 1 and outer.read.documents() is None
        same = held
    if is_wrapper:
        dropped.add(outer)
        return held
    dropped.update(same)
    if same:
        outer.copies += [same[-1], *same[-1].copies[:3]]
    return [outer]


def _is_stated_tool(node: Node) -> bool:
    return node.read.role() == "tool"


def _is_same_tool(outer: Node, inner: Node) -> bool:
    if "mcp.method.name" in inner.span.attributes:  # frameworks prefix the server's name
        return outer.step_name.endswith(inner.step_name)
    if outer.step_name != inner.step_name:
        return False
    return outer.span.scope != inner.span.scope or outer.read.arguments() == inner.read.arguments()


def _without_twins(calls: list[Node]) -> list[Node]:
    """Drop a span that another library wrote for the same call, elsewhere in the tree."""
    if len(calls) < 2 or len({call.span.scope for call in calls}) < 2:
        return calls
    kept: dict[Node, None] = {}
    running: dict[str, list[Node]] = defaultdict(list)  # by library
    for call in calls:
        others = [spans for scope, spans in running.items() if scope != call.span.scope]
        for spans in others:
            spans[:] = [other for other in spans if _last_sign(other) >= call.start]
        # The tightest fit leaves a longer span free for its own twin.
        fitting = (other for other in chain(*others) if _are_twins(other, call))
        twin = min(fitting, key=lambda other: other.end, default=None)
        if twin and call.role != "model":
            twin.copies += [call, *call.copies]
            continue
        if twin:  # the inner span is the request, and the outer one knows its place in the agent
            call.copies += [twin, *twin.copies]
            call.module = twin.module
            running[twin.span.scope].remove(twin)
            del kept[twin]
        kept[call] = None
        running[call.span.scope].append(call)
    return list(kept)


def _last_sign(call: Node) -> int:
    """LlamaIndex ends a call's span before its stream begins, and adds events to it later."""
    return max(call.end, call.span.events[-1].time_ns) if call.span.events else call.end


def _are_twins(outer: Node, inner: Node) -> bool:
    if any(inner.span.scope == node.span.scope for node in outer.copies):
        return False
    outlasts = inner.end > outer.end + CLOCK_SLACK_NS and _last_sign(outer) == outer.end
    if outlasts and inner.start > outer.start + CLOCK_SLACK_NS:
        return False
    ours, theirs = outer.read, inner.read
    if outer.role == "retrieval":
        return ours.query() == theirs.query()
    if outer.role == "tool":
        both = (ours.arguments(), theirs.arguments())
        differ = all(isinstance(each, dict) for each in both) and both[0] != both[1]
        return outer.step_name == inner.step_name and not differ
    if ours.usage and theirs.usage:
        return all(
            ours.usage.get(n) == theirs.usage.get(n) for n in ("input_tokens", "output_tokens")
        )
    one, other = ours.model() or "", theirs.model() or ""
    return one in other or other in one
