"""The EvalTrace of a session: a pure function of its spans and logs."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from spanjury import attributes
from spanjury_collector.records import Event, Telemetry
from spanjury_collector.sql.keys import SESSION_KEYS
from spanjury_collector.store.sessions import batches
from spanjury_evaluator.domain.prompts import PromptWriter
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import EvalTrace, Feedback, Load, Turn
from spanjury_evaluator.domain.values import as_number
from spanjury_evaluator.traces.orphans import adopt_orphans
from spanjury_evaluator.traces.pauses import link_resumed_calls
from spanjury_evaluator.traces.split import is_replayed, is_whole, own_spans, split_turns
from spanjury_evaluator.traces.tree import Node, build_trees, logged_events, take_apart, walk
from spanjury_evaluator.traces.turn.assemble import assemble

if TYPE_CHECKING:
    from spanjury_collector.store import Store

_NO_RULES = TraceRules()
_LOAD_KINDS: tuple[Literal["skill", "mcp", "hot_reload"], ...] = ("skill", "mcp", "hot_reload")
_RATINGS = {
    **dict.fromkeys(("positive", "thumbs_up", "up", "like", "good", "满意"), True),
    **dict.fromkeys(("negative", "thumbs_down", "down", "dislike", "bad", "不满意"), False),
}


def rebuild(session_id: str, telemetry: Telemetry, rules: TraceRules | None = None) -> EvalTrace:
    rules = rules or _NO_RULES
    logged = logged_events(telemetry.logs)
    arrived = build_trees(telemetry, logged, rules)
    tops = adopt_orphans(own_spans(arrived, session_id, (*rules.session_keys, *SESSION_KEYS)))
    nodes = list(walk(tops))
    link_resumed_calls(nodes)
    prompts = PromptWriter()
    turns: list[Turn] = []
    for spans in split_turns(tops):
        turns.append(assemble(spans, rules, prompts, turns[-1] if turns else None))
    events = [event for node in nodes for event in node.read.events]
    if logged:
        stored = {(span.trace_id, span.span_id) for span in telemetry.spans}
        events += [event for key in sorted(logged.keys() - stored) for event in logged[key]]
    trace = EvalTrace(
        session_id=session_id,
        complete=bool(nodes) and all(is_whole(top) for top in tops if top.parent is None),
        agent=_agent(nodes),
        turns=tuple(turns),
        loads=_loads(nodes),
        feedback=_feedback(events),
    )
    take_apart(nodes)
    return trace


def read_traces(
    store: "Store", session_ids: Sequence[str], rules: TraceRules | None = None
) -> dict[str, EvalTrace]:
    """The EvalTrace of each session that has anything stored."""
    rules = rules or _NO_RULES
    return {
        id_: rebuild(id_, telemetry, rules)
        for some in batches(session_ids)  # so that only one batch's spans are in memory
        for id_, telemetry in store.sessions(some, rules.session_keys).items()
    }


def _agent(nodes: list[Node]) -> str | None:
    for node in nodes:
        if name := node.read.get("gen_ai.agent.name", "agent.name"):
            return name
    services = (node.span.service for node in nodes if not is_replayed(node))
    return next((name for name in services if name and "unknown_service" not in name), None)


def _loads(nodes: list[Node]) -> tuple[Load, ...]:
    return tuple(
        Load(
            span_id=node.span.span_id,
            kind=kind,
            name=node.read.get(attributes.LOAD_NAME) or node.span.name,
            ok=node.error is None,
            duration_ms=node.duration_ms,
        )
        for node in nodes
        if attributes.LOAD_KIND in node.span.attributes
        for kind in _LOAD_KINDS
        if node.span.attributes[attributes.LOAD_KIND] == kind
    )


def _feedback(events: Iterable[Event]) -> tuple[Feedback, ...]:
    ratings = [
        event
        for event in events
        if event.name == attributes.FEEDBACK_EVENT
        and event.attributes.get("gen_ai.evaluation.name") == attributes.FEEDBACK_NAME
    ]
    return tuple(_rating(event.attributes) for event in sorted(ratings, key=lambda e: e.time_ns))


def _rating(stated: dict[str, str]) -> Feedback:
    score = as_number(stated.get("gen_ai.evaluation.score.value"))
    positive = _RATINGS.get(stated.get("gen_ai.evaluation.score.label", "").lower())
    if positive is None and score is not None and score <= 1:  # above 1 the scale is unknown
        positive = score >= 0.5
    return Feedback(
        positive=positive, score=score, comment=stated.get("gen_ai.evaluation.explanation")
    )
