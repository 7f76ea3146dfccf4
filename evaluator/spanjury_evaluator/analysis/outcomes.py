"""The little of each result that a comparison needs.

Most of a stored result is reasons, details and its trace. Decoding past those is what keeps the
comparison of large runs quick.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec import Raw, Struct

from spanjury_evaluator.analysis.figures import PASS_RATE, is_rating
from spanjury_evaluator.analysis.folding import CASE_PRECEDENCE, blamed
from spanjury_evaluator.domain.run import FullRun, Recheck, Run
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.metrics.measures import reported_costs, with_free_requests

SCORES = {"pass": 1.0, "fail": 0.0}


class Mark(Struct, gc=False):
    status: str
    value: float | None = None
    upstream: str | None = None


class Blame(Struct, gc=False):
    module: str
    evidence: str
    evidence_zh: str = ""
    turn: int | None = None
    origin: str = "unknown"

    @property
    def blamed(self) -> str:
        return blamed(Cause.model_construct(**msgspec.structs.asdict(self)))


class Amounts(Struct, gc=False, frozen=True):
    cost: tuple[dict[str, float], ...] = ()
    latency: tuple[dict[str, float], ...] = ()
    unpriced_calls: int = 0
    no_model_span: tuple[int, ...] = ()


class Outcome(Struct, gc=False):
    """The fields of a `CaseResult` that are compared."""

    id: str
    position: int
    case: Raw
    status: str = "pending"
    cause: Blame | None = None
    verdicts: dict[str, Mark] = {}
    measures: Amounts = Amounts()
    case_hash: str = ""


class CaseOutcome:
    """One case with its repeats folded: a value for each figure that is known."""

    __slots__ = ("repeats", "shown", "values")

    def __init__(
        self, repeats: Sequence[Outcome], ratings: Iterable[str], reported: set[str]
    ) -> None:
        self.repeats = repeats
        self.shown = min(repeats, key=lambda repeat: CASE_PRECEDENCE.index(repeat.status))
        self.values = _means([_values(repeat, ratings, reported) for repeat in repeats])

    def statuses(self, metric: str) -> set[str]:
        """What the metric said on the repeats; "absent" where it said nothing."""
        marks = (repeat.verdicts.get(metric) for repeat in self.repeats)
        return {"absent" if not m else "blocked" if m.upstream else m.status for m in marks}


def _values(outcome: Outcome, ratings: Iterable[str], reported: set[str]) -> dict[str, float]:
    marks, measures = outcome.verdicts, outcome.measures
    values = {
        name: SCORES[mark.status]
        for name, mark in marks.items()
        if mark.status in SCORES and not mark.upstream
    }
    for name in ratings:
        if values.pop(name, None) is not None and (rating := marks[name].value) is not None:
            values[name] = rating
    cost = measures.cost
    if reported and not all(request.get("model_calls") for request in cost):
        cost = with_free_requests(cost, measures.no_model_span, reported)
    values.update(_means(cost))
    if measures.unpriced_calls:
        values.pop("usd", None)  # a part of the cost cannot be compared with the whole
    for name, ms in _means(measures.latency).items():
        values[f"{name}_ms"] = ms
    if outcome.status in SCORES:
        values[PASS_RATE] = SCORES[outcome.status]
    return values


def _means(rows: Sequence[dict[str, float]]) -> dict[str, float]:
    if len(rows) <= 1:
        return rows[0] if rows else {}
    columns = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            columns[name].append(value)
    return {name: sum(column) / len(column) for name, column in columns.items()}


Traces = Callable[[Sequence[int]], dict[int, EvalTrace | None]]  # by the results' positions


@dataclass
class RunOutcomes:
    run: Run
    results: Sequence[Outcome]
    traces: Traces

    @cached_property
    def cases(self) -> dict[bytes, CaseOutcome]:
        """By the case's JSON, which its repeats share."""
        repeats = defaultdict(list)
        # Repeats can be masked differently, by what each one's trace gave away.
        masked = {each.id: each for each in reversed(self.results) if each.case_hash}
        for result in self.results:
            twin = masked.get(result.id, result)
            is_repeat = result.case_hash in ("", twin.case_hash)
            repeats[bytes((twin if is_repeat else result).case)].append(result)
        ratings = [name for name in self.run.summary.metrics if is_rating(name, self.run.profile)]
        reported = reported_costs(cost for each in self.results for cost in each.measures.cost)
        return {case: CaseOutcome(each, ratings, reported) for case, each in repeats.items()}

    def with_recheck(self, recheck: Recheck | None) -> "RunOutcomes":
        changed = copy(self)  # which keeps the folded cases
        changed.run = self.run.model_copy(update={"recheck": recheck})
        return changed


def outcomes_of(run: FullRun | RunOutcomes) -> RunOutcomes:
    if isinstance(run, RunOutcomes):
        return run
    lines = "\n".join(result.model_dump_json(exclude={"trace"}) for result in run.cases)
    header = Run.model_validate({name: getattr(run, name) for name in Run.model_fields})
    traces = {result.position: result.trace for result in run.cases}
    return RunOutcomes(header, msgspec.json.Decoder(Outcome).decode_lines(lines), lambda _: traces)
