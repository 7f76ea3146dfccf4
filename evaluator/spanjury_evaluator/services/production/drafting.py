"""From production sessions to draft cases, with mocks recorded from the real tool results."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanjury.values import same_json
from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.datasets.names import fold
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.domain.case import Case, EvalMode
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.trace import EvalTrace, ToolCall
from spanjury_evaluator.metrics.rules.arguments import fingerprint
from spanjury_evaluator.services.drafts import Draft, Drafts, Origin
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.index.checks import conversation
from spanjury_evaluator.services.production.ledger import read_results
from spanjury_evaluator.services.production.scoring import find_faults
from spanjury_evaluator.services.production.sessions import read_masked

MOST_SESSIONS = 5000
ALIKE = 0.5  # the share of their words that two questions must have in common

# Latin words without digits, since ids differ between like questions; other scripts by letter.
_WORDS = re.compile(r"(?<![a-z0-9])[a-z]+(?![a-z0-9])|[^\W\da-z_]")


@dataclass
class Group:
    """Sessions that failed alike. The first stands for them."""

    fault: str
    sessions: list[str] = field(default_factory=list)
    draft: Draft | None = None  # None where a draft or a case already covers it


@dataclass
class Drafted:
    groups: list[Group]
    left_out: dict[str, str]  # why, by session

    @property
    def drafts(self) -> list[Draft]:
        return [group.draft for group in self.groups if group.draft]


def draft_cases(
    store: Store,
    session_ids: Sequence[str],
    settings: Settings,
    *,
    dataset: Path | None = None,
    expectations: dict[str, Any] | None = None,
    grouped: bool = True,
) -> Drafted:
    """Add a draft for each sort of failure. `expectations` are case fields for the last turn."""
    ids = list(dict.fromkeys(session_ids))
    if len(ids) > MOST_SESSIONS:
        raise UserError(
            "that is {count:,} sessions; give at most {most:,} at a time",
            count=len(ids),
            most=MOST_SESSIONS,
        )
    traces = read_masked(store, ids, settings.traces)
    left_out = {id: why for id in ids if (why := _unusable(traces.get(id)))}
    traces = {id: traces[id] for id in ids if id not in left_out}
    faults = find_faults(traces, read_results(store, list(traces)), settings)

    groups: list[Group] = []
    by_sort: dict[object, list[tuple[set[str], Group]]] = defaultdict(list)
    for id in sorted(traces, key=lambda id: len(traces[id].turns)):  # the shortest is the clearest
        cause, turns = faults[id], traces[id].turns
        turn = turns[min(cause.turn or len(turns), len(turns)) - 1] if cause else turns[-1]
        tools = frozenset((call.name, call.ok) for call in turn.tool_calls)
        peers = by_sort[cause and (cause.module, cause.kind), tools if grouped else id]
        words = set(_WORDS.findall((turn.input or "").casefold()))
        is_one_tool = bool(cause and cause.module == "tool" and tools)
        group = next((g for said, g in peers if is_one_tool or _alike(said, words)), None)
        if group is None:
            groups.append(group := Group(f"{cause.module}: {cause.evidence}" if cause else ""))
            peers.append((words, group))
        group.sessions.append(id)

    groups.sort(key=lambda group: -len(group.sessions))
    proposed = [_draft(g, traces[g.sessions[0]], dataset, expectations or {}) for g in groups]
    known = load_cases([dataset]) if dataset and dataset.exists() else []
    added = {draft.session_id: draft for draft in Drafts(store).add(proposed, known)}
    for group in groups:
        group.draft = added.get(group.sessions[0])
    return Drafted(groups, left_out)


def sessions_from(index: Index, query: str) -> list[str]:
    table = index.run_sql(query)
    names = [fold(column) for column in table.columns]
    if "sessionid" not in names and len(names) > 1:
        raise UserError(
            "the query needs a SessionId column, and has {columns}",
            columns=", ".join(table.columns),
        )
    column = names.index("sessionid") if "sessionid" in names else 0
    return [str(row[column]) for row in table.rows if row[column]]


def recorded_mocks(calls: Sequence[ToolCall]) -> dict[str, list[dict[str, Any]]]:
    """Rules that give each call what it got. Repeats that differed become a sequence."""
    by_tool: dict[str, dict[Hashable, dict[str, Any]]] = defaultdict(dict)
    for call in calls:
        if (outcome := _outcome(call)) is not None:
            known = isinstance(call.arguments, dict)
            match = {"arguments": call.arguments, "exact": True} if known else {}
            rule = by_tool[call.name].setdefault(fingerprint(match), {**match, "sequence": []})
            rule["sequence"].append(outcome)
    for rules in by_tool.values():
        for rule in rules.values():
            if all(same_json(step, rule["sequence"][0]) for step in rule["sequence"]):
                rule.update(rule.pop("sequence")[0])
    return {
        name: sorted(rules.values(), key=lambda rule: "arguments" not in rule)
        for name, rules in by_tool.items()
    }


def _outcome(call: ToolCall) -> dict[str, Any] | None:
    if call.ok is False and call.result is None:
        return {"error": call.error or "the call failed"}
    if call.result is None:
        return None
    try:
        return {"response": json.loads(call.result, parse_constant=str)}
    except (ValueError, RecursionError):
        return {"response": call.result}


def _unusable(trace: EvalTrace | None) -> str | None:
    if trace is None:
        return "no such session is stored"
    if not trace.turns or not all(turn.input for turn in trace.turns):
        return "its spans do not record what the user said"
    return None if trace.complete else "its spans have not all arrived"


def _alike(first: set[str], second: set[str]) -> bool:
    return len(first & second) >= ALIKE * len(first | second)


def _draft(
    group: Group, trace: EvalTrace, dataset: Path | None, expectations: dict[str, Any]
) -> Draft:
    fields = conversation(trace)
    (fields["conversation_chain"][-1] if "conversation_chain" in fields else fields).update(
        expectations
    )
    # Mock mode even with no call: a mended agent may call a tool that this one did not.
    mocks = {"eval_mode": EvalMode.MOCK, "mocks": recorded_mocks(trace.tool_calls)}
    case: Case = parse_case(fields | mocks | {"source": f"session {trace.session_id}"})
    return Draft(
        case=case,
        origin=Origin.PRODUCTION,
        session_id=trace.session_id,
        dataset=str(dataset) if dataset else None,
        note=_note(group, trace),
    )


def _note(group: Group, trace: EvalTrace) -> str:
    """The answer is shown to the reviewer here, and is no part of the case."""
    lines = [group.fault or "No fault was found in this session."]
    if others := len(group.sessions) - 1:
        lines.append(f"Similar sessions: {others:,}.")
    if answer := trace.turns[-1].output:
        lines.append(f"The agent answered: {clip(answer, 500)}")
    lines += [f"The user commented: {each.comment}" for each in trace.feedback if each.comment]
    if unknown := sorted({call.name for call in trace.tool_calls if _outcome(call) is None}):
        lines.append(f"No result was recorded, so write a mock for: {', '.join(unknown)}.")
    return "\n".join(lines)
