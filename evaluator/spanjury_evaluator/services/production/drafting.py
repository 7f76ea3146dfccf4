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
from spanjury_evaluator.analysis.folding import blamed
from spanjury_evaluator.analysis.issues import Pattern
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.datasets.names import fold
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.domain.case import Case, EvalMode, is_url
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.text import clip, show
from spanjury_evaluator.domain.trace import EvalTrace, ToolCall, Turn
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.metrics.rules.arguments import fingerprint
from spanjury_evaluator.services.drafts import Draft, Drafts, Origin
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.corrections import (
    Correction,
    corrected,
    corrections,
    expected_calls,
)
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
        pattern = Pattern.of(cause) if cause else None
        peers = by_sort[pattern and pattern.id, grouped or id]
        words, is_one_tool = words_of(turn.input or ""), bool(pattern and pattern.tool)
        group = next((g for said, g in peers if is_one_tool or _alike(said, words)), None)
        if group is None:
            groups.append(group := Group(_fault(cause) if cause else ""))
            peers.append((words, group))
        group.sessions.append(id)

    groups.sort(key=lambda group: -len(group.sessions))
    proposed = [_draft(g, traces[g.sessions[0]], dataset, expectations or {}) for g in groups]
    known = load_cases([dataset]) if dataset and dataset.exists() else []
    added = {draft.session_id: draft for draft in Drafts(store).add(proposed, known)}
    for group in groups:
        group.draft = added.get(group.sessions[0])
    return Drafted(groups, left_out)


def words_of(text: str) -> set[str]:
    return set(_WORDS.findall(text.casefold()))


def _fault(cause: Cause) -> str:
    is_a_guess = cause.certainty in ("inferred", "suggested")
    return f"{blamed(cause)}: {'likely cause: ' if is_a_guess else ''}{cause.evidence}"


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
    return {"response": _value(call.result)}


def _value(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _unusable(trace: EvalTrace | None) -> str | None:
    if trace is None:
        return "no such session is stored"
    if not trace.turns or not all(turn.input or _files(turn) for turn in trace.turns):
        return "its spans do not record what the user said"
    return None if trace.complete else "its spans have not all arrived"


def _alike(first: set[str], second: set[str]) -> bool:
    return len(first & second) >= ALIKE * len(first | second)


def _draft(
    group: Group, trace: EvalTrace, dataset: Path | None, expectations: dict[str, Any]
) -> Draft:
    fixes = list(corrections(trace))
    turns = [_said(turn) for turn in trace.turns]
    for number in {fix.turn for fix in fixes}:
        own = [fix for fix in fixes if fix.turn == number]
        turns[number - 1] |= expected_calls(own, trace.turns[number - 1])
    turns[-1] |= expectations
    fields = {"conversation_chain": turns} if len(turns) > 1 else turns[0]
    rules = recorded_mocks(trace.tool_calls)
    for tool, recorded in rules.items():
        if "arguments" in recorded[-1]:
            wanted = expectations.get("expected_contains", ())
            recorded.append(_any_other_call(tool, trace, fixes, wanted))
    # Mock mode even with no call: a mended agent may call a tool that this one did not.
    mocks = {"eval_mode": EvalMode.MOCK, "mocks": rules}
    case: Case = parse_case(fields | mocks | {"source": f"session {trace.session_id}"})
    return Draft(
        case=case,
        origin=Origin.PRODUCTION,
        session_id=trace.session_id,
        dataset=str(dataset) if dataset else None,
        note=_note(group, trace, fixes),
    )


def _said(turn: Turn) -> dict[str, Any]:
    fields: dict[str, Any] = {"user_input": turn.input or ""}
    if files := _files(turn):
        fields["attachments"] = files
    if answers := [step.output for step in turn.find("pause") if step.output is not None]:
        fields["approve"] = {"True": True, "False": False}.get(answers[0], _value(answers[0]))
    return fields


def _files(turn: Turn) -> list[str]:
    """As `data:` URLs, so that they go when the draft does. Approval writes them out."""
    return [
        f"data:{file.media_type or 'application/octet-stream'};base64,{file.data}"
        if file.data
        else file.name or ""
        for file in turn.attachments
        if file.data or is_url(file.name or "")
    ]


def _results(tool: str, trace: EvalTrace) -> list[str]:
    calls = (call for call in trace.tool_calls if call.name == tool and call.ok is not False)
    return [call.result for call in calls if call.result is not None]


def _any_other_call(
    tool: str, trace: EvalTrace, fixes: Sequence[Correction], wanted: Sequence[str]
) -> dict[str, Any]:
    """The rule for a mended agent, whose arguments differ. No real result is known for them."""
    fixes = [fix for fix in fixes if fix.tool == tool]
    if results := _results(tool, trace):
        response = corrected(_value(results[-1]), fixes)
        return {"description": "Stand-in: the last real result", "response": response}
    response = {fix.argument: fix.right for fix in fixes} | {"result": " ".join(wanted) or "ok"}
    return {"description": "Placeholder: write what the tool returns", "response": response}


def _note(group: Group, trace: EvalTrace, fixes: Sequence[Correction]) -> str:
    """The answer is shown to the reviewer here, and is no part of the case."""
    lines = [group.fault or "No fault was found in this session."]
    if others := len(group.sessions) - 1:
        lines.append(f"Similar sessions: {others:,}.")
    if answer := trace.turns[-1].output:
        lines.append(f"The agent answered: {clip(answer, 500)}")
    lines += [f"The user commented: {each.comment}" for each in trace.feedback if each.comment]
    if unknown := sorted({call.name for call in trace.tool_calls if _outcome(call) is None}):
        lines.append(f"No result was recorded, so write a mock for: {', '.join(unknown)}.")
    tools = {call.name for call in trace.tool_calls}.difference(unknown)
    if failing := sorted(tool for tool in tools if not _results(tool, trace)):
        lines.append(f"No call succeeded, so replace the placeholder for: {', '.join(failing)}.")
    lines += [
        f"Inferred from the user's words: {fix.tool} should get {fix.argument}={show(fix.right)},"
        f" not {show(fix.wrong)}."
        for fix in fixes
    ]
    if lost := sum(len(turn.attachments) - len(_files(turn)) for turn in trace.turns):
        lines.append(f"Attachments that the trace does not hold: {lost}.")
    return "\n".join(lines)
