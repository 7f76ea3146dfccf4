"""Put a turn's record together."""

from spanjury.attributes import Module
from spanjury_collector.sql.keys import Role
from spanjury_evaluator.traces.messages import last_text
from spanjury_evaluator.traces.model import ModelCall, Plan, Step, Turn
from spanjury_evaluator.traces.rules import TraceRules
from spanjury_evaluator.traces.split import TurnSpans, is_replayed
from spanjury_evaluator.traces.tree import Node, walk
from spanjury_evaluator.traces.turn import decisions, exchange
from spanjury_evaluator.traces.turn.duplicates import distinct_calls
from spanjury_evaluator.traces.turn.searches import retrievals
from spanjury_evaluator.traces.turn.timing import module_ms
from spanjury_evaluator.traces.turn.tools import tool_calls


def assemble(spans: TurnSpans, rules: TraceRules, *, is_first: bool) -> Turn:
    root, head = spans.root, spans.tops[0]
    nodes = list(walk(spans.tops))
    start, end = head.start, root.end if root else max(node.end for node in nodes)
    timed = any(node.span.duration_ns is not None for node in ([root] if root else nodes))
    replayed = root is not None and is_replayed(root)

    found = distinct_calls(nodes)
    tool_around = _tool_around(nodes)
    searching = {tool.span.span_id for n in found[Role.RETRIEVAL] if (tool := tool_around[n])}
    tools = tool_calls(found[Role.TOOL], found[Role.MODEL])
    searches = retrievals(found[Role.RETRIEVAL], tools, searching, rules)

    direct = [c for c in found[Role.MODEL] if not any(map(tool_around.get, (c, *c.copies)))]
    answering = [call for call in direct if call.module is Module.GENERATION]
    agents = [node for node in nodes if node.role is Role.AGENT and not tool_around[node]]
    covers = [root] if root else []
    error = (root or spans.tops[-1]).error
    if root and replayed:
        said, answered = root.read.input(), root.read.output()
    else:
        said = exchange.question(covers + agents[:3], answering or direct)
        last_agents = sorted(agents, key=lambda node: -node.end)[:3]
        answered = exchange.answer(covers + last_agents, [] if error else answering)

    perception = decisions.perception(nodes, rules)
    plan = decisions.stated_plan(nodes, rules)
    if not (plan and plan.route):
        acting = [
            call
            for call in tools
            if call.span_id not in searching
            and rules.module_of(call.name, {}) is not Module.RETRIEVAL
        ]
        skill = perception and perception.skill
        if route := decisions.inferred_route(nodes, acting, searches, rules, skill):
            plan = Plan(route=route)
    memory = decisions.memory(nodes, rules)
    memory_shown = memory is not None and memory.context is not None

    return Turn(
        input=said,
        output=answered,
        error=error,
        trace_id=head.span.trace_id,
        span_id=head.span.span_id,
        start_ns=start,
        duration_ms=(end - start) / 1e6 if timed else None,
        first_token_ms=_wait_ms(start, _first_token_ns(root, answering)),
        traced=len(nodes) > 1 or root is None,
        perception=perception,
        plan=plan,
        memory=memory,
        history=None if is_first or memory_shown else exchange.history(answering or direct),
        retrievals=tuple(searches),
        tool_calls=tuple(tools),
        calls=tuple(map(_model_call, found[Role.MODEL])),
        steps=_steps(nodes, start),
        module_ms=module_ms(nodes, start, end) if timed else {},
    )


def _tool_around(nodes: list[Node]) -> dict[Node | None, Node | None]:
    """The outermost tool call that each span is a part of."""
    around: dict[Node | None, Node | None] = {}
    for node in nodes:
        parent = node.parent
        is_call = parent in around and parent and parent.role is Role.TOOL and parent.read.role()
        around[node] = around.get(parent) or (parent if is_call else None)
    return around


def _wait_ms(start: int, moment: int | None) -> float | None:
    return None if moment is None or moment < start else (moment - start) / 1e6


def _first_token_ns(root: Node | None, calls: list[Node]) -> int | None:
    """When the user first saw text: a call that only asks for tools shows them nothing."""
    if root and (moment := root.read.first_token_ns()) is not None:
        return moment
    streamed = [(call, call.known(lambda read: read.first_token_ns())) for call in calls]
    for call, moment in streamed:
        if moment is not None and last_text(call.known(lambda read: read.reply), "assistant"):
            return moment
    return streamed[-1][1] if streamed else None


def _model_call(node: Node) -> ModelCall:
    usage: dict[str, int] = {}
    for each in (*reversed(node.copies), node):
        usage |= each.read.usage
    first_token = node.known(lambda read: read.first_token_ns())
    return ModelCall.model_validate(
        {
            "span_id": node.span.span_id,
            "model": node.known(lambda read: read.model()),
            "module": node.module,
            "first_token_ms": _wait_ms(node.start, first_token),
            # LlamaIndex can end the span before its stream begins.
            "duration_ms": None if first_token and first_token > node.end else node.duration_ms,
            "ok": node.error is None,
            **usage,
        }
    )


def _steps(nodes: list[Node], start: int) -> tuple[Step, ...]:
    steps: dict[Node | None, Step] = {}
    for node in nodes:
        parent = steps.get(node.parent)
        steps[node] = Step(
            span_id=node.span.span_id,
            parent_id=parent.span_id if parent else None,
            name=node.span.name,
            module=node.module or (parent.module if parent else None),
            depth=parent.depth + 1 if parent else 0,
            start_ms=(node.start - start) / 1e6,
            duration_ms=node.duration_ms,
            error=node.error,
        )
    return tuple(steps.values())
