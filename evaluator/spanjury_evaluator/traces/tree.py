"""A session's spans as trees, each span read in its own dialect."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeVar

from spanjury.attributes import LOAD_KIND, MODULE, Module
from spanjury_collector.records import Event, Log, Span, Telemetry
from spanjury_collector.sql.keys import MODULE_ROLES, ROLE_MODULES, Role
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.traces.dialects.choose import read_span
from spanjury_evaluator.traces.dialects.genai import GenAI
from spanjury_evaluator.traces.keys import DECIDING_MODULES, TOOL_RESULT
from spanjury_evaluator.traces.messages import PromptCache

T = TypeVar("T")

_AWAITS_CONFIRMATION = "This tool call requires confirmation"  # ADK returns this as an error
_MODULES = {module.value: module for module in Module}


@dataclass(slots=True, eq=False)
class Node:
    span: Span
    read: GenAI
    role: Role | None
    module: Module | None  # its own, not that of a span around it
    error: str | None
    start: int
    end: int
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    has_span: bool = True  # False for a call that only its parent's span records
    agent: str | None = None  # its own, or else that of the span around it
    pause: str | None = None  # set if the span ended in order to wait for a person
    resumed_by: "Node | None" = None  # the span that ran this paused tool call again
    copies: list["Node"] = field(default_factory=list)  # other spans of the same call

    def known(self, fact: Callable[[GenAI], T | None]) -> T | None:
        """A fact from this span, or else from one of its copies."""
        if (value := fact(self.read)) is not None or not self.copies:
            return value
        return next((v for node in self.copies if (v := fact(node.read)) is not None), None)

    @property
    def duration_ms(self) -> float | None:
        return None if self.span.duration_ns is None else self.span.duration_ns / 1e6

    @property
    def step_name(self) -> str:
        """The name that rules match: the tool's own where the span is named after a class."""
        return (self.role == "tool" and self.read.tool_name()) or self.span.name


def in_order(node: Node) -> tuple[int, int, str, str]:
    return node.start, -node.end, node.span.trace_id, node.span.span_id


def walk(tops: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Parents first, siblings by start time. It goes no deeper than a node that `stop` accepts."""
    pending = list(tops)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if node.children and not (stop and stop(node)):
            pending += reversed(node.children)


def outermost(tops: Iterable[Node], wanted: Callable[[Node], bool]) -> list[Node]:
    found = []
    pending = list(tops)[::-1]
    while pending:
        if wanted(node := pending.pop()):
            found.append(node)
        elif node.children:
            pending += reversed(node.children)
    return found


def take_apart(nodes: Iterable[Node]) -> None:
    """Without their cycles, trees are freed at once, and the garbage collector has little to do."""
    for node in nodes:
        node.parent = None
        node.children.clear()


def logged_events(logs: Iterable[Log]) -> dict[tuple[str, str], list[Event]]:
    """Distinct log records as events, by the trace and span that they belong to."""
    distinct = {_identity(log): log for log in logs}
    events = defaultdict(list)
    # Messages logged within one tick of the clock keep the order that they were sent in.
    for log in sorted(distinct.values(), key=lambda log: log.time_ns):
        name = log.event_name or log.attributes.get("event.name", "")
        attributes = log.attributes | {"body": log.body} if log.body else log.attributes
        events[log.trace_id, log.span_id].append(Event(log.time_ns, name, attributes))
    return events


def _identity(log: Log) -> tuple[object, ...]:
    attributes = sorted(log.attributes.items())
    return log.time_ns, log.event_name, log.body, log.trace_id, log.span_id, *attributes


def build_trees(
    telemetry: Telemetry, logged: dict[tuple[str, str], list[Event]], rules: TraceRules
) -> list[Node]:
    """The spans that have no parent here, each with its descendants."""
    spans: dict[tuple[str, str], Span] = {}
    for span in telemetry.spans:
        key = span.trace_id, span.span_id
        other = spans.setdefault(key, span)
        if other is not span and other != span:
            spans[key] = max(other, span, key=lambda s: (s.duration_ns or 0, repr(s)))
    cache = PromptCache()
    nodes = {
        key: _node(read_span(span, logged.get(key, ()), cache), rules)
        for key, span in spans.items()
    }
    ordered = sorted(nodes.values(), key=in_order)
    for node in ordered:
        node.parent = nodes.get((node.span.trace_id, node.span.parent_id))
        if node.parent:
            node.parent.children.append(node)
    tops = [node for node in ordered if node.parent is None]
    if len(reached := list(walk(tops))) < len(ordered):
        _break_cycles(ordered, set(reached))
        tops = [node for node in ordered if node.parent is None]
        reached = list(walk(tops))
    _find_unlabelled_calls(reached)
    if [node for node in reached if node.read.needs_neighbours]:
        _meet_neighbours(tops, reached, rules)
        reached = list(walk(tops))
    inherit(reached)
    return tops


def _find_unlabelled_calls(nodes: list[Node]) -> None:
    """An agent's span may carry a model's name and totals too, but it holds the calls."""
    found = [node for node in nodes if not node.role and node.read.looks_like_model_call()]
    if not found:
        return
    holders: set[Node | None] = set()
    candidates = set(found)
    for node in reversed(nodes):
        if node in candidates and node not in holders:
            node.role, node.module = "model", node.module or Module.GENERATION
        if node.role or node in holders:
            holders.add(node.parent)


def _meet_neighbours(tops: list[Node], nodes: list[Node], rules: TraceRules) -> None:
    """Some libraries spread the facts of one call over several spans."""
    families = [(None, tops), *((node, list(node.children)) for node in nodes)]
    for parent, siblings in families:
        for earlier, node in pairwise([None, *siblings]):
            if not node or not node.read.needs_neighbours:
                continue
            read, children = node.read, [child.read for child in node.children]
            around = parent.read if parent else None, earlier.read if earlier else None
            for span in read.meet(*around, children):
                _add_call(node, _node(read_span(span, (), read.cache), rules))
            node.error = read.error()


def _add_call(node: Node, call: Node) -> None:
    """A call that took all of its parent's time holds whatever else ran in that time."""
    call.parent, call.has_span = node, False
    if call.span.duration_ns:
        call.children, node.children = node.children, []
        for child in call.children:
            child.parent = call
    node.children.append(call)


def _node(read: GenAI, rules: TraceRules) -> Node:
    span = read.span
    end = span.start_ns + (span.duration_ns or 0)
    node = Node(span, read, read.role(), None, read.error(), span.start_ns, end)
    node.pause = read.pause()
    if node.role == "tool" and _AWAITS_CONFIRMATION in (read.get(*TOOL_RESULT) or "")[:500]:
        node.pause, node.error = _AWAITS_CONFIRMATION, None
    if LOAD_KIND in span.attributes:
        node.role = None
        return node
    if MODULE in span.attributes:
        node.module = _MODULES.get(span.attributes[MODULE])
    if node.module is None and rules.modules:
        node.module = rules.module_of(node.step_name, span.attributes)
    if node.module is None:
        node.module = ROLE_MODULES.get(node.role) if node.role else None
    elif node.role is None:
        node.role = MODULE_ROLES.get(node.module)
    return node


def _break_cycles(nodes: list[Node], reached: set[Node]) -> None:
    """A span that is its own ancestor becomes a root."""
    for node in nodes:
        climbed = set()
        while node not in reached and node.parent:
            if node in climbed:
                node.parent.children.remove(node)
                node.parent = None
                reached.update(walk([node]))
            else:
                climbed.add(node)
                node = node.parent


def inherit(nodes: list[Node]) -> None:
    """Give each span its agent, and a model call to the deciding step that it is part of."""
    deciding: dict[Node | None, Module | None] = {None: None}
    for node in nodes:
        node.agent = node.read.agent() or (node.parent.agent if node.parent else None)
        around = deciding[node.parent]
        if around and node.role == "model" and node.module is Module.GENERATION:
            node.module = around
        deciding[node] = node.module if node.module in DECIDING_MODULES else around
