"""Which spans belong to the session, and where one turn ends and the next begins."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from spanjury.attributes import LOAD_KIND, RUN_ID, Module
from spanjury_evaluator.traces.messages import last_text
from spanjury_evaluator.traces.pauses import goes_on_with, is_resume
from spanjury_evaluator.traces.tree import Node, in_order, outermost, walk
from spanjury_evaluator.traces.turn.exchange import states_question


@dataclass(slots=True)
class TurnSpans:
    root: Node | None  # the span that covers the turn, if one does
    tops: list[Node]  # the root, and trees that lost their link to it
    resumes: list[Node] = field(default_factory=list)  # the tops that went on after a pause


def is_replayed(node: Node) -> bool:
    return RUN_ID in node.span.attributes


def is_entry(node: Node) -> bool:
    """An agent, or a graph or chain that was given input."""
    if node.role or node.module or _is_load(node):
        return node.role == "agent"
    return bool(node.children) and node.read.input() is not None


def own_spans(tops: list[Node], session_id: str, keys: Sequence[str]) -> list[Node]:
    """Leave out other sessions' work, where one trace holds several sessions."""

    def is_named(node: Node) -> bool:
        return any(map(node.span.attributes.get, keys))

    def is_ours(node: Node) -> bool:
        return session_id in map(node.span.attributes.get, keys)

    owners = {top: outermost([top], is_named) for top in tops}
    # A replay's trace is all its own, whichever ids the agent gives to its spans.
    claimed = {top.span.trace_id for top in tops if any(map(is_ours, owners[top]))}
    claimed -= {top.span.trace_id for top in tops if is_replayed(top)}
    kept = []
    for top, named in owners.items():
        if all(map(is_ours, named)):
            kept.append(top)
        elif any(map(is_ours, named)) or top.span.trace_id not in claimed:
            kept += (outermost(named, is_ours) if len(named) > 1 else None) or [top]
    return kept


def is_whole(top: Node) -> bool:
    """Whether a tree's top is where a request came in, and not the child of an unfinished span."""
    span = top.span
    if not span.parent_id or is_replayed(top):
        return True
    if top.role == "tool":  # a tool's server: the agent's own spans are still to come
        return False
    if span.remote_parent is not None:
        return span.remote_parent
    return span.kind in ("Server", "Consumer") or _is_agent(top)


def split_turns(tops: list[Node]) -> list[TurnSpans]:
    """Where the evaluator or our SDK marks turns there are no others: they adopt all the rest."""
    marked = outermost(tops, is_replayed) or outermost(tops, _is_marked)
    if all(root.read.resumes() and not is_replayed(root) for root in marked):
        marked = []  # Our SDK opens a span around a resumed run, which says nothing of the others.
    tops = tops if marked or len(tops) < 2 else _without_relays(tops)
    roots = sorted(marked or [root for top in tops for root in _turn_roots(top)], key=in_order)
    turns = [TurnSpans(root, [root]) for root in roots]
    starts = [root.start for root in roots]
    homeless = []
    for node in sorted(_work_outside(tops, roots), key=in_order):
        at = max(bisect_right(starts, node.start) - 1, 0)
        if roots and (marked or node.parent or starts[at] <= node.start <= roots[at].end):
            turns[at].tops.append(node)
        else:
            homeless.append(node)
    turns += _turns_without_root(homeless)
    turns.sort(key=lambda turn: in_order(turn.tops[0]))
    return turns if marked and is_replayed(marked[0]) else _join_resumed(turns)


def _without_relays(tops: list[Node]) -> list[Node]:
    """Leave out an agent that only passed the request on, and ended before the work began."""
    last = {top.span.trace_id: top for top in tops}

    def is_relay(top: Node) -> bool:
        if last[top.span.trace_id] is top or top.span.parent_id or not _is_agent(top):
            return False
        is_idle = not any(node.module or node.error for node in walk([top]))
        return is_idle and top.read.input() is None and top.read.output() is None

    return [top for top in tops if not is_relay(top)]


def _join_resumed(turns: list[TurnSpans]) -> list[TurnSpans]:
    """A run that only answers the pause before it is no new message from the user."""
    joined = turns[:1]
    for earlier, turn in pairwise(turns):
        paused = [node for node in walk(earlier.tops) if node.pause] if earlier.root else []
        if paused and earlier.root and turn.root and _answers(turn.root, earlier.root, paused):
            joined[-1].tops += turn.tops
            joined[-1].resumes.append(turn.root)
        else:
            joined.append(turn)
    return joined


def _answers(root: Node, earlier: Node, paused: list[Node]) -> bool:
    if _is_marked(root):  # The user's own mark says that this is a turn.
        return root.read.resumes()
    entries = outermost([root], is_entry)
    if any(map(is_resume, entries)):
        return True
    says_more = any(entry.read.input() not in (None, earlier.read.input()) for entry in entries)
    return not (says_more and any(map(states_question, entries))) and goes_on_with(
        paused, list(walk([root]))
    )


def _is_marked(node: Node) -> bool:
    return _is_agent(node) and node.span.scope == "spanjury"


def _is_load(node: Node) -> bool:
    return LOAD_KIND in node.span.attributes


def _is_agent(node: Node) -> bool:
    return node.role == "agent"


def _is_work(node: Node) -> bool:
    return _is_agent(node) or node.module not in (None, Module.MEMORY)


def _turn_roots(top: Node) -> list[Node]:
    agents = outermost([top], _is_agent)
    if top.module and not agents:
        return []
    if len(agents) > 1 and all(_is_next_turn(*pair) for pair in pairwise(agents)):
        return agents
    works = any(map(_is_work, walk([top], _is_load)))
    return [top] if works or (is_entry(top) and states_question(top)) else []


def _is_next_turn(earlier: Node, later: Node) -> bool:
    """The same agent, run again on other input. Different agents share one turn's work."""
    return (
        earlier.span.name == later.span.name
        and earlier.end <= later.start
        and not earlier.error
        and later.read.input() not in (None, earlier.read.input())
    )


def _work_outside(tops: list[Node], roots: list[Node]) -> list[Node]:
    taken = set(roots)
    above: set[Node] = set()
    for node in roots:
        while node.parent and node.parent not in above:
            node = node.parent
            above.add(node)

    def stop(node: Node) -> bool:
        is_step = node.role or node.module or _is_load(node)
        return node in taken or (node not in above and bool(is_step))

    return [node for node in outermost(tops, stop) if node not in taken and not _is_load(node)]


def _turns_without_root(tops: list[Node]) -> list[TurnSpans]:
    """Split a bare sequence of calls where the user says something new."""
    groups: list[list[Node]] = []
    waiting: list[Node] = []  # steps since the last model call
    last_call = None
    for top in tops:
        call = next((node for node in walk([top]) if node.role == "model"), None)
        if call is None:
            perceives_again = top.module is Module.PERCEPTION and _ends_in_action(waiting)
            if perceives_again:
                _close(groups, waiting, continues=last_call is not None)
                waiting, last_call = [], None
            waiting.append(top)
            continue
        if last_call and _continues(last_call, call):
            groups[-1] += [*waiting, top]
        else:
            if last_call and asks_for_tools(last_call):
                groups[-1] += [node for node in waiting if node.role == "tool"]
                waiting = [node for node in waiting if node.role != "tool"]
            groups.append([*waiting, top])
        waiting, last_call = [], call
    _close(groups, waiting, continues=last_call is not None)
    return [TurnSpans(None, group) for group in groups if any(map(_is_work, group))]


def _ends_in_action(steps: list[Node]) -> bool:
    return bool(steps) and steps[-1].module not in (Module.PERCEPTION, Module.MEMORY)


def _close(groups: list[list[Node]], steps: list[Node], *, continues: bool) -> None:
    if steps and continues:
        groups[-1] += steps
    elif steps:
        groups.append(steps)


def asks_for_tools(call: Node) -> bool:
    if call.read.reply:
        return any(message.tool_calls for message in call.read.reply)
    return call.read.finish_reason() == "tool_calls"


def _continues(earlier: Node, later: Node) -> bool:
    """Whether two model calls serve the same user message."""
    if later.start < earlier.end or earlier.module is not Module.GENERATION:
        return True
    if later.module is Module.PERCEPTION:
        return False
    before, now = earlier.read.prompt, later.read.prompt
    if not before or not now:
        return bool(earlier.error) or asks_for_tools(earlier)
    if now[-1].role == "tool":
        return True
    if now == before:
        return bool(earlier.error)
    answer = last_text(earlier.read.reply, "assistant")
    is_news = len(now) > len(before) or answer != last_text(before, "assistant")
    if answer and answer == last_text(now, "assistant") and is_news:
        return False
    asked, asks = last_text(before, "user") or "", last_text(now, "user") or ""
    return asked in asks or asks in asked
