"""Which metrics an agent's spans support, and what to add for the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from spanjury_collector.records import Span
from spanjury_collector.sql.keys import SESSION_KEYS
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.traces.dialects.choose import read_span
from spanjury_evaluator.traces.messages import PromptCache
from spanjury_evaluator.traces.needs import NEEDS, Need, Seen
from spanjury_evaluator.traces.rebuild import rebuild

if TYPE_CHECKING:
    from spanjury_collector.store import Store

Support = Literal["yes", "partly", "no"]


class Finding(Record):
    name: str
    support: Support
    found: str
    add: str | None  # what would complete it
    metrics: tuple[str, ...]  # that rest on it


class Checkup(Record):
    """What one agent's sessions show."""

    agent: str | None
    sessions: tuple[str, ...]
    dialects: tuple[str, ...]
    findings: tuple[Finding, ...]
    metrics: dict[str, Support]
    unassigned_spans: tuple[str, ...]  # names that a rule could give a module


def latest_sessions(store: "Store", most: int = 20) -> list[str]:
    from spanjury_evaluator.storage import spans

    return spans.latest_sessions(store, most)


def examine(store: "Store", session_ids: Sequence[str], rules: TraceRules) -> list[Checkup]:
    """One checkup for each agent. Sessions with no turn count only where there is no other."""
    stored = store.sessions(session_ids, rules.session_keys)
    read = [(rebuild(id_, each, rules), each.spans) for id_, each in stored.items()]
    by_agent: dict[str | None, list[tuple[EvalTrace, list[Span]]]] = defaultdict(list)
    for trace, spans in [pair for pair in read if pair[0].turns] or read:
        by_agent[trace.agent].append((trace, spans))
    return [_checkup(agent, sessions, rules) for agent, sessions in by_agent.items()]


def _checkup(
    agent: str | None, sessions: list[tuple[EvalTrace, list[Span]]], rules: TraceRules
) -> Checkup:
    keys = (*rules.session_keys, *SESSION_KEYS)
    seen = Seen(
        traces=[trace for trace, _ in sessions],
        spans=[span for _, spans in sessions for span in spans],
        named=[
            trace.session_id != spans[0].trace_id
            or any(key in span.attributes for span in spans for key in keys)
            for trace, spans in sessions
            if spans
        ],
    )
    findings = tuple(_finding(need, seen) for need in NEEDS)
    readings = (read_span(span, (), PromptCache()) for span in seen.spans)
    return Checkup(
        agent=agent,
        sessions=tuple(trace.session_id for trace in seen.traces),
        dialects=tuple(sorted({reading.name for reading in readings if reading.role()})),
        findings=findings,
        metrics={name: _weakest(name, findings) for name in METRICS},
        unassigned_spans=tuple(name for name, _ in Counter(_unassigned(seen)).most_common(10)),
    )


def _finding(need: Need, seen: Seen) -> Finding:
    signs = need.signs(seen)
    have = sum(signs)
    enough = have > 0 and (have == len(signs) or need.once_is_enough)
    return Finding(
        name=need.name,
        support="yes" if enough else "partly" if have else "no",
        found=f"{have} of {len(signs)} {need.unit}" if signs else f"no {need.unit}",
        add=None if enough else need.advice(seen),
        metrics=need.metrics or tuple(name for name, each in METRICS.items() if not each.needs),
    )


def _weakest(metric: str, findings: Sequence[Finding]) -> Support:
    order: list[Support] = ["no", "partly", "yes"]
    supports = (finding.support for finding in findings if metric in finding.metrics)
    return min(supports, key=order.index, default=order[-1])


def _unassigned(seen: Seen) -> Iterator[str]:
    steps = (step for turn in seen.turns for step in turn.steps if step.depth and not step.module)
    return (step.name for step in steps if not step.name.startswith("invoke_agent"))
