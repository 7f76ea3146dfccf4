"""The judge's suggestion of a failing step, scored against the steps that people labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from spanjury_collector.errors import BadValue, UserError
from spanjury_collector.formats.transcripts import MESSAGE_INDEX, transcript_spans
from spanjury_collector.records import Telemetry
from spanjury_evaluator.datasets.names import field_named
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.services.calibration.agreement import Estimate, lead, share
from spanjury_evaluator.traces.rebuild import rebuild

_ROLES = ("system", "user", "human", "tool")


@dataclass(frozen=True)
class LabelledRun:
    id: str
    group: str
    failing_step: int  # a place in the transcript's messages, from 0
    case: Case
    trace: EvalTrace
    places: dict[str, int]  # of each span
    findings: tuple[Cause, ...]  # what the rules make of it

    def step_of(self, cause: Cause | None) -> int | None:
        return self.places.get((cause.span_id or "").partition(".")[0]) if cause else None


class Hits(Record):
    named: int  # rows on which a step was named
    right: int
    accuracy: Estimate  # of all rows


class Miss(Record):
    id: str
    labelled: int
    suggested: int | None
    reason: str


class StepCalibration(Record):
    metric: str = "failing_step"
    model: str | None
    rows: int
    groups: int
    judge: Hits | None = None
    baseline: Hits  # the rules alone
    lead: Estimate | None = None
    disagreements: tuple[Miss, ...] = ()


def labelled_run(row: Any, number: int) -> LabelledRun:
    said = row.get("messages") or row.get("steps") if isinstance(row, dict) else None
    if not isinstance(said, list) or not all(isinstance(each, dict) for each in said):
        raise BadValue("expected an object with `messages` and `failing_step`")
    step = row.get("failing_step")
    if type(step) is not int or not 0 <= step < len(said):
        raise BadValue("failing_step: expected a message's place, from 0 to {n}", n=len(said) - 1)
    name = str(row.get("id") or f"row {number}")
    try:
        spans = transcript_spans({"session_id": name, "messages": list(map(_as_message, said))})
        trace = rebuild(name, Telemetry(spans))
        labels = {key: value for key, value in row.items() if _is_label(key)}
        case = parse_case({"userInput": (trace.turns and trace.turns[0].input) or "", **labels})
    except UserError as error:
        raise BadValue(error.phrase) from None
    score = Scorer(profile=None if labels else "production").score_by_rules(case, trace)
    places = {span.span_id: int(span.attributes[MESSAGE_INDEX]) for span in spans}
    findings = (score.cause, *score.other_causes) if score.cause else ()
    return LabelledRun(name, str(row.get("group") or name), step, case, trace, places, findings)


def _is_label(key: str) -> bool:
    return (field_named(Case, key) or "").startswith(("expected", "reference", "ignore", "forbid"))


def _as_message(step: dict[str, Any]) -> dict[str, Any]:
    """In a log of several agents, `agent` says who spoke, whatever the role is called."""
    agent = step.get("agent")
    if not agent or str(agent).lower() in _ROLES or step.get("role") == "tool":
        return step
    return step | {"role": "assistant", "name": agent}


def calibrate_steps(
    rows: Sequence[LabelledRun], suggested: Sequence[Cause | None] | None, model: str | None
) -> StepCalibration:
    """With no suggestions, only the rules are measured."""
    groups = [row.group for row in rows]

    def hits(causes: Sequence[Cause | None]) -> tuple[list[bool], Hits]:
        steps = [row.step_of(cause) for row, cause in zip(rows, causes, strict=True)]
        right = [step == row.failing_step for row, step in zip(rows, steps, strict=True)]
        named = len(steps) - steps.count(None)
        return right, Hits(named=named, right=sum(right), accuracy=share(right, groups))

    by_rules, baseline = hits([next(iter(row.findings), None) for row in rows])
    found = StepCalibration(model=model, rows=len(rows), groups=len(set(groups)), baseline=baseline)
    if suggested is None:
        return found
    by_judge, judge = hits(suggested)
    misses = tuple(
        Miss(
            id=row.id,
            labelled=row.failing_step,
            suggested=row.step_of(cause),
            reason=cause.evidence if cause else "",
        )
        for row, cause, right in zip(rows, suggested, by_judge, strict=True)
        if not right
    )
    ahead = lead(by_judge, by_rules, groups)
    return found.model_copy(update={"judge": judge, "lead": ahead, "disagreements": misses})
