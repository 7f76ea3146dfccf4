"""Put a turn's record together."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

from spanjury.attributes import Module
from spanjury_evaluator.domain.prompts import PromptWriter
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import Turn
from spanjury_evaluator.domain.values import as_text
from spanjury_evaluator.traces.keys import CLOCK_SLACK_NS
from spanjury_evaluator.traces.messages import last_text
from spanjury_evaluator.traces.pauses import Pause, find_pauses
from spanjury_evaluator.traces.split import TurnSpans, asks_for_tools, is_entry, is_replayed
from spanjury_evaluator.traces.tree import Node, outermost, walk
from spanjury_evaluator.traces.turn import exchange
from spanjury_evaluator.traces.turn.decisions import decisions, inferred_route, memories
from spanjury_evaluator.traces.turn.duplicates import distinct_calls
from spanjury_evaluator.traces.turn.graph import Graph, wait_ms
from spanjury_evaluator.traces.turn.handoffs import split_handoffs
from spanjury_evaluator.traces.turn.intents import mark_classifiers
from spanjury_evaluator.traces.turn.timing import exclusive_ns
from spanjury_evaluator.traces.turn.tools import ToolRun, tool_runs
from spanjury_evaluator.traces.usage import OUTPUT

_MOST_ENCLOSING = 4


def assemble(
    spans: TurnSpans, rules: TraceRules, prompts: PromptWriter, earlier: Turn | None
) -> Turn:
    root, head = spans.root, spans.tops[0]
    nodes = list(walk(spans.tops))
    runs = [root, *spans.resumes] if root else []
    start, end = head.start, max(node.end for node in runs or nodes)
    waited = sum(max(later.start - earlier.end, 0) for earlier, later in pairwise(runs))
    timed = any(node.span.duration_ns is not None for node in runs or nodes)

    found = distinct_calls(nodes)
    models, searches = found["model"], found["retrieval"]
    tool_around = _tool_around(nodes)
    in_tool = {call: any(map(tool_around.get, (call, *call.copies))) for call in models}
    direct = [call for call in models if not in_tool[call]]
    mark_classifiers(direct)
    transfers, tools = split_handoffs(nodes, tool_runs(found["tool"], models, rules))
    pauses = find_pauses(nodes)
    decided = decisions(nodes, direct, rules)

    graph = Graph(nodes, start)
    for position, call in enumerate(models):
        graph.add_model_call(call, position, prompts, in_tool=in_tool[call], is_first=not earlier)
    for position, node in enumerate(_summed_agents(nodes, models), len(models)):
        graph.add_summed_usage(node, position)
    for position, search in enumerate(searches):
        graph.add_search(search, position)
    # A tool is a search if it holds one, or else if the rules say so.
    searching = {tool_around[search] for search in searches} - {None}
    acting, searched = [], len(searches)
    for position, run in enumerate(tools):
        is_plain = run.span not in searching
        is_search = is_plain and rules.module_of(run.name, {}) is Module.RETRIEVAL
        graph.add_tool_call(run, position, searched if is_search else None)
        searched += is_search
        if is_plain and not is_search:
            acting.append(run)
    for transfer in transfers:
        graph.add_handoff(transfer)
    for pause in pauses:
        graph.add_pause(pause)
    for node, decision in decided.items():
        graph.fields[node]["decision"] = decision
    for node, memory in memories(nodes, rules).items():
        graph.fields[node]["memory"] = memory
    for node, spent in zip(nodes, exclusive_ns(nodes, start, end) if timed else (), strict=False):
        graph.fields[node]["exclusive_ms"] = spent / 1e6

    answering = [call for call in direct if call.module is Module.GENERATION]
    said, answered, error = _exchange(spans, nodes, direct, answering, tools, pauses)
    if (
        said
        and earlier
        and earlier.input
        and not earlier.output
        and not (root and is_replayed(root))
    ):
        # A message that got no reply stands right before this one in the conversation.
        said = said.rpartition(f"{earlier.input}\n")[2] or said
    first_token = _first_token_ns(root, answering)
    return Turn(
        input=said,
        attachments=exchange.attachments([*direct[:1], *runs[:1]]),
        output=answered,
        error=error,
        trace_id=head.span.trace_id,
        span_id=head.span.span_id,
        start_ns=start,
        duration_ms=(end - start - waited) / 1e6 if timed else None,
        # After a pause, the wait for the first token would include the person's.
        first_token_ms=None
        if waited and root and (first_token or 0) > root.end
        else wait_ms(start, first_token),
        traced=len(nodes) > 1 or root is None,
        shows_tools=_shows_tools(nodes, models, tools, has_handoffs=bool(transfers)),
        steps=graph.steps(),
        inferred_route=inferred_route(
            nodes, acting, list(decided.values()), rules, searched=bool(searched)
        ),
    )


def _exchange(
    spans: TurnSpans,
    nodes: list[Node],
    direct: list[Node],
    answering: list[Node],
    tools: list[ToolRun],
    pauses: list[Pause],
) -> tuple[str | None, str | None, str | None]:
    """The turn's input, output and error."""
    root = spans.root
    if root and is_replayed(root):
        return as_text(root.read.input()), as_text(root.read.output()), root.error
    said = exchange.question(_enclosing_spans(root, 0), answering or direct)
    last_run = spans.resumes[-1] if spans.resumes else root
    error = (last_run or spans.tops[-1]).error
    # A web framework's or a workflow's span may succeed around an agent that crashed.
    crash = error or _unrecovered_error(nodes, answering)
    # Words that come with a request for a tool are no answer if the agent then crashed.
    cut_short = error or (crash and answering and asks_for_tools(answering[-1]))
    answered = exchange.answer(
        _enclosing_spans(last_run, -1), [] if cut_short else answering, tools
    )
    if pauses and pauses[-1].end is None and (not answered or "__interrupt__" in answered):
        # What the user sees of a turn that still waits is its question.
        return said, pauses[-1].question, error
    return said, answered, crash if answered is None else error


def _unrecovered_error(nodes: list[Node], answering: list[Node]) -> str | None:
    """The last error after which no model call, tool call or search succeeded."""
    failed = [node for node in nodes if node.error]
    if not failed:
        return None
    calls = ("model", "tool", "retrieval")
    went_on = max((n.start for n in nodes if n.role in calls and not n.error), default=0)
    failed = [node for node in failed if node.end > went_on]
    if answering and not answering[-1].error and not asks_for_tools(answering[-1]):
        # The model had its last word, recorded or not, which only the agent's crash would lose.
        failed = [node for node in failed if node.role == "agent"]
    return max(failed, key=lambda node: node.end).error if failed else None


def _enclosing_spans(root: Node | None, end: int) -> list[Node]:
    """The spans that may state the turn's input (at `end` 0) or output (-1), outermost first."""
    enclosing = [root] if root else []
    while enclosing and len(enclosing) < _MOST_ENCLOSING:
        inside = outermost(enclosing[-1].children, lambda node: bool(node.module) or is_entry(node))
        entries = [node for node in inside if not node.module]
        # Inside a graph that states its input, only a further agent can know better.
        if not entries or (entries[end].role is None and is_entry(enclosing[-1])):
            break
        enclosing.append(entries[end])
    return enclosing


def _shows_tools(
    nodes: list[Node], models: list[Node], tools: list[ToolRun], *, has_handoffs: bool
) -> bool:
    if [node for node in nodes if node.read.hides_tools]:
        # A call with no span was read from the messages, which then show the others too.
        return not all(run.span for run in tools)
    if tools or has_handoffs:
        return True
    # With content capture off, a finish reason may be all that is left of a round of tools.
    unread = (call for call in models[:-1] if not call.known(lambda read: read.reply))
    return not any(map(asks_for_tools, unread))


def _summed_agents(nodes: list[Node], models: list[Node]) -> list[Node]:
    """The outermost spans that state their tokens, and in whose time no model call is traced."""
    starts = [call.start for call in models]
    found: list[Node] = []
    inside: set[Node | None] = set()
    for node in nodes:
        if node.parent in inside:
            inside.add(node)
        elif node.role == "agent" or not (models or node.role):
            is_bare = bisect_left(starts, node.start - CLOCK_SLACK_NS) == bisect_right(
                starts, node.end
            )
            if is_bare and node.read.usage.get(OUTPUT):
                found.append(node)
                inside.add(node)
    return found


def _tool_around(nodes: list[Node]) -> dict[Node | None, Node | None]:
    """The outermost tool call that each span is a part of."""
    around: dict[Node | None, Node | None] = {}
    for node in nodes:
        parent = node.parent
        is_call = parent in around and parent and parent.role == "tool" and parent.read.role()
        around[node] = around.get(parent) or (parent if is_call else None)
    return around


def _first_token_ns(root: Node | None, calls: list[Node]) -> int | None:
    """When the user first saw text: a call that only asks for tools shows them nothing."""
    if root and (moment := root.read.first_token_ns()) is not None:
        return moment
    streamed = [(call, call.known(lambda read: read.first_token_ns())) for call in calls]
    for call, moment in streamed:
        if moment is not None and last_text(call.known(lambda read: read.reply), "assistant"):
            return moment
    return streamed[-1][1] if streamed else None
