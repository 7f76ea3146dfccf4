"""Results are masked here, before they are stored, printed or exported."""

from collections.abc import Sequence
from pathlib import Path

from spanjury.masking import MASK, mask_values, may_have_secrets, without_digests
from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.files import fingerprint, load_cases
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult


def has_secrets(result: CaseResult) -> bool:
    """Whether its case or trace is masked anywhere, or may need to be."""
    trace = result.trace.model_dump_json(exclude_computed_fields=True) if result.trace else ""
    return may_have_secrets(result.case.model_dump_json() + trace)


def masked(result: CaseResult) -> CaseResult:
    """The result without credentials. It keeps the ids and the hash by which it is found."""
    if not has_secrets(result) or (hidden := mask_values(result)) is result:
        return result
    found_by = {"id": result.id, "session_id": result.session_id}
    return hidden.model_copy(update=found_by | {"case_hash": case_hash(result)})


def case_hash(result: CaseResult) -> str:
    """What pairs a case across runs, whichever key masked it and whatever its trace gave away."""
    return result.case_hash or _hash(result.case)


def _hash(case: Case) -> str:
    if may_have_secrets(case.model_dump_json()):
        case = Case.model_validate_json(without_digests(mask_values(case).model_dump_json()))
    return fingerprint(case)


def with_secrets(results: Sequence[CaseResult], datasets: Sequence[Path]) -> list[CaseResult]:
    """Stored results, ready to be played: a pending case that was masked is read from its file."""
    lacking = {r.position for r in results if r.status == "pending" and _lost_a_secret(r)}
    written = {(case.id, _hash(case)): case for case in load_cases(datasets)} if lacking else {}

    def restored(result: CaseResult) -> CaseResult:
        if (case := written.get((result.id, result.case_hash))) is None:
            raise UserError(
                "case {case} has a credential, which a run does not store, and it is no longer "
                "in its file as it was; put it back, or start a new run",
                case=result.id,
            )
        return result.model_copy(update={"case": case})

    return [restored(result) if result.position in lacking else result for result in results]


def _lost_a_secret(result: CaseResult) -> bool:
    return bool(result.case_hash) and MASK in result.case.model_dump_json()
