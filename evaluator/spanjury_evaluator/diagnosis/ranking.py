"""Ranking a session's findings: the cause is the earliest that the agent did not recover from."""

from collections.abc import Iterator
from dataclasses import replace

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.detectors.crashes import crash
from spanjury_evaluator.diagnosis.detectors.deciders import from_decider, reads_the_answer
from spanjury_evaluator.diagnosis.detectors.labels import Broken, broken_labels
from spanjury_evaluator.diagnosis.detectors.replies import empty_answer
from spanjury_evaluator.diagnosis.flow import Flow, having
from spanjury_evaluator.diagnosis.origins.answers import had_what_it_lacks
from spanjury_evaluator.diagnosis.origins.tracing import trace_back
from spanjury_evaluator.domain.finding import Finding, Stage, Verdicts, failing_turn
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.metrics.labels import parts_on
from spanjury_evaluator.metrics.rules.memory import OUTCOMES, outcome_holds
from spanjury_evaluator.metrics.verdict import Metric

MOST_CAUSES = 4  # the cause and its runners-up

# These say more of a step than a broken label does, so they take its place.
_TELLING = ("unknown_tool", "loop", "handoff_loop")
_IN_A_LOOP = ("repeated_call", "extra_call")
_PASSING = ("cut_off", "empty_answer", "dropped_context", "dropped_history", "unwanted_change")
_DEAD_ENDS = ("loop", "turn_limit", "empty_answer")
_FAILED_CALLS = ("call_failed", "refused_call", "invalid_arguments", "stale_value")
_LOOKUPS = (*_FAILED_CALLS, "mocked_failure", "retrieval_failed", "empty_retrieval")


def find_causes(
    flow: Flow, detected: list[Finding], verdicts: Verdicts, decider: Metric | None
) -> list[Cause]:
    """Why a case failed, the likeliest first. `decider` is the metric that alone failed it."""
    if not flow.turns:
        return [Cause.of(Phrase("The session has no turn."), module="unknown", kind="untraced")]
    found = _merged(broken_labels(flow, verdicts), detected)
    found = [each for each in found if not _is_beside_the_point(flow, each.finding)]
    crashed = crash(flow)
    if crashed:
        found = _with_crash(flow, found, crashed)
    elif decider:
        found = _relevant_to(flow, decider, found, verdicts)
    found = _ranked(flow, found or [Broken(empty_answer(flow, len(flow.turns)))], crashed)
    findings = [trace_back(flow, each, verdicts) for each in found[:MOST_CAUSES]]
    # Tracing may show that words which the conversation lacks were due in an earlier turn.
    turn = findings[0].symptom.turn
    moved = (new for old, new in zip(found, findings, strict=False) if new.turn < old.finding.turn)
    if first := next(
        (each for each in moved if each.turn < turn and each.module != "unknown"), None
    ):
        findings = [first, *(each for each in findings if each is not first)]
    return _as_causes(findings, crashed)


def find_luck(flow: Flow, detected: list[Finding], verdicts: Verdicts) -> Cause | None:
    """The fault that a case passed in spite of. With no failure to explain, it must be plain."""
    plain = [each for each in detected if each.certainty == "observed"]
    if verdicts["tool_call_accuracy"].status == "pass":  # its labels vouch for the arguments
        plain = [each for each in plain if each.kind != "invented_argument"]
    found = _merged(broken_labels(flow, verdicts), plain)
    faults = (each for each in found if not each.finding.is_suspect)
    first = min(faults, key=lambda each: each.finding.position, default=None)
    return trace_back(flow, first, verdicts).as_cause() if first else None


def _merged(broken: list[Broken], detected: list[Finding]) -> list[Broken]:
    """One finding for each step."""
    telling = [found for found in detected if found.kind in _TELLING]
    told = {(found.turn, found.subject) for found in telling if found.subject}
    loops = {(found.turn, found.facts["tool"]) for found in telling if found.kind == "loop"}
    broken = [
        each
        for each in broken
        if ((found := each.finding).turn, found.subject) not in told
        if found.kind not in _IN_A_LOOP or (found.turn, found.facts.get("tool")) not in loops
    ]
    taken = {(each.finding.turn, each.finding.subject) for each in broken if each.finding.subject}
    return broken + [Broken(f) for f in detected if (f.turn, f.subject) not in taken]


def _is_beside_the_point(flow: Flow, found: Finding) -> bool:
    """A failed call is not why an answer lacks what another call returned."""
    return found.kind in _LOOKUPS and had_what_it_lacks(flow, found.turn)


def _with_crash(flow: Flow, found: list[Broken], crashed: Finding) -> list[Broken]:
    """What the crash kept the agent from doing is no fault of its own."""

    def stands(each: Finding) -> bool:
        if each.turn != crashed.turn:
            return each.turn < crashed.turn
        step = flow.step(each.turn, each.symptom.span_id)
        if each.stage is Stage.ROUTE:
            return step is not None and step.decision is not None
        # The crash tells of the error that it came from, and a provider's ends every retry.
        is_told = each.subject == crashed.subject or crashed.origin == "provider"
        is_a_loop_again = crashed.kind == "loop" and each.kind in _IN_A_LOOP
        return (
            each.stage <= Stage.ACTION
            and not (each.kind in _LOOKUPS and is_told)
            and not is_a_loop_again
        )

    return [*(each for each in found if stands(each.finding)), Broken(crashed)]


def _relevant_to(
    flow: Flow, decider: Metric, found: list[Broken], verdicts: Verdicts
) -> list[Broken]:
    """The findings that can explain the deciding metric's failure."""
    number = failing_turn(verdicts[decider.name])
    module = None if reads_the_answer(decider, verdicts) else decider.module
    if decider.module:
        found = [
            each
            for each in found
            if (turn := each.finding.symptom.turn) <= (number or turn)
            if each.finding.stage is not Stage.ANSWER or (not module and number in (None, turn))
        ]
    faults = (each.finding for each in found if not each.finding.is_suspect)
    if all(each.symptom.turn != number and _recovered(flow, each) for each in faults):
        return [*found, Broken(from_decider(flow, decider, module, verdicts))]
    return found


def _ranked(flow: Flow, found: list[Broken], crashed: Finding | None) -> list[Broken]:
    """Faults in the order in which they showed, and then those that the agent got over.

    A suspect comes first if it can explain the first fault, and otherwise last.
    """
    found.sort(key=lambda each: each.finding.position)
    faults = [each.finding for each in found if not each.finding.is_suspect]
    lasting = next((fault for fault in faults if fault.kind not in _PASSING), None)
    # A bad reply spoils its own turn, and what only the whole conversation was to achieve.
    spoiled = lasting.turn if lasting and not lasting.due_turn else 1

    def doubts(each: Broken) -> tuple[bool, bool]:
        is_past = each.finding.kind in _PASSING and each.finding.turn < spoiled
        return each.finding.is_suspect, is_past or _recovered(flow, each.finding)

    found.sort(key=doubts)
    first = found[0].finding
    is_a_symptom = first.stage >= Stage.OMISSION or first is crashed or first.kind in _DEAD_ENDS
    if not is_a_symptom:
        return [x for x in found if x.finding is first or x.finding.kind != "dropped_history"]
    lasting_kinds = _lasting_lookups(flow, first)
    for each in found:
        suspect = each.finding
        came_first = (
            suspect.is_suspect and suspect.kind in _LOOKUPS and suspect.position < first.position
        )
        if came_first and (suspect.turn == first.turn or suspect.kind in lasting_kinds):
            return [each, *(other for other in found if other is not each)]
    return found


def _lasting_lookups(flow: Flow, fault: Finding) -> tuple[str, ...]:
    """What may, from any turn, be why a whole conversation lacks a call or some words."""
    if fault.due_turn is None:
        return ()
    if fault.stage is not Stage.ANSWER:
        return _FAILED_CALLS
    looked_up = (said for said in flow.said if said.is_looked_up)
    return () if having(looked_up, fault.facts["missing"]) else _LOOKUPS


def _recovered(flow: Flow, found: Finding) -> bool:
    """Whether the finding's own turn came out as labelled all the same."""
    case, trace = flow.case, flow.trace
    if found.stage is Stage.ANSWER or flow.turns[found.turn].error or len(flow.turns) == 1:
        return False
    own = [part for part in parts_on(case, trace, found.turn, *OUTCOMES) if part.labels is not case]
    # A call that failed may be the very call that was expected.
    own = [part for part in own if part.labels.expected_contains or found.kind not in _LOOKUPS]
    return any(outcome_holds(part, case, trace).status == "pass" for part in own)


def _as_causes(findings: list[Finding], crashed: Finding | None) -> list[Cause]:
    """The first finding's chain runs on to what it led to in its turn."""
    first, *others = findings
    if first.module == "unknown":  # a suspect in the same turn is better than no cause at all
        known = (f for f in others if f.is_suspect and f.turn == first.turn)
        first, others = (better, [first]) if (better := next(known, None)) else (first, others)
    if crashed and first.turn == crashed.turn and first.chain[-1] is not crashed.chain[-1]:
        first = replace(first, chain=(*first.chain, crashed.chain[-1]))
        others = [each for each in others if each.chain[-1] is not crashed.chain[-1]]
    effects = [
        f for f in others if f.turn == first.turn and f.stage > max(first.stage, Stage.ACTION)
    ]
    causes = [first.as_cause(*(each.chain[-1] for each in effects[-1:]))]
    for each in _with_rivals([first, *others]):
        other = each.as_cause()
        if other.module != "unknown" and not any(_are_one(other, cause) for cause in causes):
            causes.append(other)
    return causes[:MOST_CAUSES]


def _are_one(cause: Cause, other: Cause) -> bool:
    """A call that fails again on its retry is no further cause."""
    said_alike = cause.chain[0].evidence == other.chain[0].evidence
    return cause.origin == other.origin and (cause.span_id == other.span_id or said_alike)


def _with_rivals(findings: list[Finding]) -> Iterator[Finding]:
    for each in findings:
        yield each
        yield from _with_rivals([each.rival] if each.rival else [])
