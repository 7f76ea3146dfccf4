"""The little of each result that a comparison needs.

Most of a stored result is reasons, details and its trace. Decoding past those is what keeps the
comparison of large runs quick.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_evaluator.analysis.figures import PASS_RATE, is_rating
from spanjury_evaluator.runs.archive import Archive
from spanjury_evaluator.runs.exchange import parse_run
from spanjury_evaluator.runs.folding import CASE_PRECEDENCE
from spanjury_evaluator.runs.measures import reported_costs, with_free_requests
from spanjury_evaluator.runs.model import FORMAT_VERSION, FullRun, Recheck, Run

SCORES = {"pass": 1.0, "fail": 0.0}


class Mark(Struct, gc=False):
    status: str
    value: float | None = None
    upstream: str | None = None


class Blame(Struct, gc=False):
    module: str
    evidence: str
    evidence_zh: str = ""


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


@dataclass
class RunOutcomes:
    run: Run
    results: Sequence[Outcome]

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
    return RunOutcomes(header, msgspec.json.Decoder(Outcome).decode_lines(lines))


def is_file(reference: str) -> bool:
    return reference.endswith(".json") or Path(reference).is_file()


@contextmanager
def archive_for(*references: str | None) -> Iterator[Archive | None]:
    """The archive, unless every run is in a file: CI then needs no store."""
    if all(reference is None or is_file(reference) for reference in references):
        yield None
    else:
        with open_store() as store:
            yield Archive(store)


def read_outcomes(path: Path) -> RunOutcomes:
    """The outcomes in an exported run."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    with suppress(msgspec.DecodeError, KeyError, ValueError):
        fields = msgspec.json.decode(data, type=dict[str, Raw])
        results = msgspec.json.decode(fields.pop("cases"), type=list[Outcome])
        run = Run.model_validate_json(msgspec.json.encode(fields))
        known = all(result.status in CASE_PRECEDENCE for result in results)
        whole = len({result.position for result in results}) == len(results) == run.planned
        is_current = {"id", "format_version"} <= set(
            fields
        ) and run.format_version <= FORMAT_VERSION
        if known and whole and is_current and run.status != "running":
            return RunOutcomes(run, results)
    # The full reader takes what the quick one does not, or says what is wrong with it.
    return outcomes_of(parse_run(data, str(path)))


def load_outcomes(archive: Archive | None, reference: str) -> RunOutcomes:
    """The outcomes in an exported file, or of the stored run that `Archive.find` knows by this."""
    if archive is None or is_file(reference):
        return read_outcomes(Path(reference))
    run = archive.find(reference)
    lines = archive.store.raw(
        "SELECT Body FROM eval_results FINAL WHERE RunId = {run:String} ORDER BY Position",
        {"run": run.id},
        format="TSVRaw",
    )
    return RunOutcomes(run, msgspec.json.Decoder(Outcome).decode_lines(lines))


def load_pair(archive: Archive | None, base: str, new: str) -> list[RunOutcomes]:
    """Both at once: the store reads one while Python decodes the other."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(load_outcomes, (archive, archive), (base, new)))
