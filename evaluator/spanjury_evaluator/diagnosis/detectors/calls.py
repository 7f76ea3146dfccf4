"""Tool calls that failed and that nothing made up for, and whose fault that was."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from spanjury.attributes import ANSWER_TOOLS, Module
from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.flow import Flow, having, offered
from spanjury_evaluator.diagnosis.origins.lookups import stale_value
from spanjury_evaluator.diagnosis.values import named_ids
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.patterns import check_schema, schema_fault
from spanjury_evaluator.domain.steps import ModelStep, ToolStep
from spanjury_evaluator.domain.text import clip, show
from spanjury_evaluator.domain.trace import ToolCall
from spanjury_evaluator.domain.values import as_text, decoded
from spanjury_evaluator.metrics.labels import labels_on
from spanjury_evaluator.metrics.rules.tools import call_failure

_LONGEST_ERROR = 500
_MOST_EXPLAINED = 10  # Explaining one reads the whole session, and only the first few can matter.


def error_fact(error: str | None) -> dict[str, str]:
    return {"error": clip(error, _LONGEST_ERROR)} if error else {}


def unknown_tools(flow: Flow) -> Iterator[Finding]:
    """Some frameworks tell the model that there is no such tool, and others raise."""
    for number, turn in flow.turns.items():
        steps = flow.tools[number]
        if turn.error is None and all(step.ok is not False for step in steps):
            continue
        worked = max((step.start_ms for step in steps if step.ok), default=-1.0)
        asked: list[tuple[ModelStep | None, str, str | None, str | None]] = [
            (flow.asker(number, step), step.tool, step.error, step.span_id)
            for step in steps
            if step.ok is False and step.start_ms > worked
        ]
        last, unrun = (
            next(reversed(flow.models[number]), None),
            {s.tool: s for s in steps if s.ok is None},
        )
        for request in last.output.tool_calls if turn.error and last and last.output else ():
            if request.name in (turn.error or "") and not any(x[1] == request.name for x in asked):
                step = unrun.get(request.name)
                asked.append((last, request.name, turn.error, step.span_id if step else None))
        for call, name, error, subject in asked:
            if _does_not_exist(name, call, error or ""):
                words = Phrase(
                    "The model called {tool}, which does not exist.", tool=clip(name, 60)
                )
                clue = Clue(flow.place(number, call or flow.step(number, subject)), words)
                facts = {"tool": name}
                yield Finding(
                    "unknown_tool", Module.PLANNING, "model", (clue,), facts, subject=subject
                )


def _does_not_exist(name: str, call: ModelStep | None, error: str) -> bool:
    if name in (known := offered(call)):
        return False
    # A call that the agent's code made need not have been offered.
    requests = call.output.tool_calls if known and call and call.output else ()
    was_asked = name not in ANSWER_TOOLS and any(request.name == name for request in requests)
    return was_asked or bool(cues.NO_SUCH_TOOL.search(error[:_LONGEST_ERROR]))


def failed_calls(flow: Flow) -> Iterator[Finding]:
    for number, step in failed_for_good(flow)[:_MOST_EXPLAINED]:
        inner = flow.delegate(number, step)
        is_passed_on = inner and (inner.error or flow.turns[number].error)
        if not is_passed_on and (found := _whose_fault(flow, number, step)):
            ignored = (x.ignore_tools for x in labels_on(flow.case, flow.trace, number))
            is_beside_the_point = step.mocked or any(step.tool in names for names in ignored)
            yield replace(found, is_suspect=is_beside_the_point)


def failed_for_good(flow: Flow) -> list[tuple[int, ToolStep]]:
    """The failed calls that no later one made up for, each after the number of its turn.

    An outage is made up for by the same call, or by another lookup in its turn. A refusal is got
    over by any call that the agent moves on to, with the same tool or on the same record.
    """
    if all(step.ok is not False for steps in flow.tools.values() for step in steps):
        return []
    failed: list[tuple[int, ToolStep]] = []
    worked: set[tuple[str, frozenset[str]]] = set()  # by tool and the ids that it got
    moved_on: set[str] = set()  # tools, ids, and "" for any lookup
    for number, turn in reversed(flow.turns.items()):
        # A later turn does not make up for one whose own answer was to be right.
        if any(x.expected_contains for x in labels_on(flow.case, flow.trace, number)[1:]):
            worked, moved_on = set(), set()
        read_after = False
        for step in reversed(flow.tools[number]):
            ids = frozenset(value for _, value in named_ids(step.input))
            reads = cues.only_reads(step.tool)
            matter = {step.tool, *([""] if reads else ids)}
            if step.ok is not False:
                worked.update([(step.tool, ids), (step.tool, frozenset())])
                read_after |= reads
            elif cues.error_sort(step.error or "") == "outage":
                fell_back = reads and read_after and not cues.admits_failure(turn.output or "sorry")
                if (step.tool, ids) not in worked and not fell_back:
                    failed.append((number, step))
            else:
                if moved_on.isdisjoint(matter):
                    failed.append((number, step))
                continue
            moved_on |= matter
    return failed[::-1]


def tool_failure(flow: Flow, number: int, step: ToolStep) -> Finding:
    """The failure as the tool's own. A claim that it worked is a second fault."""
    call = ToolCall(name=step.tool, arguments=step.input, error=step.error)
    found = Finding(
        "mocked_failure" if step.mocked else "call_failed",
        Module.TOOL,
        "tool",
        (Clue(flow.place(number, step), call_failure(call)),),
        {"tool": step.tool, "arguments": step.input, **error_fact(step.error)},
        subject=step.span_id,
    )
    return replace(found, rival=_false_success(flow, found, step))


def _false_success(flow: Flow, failure: Finding, step: ToolStep) -> Finding | None:
    number = failure.turn
    if cues.only_reads(step.tool) or not cues.claims_success(flow.turns[number].output or ""):
        return None
    words = Phrase("The answer claims success, although {tool} failed.", tool=clip(step.tool, 60))
    clue = Clue(flow.place(number, flow.writer(number)), words)
    facts = {"tool": step.tool}
    return Finding("false_success", Module.GENERATION, "model", (clue,), facts, "inferred")


def _whose_fault(flow: Flow, number: int, step: ToolStep) -> Finding | None:
    """None where the error is the true answer, such as "no such order" for the user's own id."""
    found, call = tool_failure(flow, number, step), flow.asker(number, step)
    sort, (asked, origin) = cues.error_sort(step.error or ""), flow.choice(number, step)
    if broken := _schema_fault(step, call):
        words = Phrase("The arguments break the tool's schema: {error}.", error=clip(broken[1]))
        facts: dict[str, Any] = {"tool": step.tool}
        facts |= {"argument": broken[0][2:]} if broken[0][2:] else {}
        return found.because(
            Clue(asked, words), kind="invalid_arguments", origin=origin, facts=facts
        )
    if flow.turns[number].find("pause") and cues.DECLINED.search(step.error or ""):
        sort = "true_answer"  # a person was asked, and said no
    if sort == "outage" or step.mocked:
        return found
    if sort == "not_found" and (stale := _stale_id(flow, found, step)):
        return stale
    if sort == "refusal":
        words = Phrase("{tool} was asked for something that it refuses.", tool=clip(step.tool, 60))
        clue = Clue(asked, words)
        return found.because(clue, kind="refused_call", origin=origin, certainty="inferred")
    return found.rival and replace(
        found.rival, subject=step.span_id, rival=replace(found, rival=None)
    )


def _schema_fault(step: ToolStep, call: ModelStep | None) -> tuple[str, str] | None:
    tools = call.input.tools if call and call.input else None
    schema = next((tool.parameters for tool in tools or () if tool.name == step.tool), None)
    if not isinstance(schema, dict) or not isinstance(step.input, dict):
        return None
    try:
        return schema_fault(schema, step.input) if _is_schema(as_text(schema)) else None
    except (TimeoutError, RecursionError):
        return None


@lru_cache(maxsize=256)
def _is_schema(text: str) -> bool:
    """Not every library writes JSON Schema. Checking one is slow, and sessions share them."""
    try:
        check_schema(decoded(text))
    except BadValue:
        return False
    return True


def _stale_id(flow: Flow, found: Finding, step: ToolStep) -> Finding | None:
    """One tool gave an id that another does not know."""
    ids = [value for _, value in named_ids(step.input)]
    named = [value for value in ids if value in (step.error or "")]
    known = flow.before(found.turn, step)
    if len(unknown := named or ids) != 1 or not (sources := having(known, unknown)):
        return None
    source = sources[0]
    if source.step is None or source.step.ok is False:
        return None
    words = Phrase("{source} returned {value}.", source=source.name, value=show(unknown[0]))
    return stale_value(flow, found, source, words)
