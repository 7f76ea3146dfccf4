"""Put a turn's record together."""

from spanjury.attributes import Module
from spanjury_collector.sql.keys import Role
from spanjury_evaluator.traces.messages import last_text
from spanjury_evaluator.traces.model import ModelCall, Plan, Step, ToolCall, Turn
from spanjury_evaluator.traces.rules import TraceRules
from spanjury_evaluator.traces.split import TurnSpans, asks_for_tools, is_entry, is_replayed
from spanjury_evaluator.traces.tree import Node, outermost, walk
from spanjury_evaluator.traces.turn import decisions, exchange
from spanjury_evaluator.traces.turn.duplicates import distinct_calls
from spanjury_evaluator.traces.turn.intents import mark_classifiers
from spanjury_evaluator.traces.turn.searches import retrievals
from spanjury_evaluator.traces.turn.timing import module_ms
from spanjury_evaluator.traces.turn.tools import tool_calls
from spanjury_evaluator.traces.values import as_text

_MOST_COVERS = 4


def assemble(spans: TurnSpans, rules: TraceRules, *, is_first: bool) -> Turn:
    root, head = spans.root, spans.tops[0]
    nodes = list(walk(spans.tops))
    start, end = head.start, root.end if root else max(node.end for node in nodes)
    timed = any(node.span.duration_ns is not None for node in ([root] if root else nodes))

    found = distinct_calls(nodes)
    tool_around = _tool_around(nodes)
    searching = {tool.span.span_id for n in found[Role.RETRIEVAL] if (tool := tool_around[n])}
    direct = [c for c in found[Role.MODEL] if not any(map(tool_around.get, (c, *c.copies)))]
    mark_classifiers(direct)
    tools = tool_calls(found[Role.TOOL], found[Role.MODEL], rules)
    searches = retrievals(found[Role.RETRIEVAL], tools, searching, rules)

    answering = [call for call in direct if call.module is Module.GENERATION]
    said, answered, error = _exchange(spans, direct, answering, tools)

    perception = decisions.perception(nodes, direct, rules)
    plan = decisions.stated_plan(nodes, rules)
    if not (plan and plan.route):
        acting = _acting(tools, searching, rules)
        skill = perception.skill if perception else None
        if route := decisions.inferred_route(nodes, acting, searches, rules, skill):
            plan = Plan(route=route)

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
        memory=decisions.memory(nodes, rules),
        history=exchange.history(answering or direct, is_first=is_first),
        retrievals=tuple(searches),
        tool_calls=tuple(tools),
        calls=tuple(map(_model_call, found[Role.MODEL])),
        steps=_steps(nodes, start),
        module_ms=module_ms(nodes, start, end) if timed else {},
    )


def _acting(tools: list[ToolCall], searching: set[str], rules: TraceRules) -> list[ToolCall]:
    """The tool calls that are not searches. `searching` are the spans of those that are."""
    return [
        call
        for call in tools
        if call.span_id not in searching and rules.module_of(call.name, {}) is not Module.RETRIEVAL
    ]


def _exchange(
    spans: TurnSpans, direct: list[Node], answering: list[Node], tools: list[ToolCall]
) -> tuple[str | None, str | None, str | None]:
    """The turn's input, output and error."""
    root = spans.root
    if root and is_replayed(root):
        return as_text(root.read.input()), as_text(root.read.output()), root.error
    error = (root or spans.tops[-1]).error
    firsts, lasts = _covers(root, 0), _covers(root, -1)
    # A web framework's or a workflow's span may succeed around an agent that crashed.
    crash = error or _unrecovered_error(list(walk(spans.tops)), answering)
    # Words that come with a request for a tool are no answer if the agent then crashed.
    cut_short = error or (crash and answering and asks_for_tools(answering[-1]))
    answered = exchange.answer(lasts, [] if cut_short else answering, tools)
    if answered is None:
        error = crash
    return exchange.question(firsts, answering or direct), answered, error


def _unrecovered_error(nodes: list[Node], answering: list[Node]) -> str | None:
    """The last error after which no model call, tool call or search succeeded."""
    failed = [node for node in nodes if node.error]
    if not failed:
        return None
    calls = (Role.MODEL, Role.TOOL, Role.RETRIEVAL)
    went_on = max((n.start for n in nodes if n.role in calls and not n.error), default=0)
    failed = [node for node in failed if node.end > went_on]
    if answering and not answering[-1].error and not asks_for_tools(answering[-1]):
        # The model had its last word, recorded or not, which only the agent's crash would lose.
        failed = [node for node in failed if node.role is Role.AGENT]
    return max(failed, key=lambda node: node.end).error if failed else None


def _covers(root: Node | None, end: int) -> list[Node]:
    """The spans that may state the turn's input (at `end` 0) or output (-1), outermost first."""
    covers = [root] if root else []
    while covers and len(covers) < _MOST_COVERS:
        inside = outermost(covers[-1].children, lambda node: bool(node.module) or is_entry(node))
        entries = [node for node in inside if not node.module]
        # Inside a graph that states its input, only a further agent can know better.
        if not entries or (entries[end].role is None and is_entry(covers[-1])):
            break
        covers.append(entries[end])
    return covers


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
