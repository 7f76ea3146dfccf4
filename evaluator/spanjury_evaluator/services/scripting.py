"""Saving simulated conversations as scripted cases, which need no model to play the user."""

from collections.abc import Sequence
from pathlib import Path

from spanjury.masking import MASK
from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_evaluator.datasets.appending import append_cases
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.text import did_you_mean
from spanjury_evaluator.storage.archive import Archive


def save_scripted(reference: str, ids: Sequence[str], file: Path) -> list[Case]:
    """Those that passed, or else the named ones. Of repeats, the first that passed is taken."""
    with open_store() as store:
        archive = Archive(store)
        run = archive.find(reference)
        results = archive.results(run.id, traces=True)
    played: dict[str, CaseResult] = {}
    for result in sorted(results, key=lambda result: result.status != "pass"):
        if result.case.user and result.status in ("pass", "fail"):
            played.setdefault(result.id, result)
    if unknown := next((id for id in ids if id not in played), None):
        raise UserError(
            "run {run} has no scored conversation with a simulated user for {case!r}; {hint}",
            run=run.id,
            case=unknown,
            hint=did_you_mean(unknown, played),
        )
    chosen = [played[id] for id in ids] or [r for r in played.values() if r.status == "pass"]
    if not chosen:
        raise UserError(
            "no case with a simulated user passed in run {run}; --case saves one that failed",
            run=run.id,
        )
    return append_cases(file, list(map(_scripted, chosen)))


def _scripted(result: CaseResult) -> Case:
    assert result.trace
    case = result.case.as_played([turn.input for turn in result.trace.turns])
    fields = {name: value for name, value in case if case.labels(name) and name != "user"}
    fields |= {"id": f"{case.id}-scripted", "source": f"simulated user of {case.id}"}
    scripted = Case.model_validate(fields)
    if MASK in scripted.model_dump_json():
        raise UserError(
            "case {case} has a credential, which a run does not store; write its turns by hand",
            case=case.id,
        )
    return scripted
