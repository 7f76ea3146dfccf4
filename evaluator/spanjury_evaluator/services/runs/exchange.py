"""Runs as JSON files, for another machine or a CI baseline."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import AwareDatetime, Field, ValidationError

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase, at
from spanjury_evaluator.datasets.formats.source import Unreadable, decode
from spanjury_evaluator.domain.record import Record, describe
from spanjury_evaluator.domain.run import FORMAT_VERSION, CaseResult, FullRun
from spanjury_evaluator.storage.archive import Archive


class _Version(Record):
    format_version: int = Field(ge=1)


class _Header(Record):
    """What every export states. A `Run` would make these up if they were missing."""

    id: str = Field(min_length=1)
    status: str
    created_at: AwareDatetime
    updated_at: AwareDatetime
    planned: int
    summary: Record
    cases: list[Record]
    deleted_cases: int = Field(0, ge=0)


class _WithDeletions(FullRun):
    """A run keeps its totals when `spanjury delete` takes some of its results."""

    deleted_cases: int


def parse_run(data: bytes, name: str) -> FullRun:
    """The whole run in an exported file. `name` is the file's, for errors."""
    try:
        text = decode(data)[0]
        if (version := _Version.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise UserError(
                "{name} has run format {version}; upgrade Spanjury to read it",
                name=name,
                version=version,
            )
        header, run = _Header.model_validate_json(text), FullRun.model_validate_json(text)
    except Unreadable as error:
        raise UserError(at(name, error.phrase)) from None
    except ValidationError as error:
        raise UserError(
            "{name} is not an exported run: {problem}", name=name, problem=describe(error)
        ) from None
    # Format 1 does not say how many results `spanjury delete` took.
    deleted = max(run.planned - len(run.cases), 0) if version == 1 else header.deleted_cases
    if flaw := _flaw(run, deleted if run.cases else header.deleted_cases):
        raise UserError("{name} is not a whole run: {flaw}", name=name, flaw=flaw)
    return _at_rest(run)


def export_run(archive: Archive, reference: str) -> str:
    run = archive.full(archive.find(reference))
    if (deleted := run.planned - len(run.cases)) > 0:
        run = _WithDeletions(**dict(run), deleted_cases=deleted)
    return run.model_dump_json()


def import_runs(archive: Archive, runs: Sequence[FullRun]) -> list[FullRun]:
    """Store each run that is new here, or further on than the stored one, and return those."""
    stored = {run.id: _stored(archive, run.id) for run in runs}
    chosen: dict[str, FullRun] = {}
    for run in runs:
        known = chosen.get(run.id) or stored[run.id]
        if known is None or _supersedes(run, known):
            chosen[run.id] = run
    # No run is listed until the results of all are stored.
    for run in chosen.values():
        archive.save_results(run.id, run.cases)
    for run in chosen.values():
        archive.save(run)
    return list(chosen.values())


def load_run(archive: Archive, reference: str, *, traces: bool = False) -> FullRun:
    """The run in an exported file, or the stored run that `Archive.find` knows by this text."""
    path = Path(reference)
    if path.is_file():
        return parse_run(path.read_bytes(), reference)
    if path.suffix == ".json":
        raise UserError("{reference}: no such file", reference=reference)
    return archive.full(archive.find(reference), traces=traces)


def _flaw(run: FullRun, deleted: int) -> Phrase | None:
    positions = Counter(case.position for case in run.cases)
    repeats = Counter((case.id, case.repeat) for case in run.cases)
    for case in run.cases:
        if not 0 <= case.position < 2**32:
            return Phrase(
                "case {case!r} has the position {position}", case=case.id, position=case.position
            )
        if positions[case.position] > 1 or repeats[case.id, case.repeat] > 1:
            return Phrase(
                "case {case!r} is in it twice, or shares its position with another", case=case.id
            )
    if run.planned != deleted + len(run.cases) and run.kind != "sample":
        return Phrase(
            "it holds {count} results, and {planned} were planned",
            count=len(run.cases),
            planned=run.planned,
        )
    return None


def _at_rest(run: FullRun) -> FullRun:
    """Nothing is working on a file, whatever was happening when it was written."""
    if run.status != "running":
        return run
    return run.model_copy(update={"status": "interrupted", "worker": None})


def _stored(archive: Archive, run_id: str) -> FullRun | None:
    run = archive.get(run_id)
    return archive.full(run, traces=False) if run else None


def _supersedes(new: FullRun, old: FullRun) -> bool:
    """Whether `new` is ahead in some way and behind in none, so that nothing is lost by it."""
    before, after = _finished(old.cases), _finished(new.cases)
    loses = (
        new.updated_at < old.updated_at
        or not after >= before
        or not {case.position for case in new.cases} >= {case.position for case in old.cases}
        or (old.status == "done" and new.status != "done")
    )
    # Results that `spanjury delete` took from a run do not come back with a copy of that run.
    gains = new.updated_at > old.updated_at or (after > before and len(new.cases) == len(old.cases))
    return gains and not loses


def _finished(cases: Sequence[CaseResult]) -> set[int]:
    return {case.position for case in cases if case.status != "pending"}
