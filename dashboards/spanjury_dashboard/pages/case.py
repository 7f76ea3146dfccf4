"""One case: its cause, the conversation beside the spans, and its verdicts."""

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.pages.review import opinions
from spanjury_dashboard.ui.language import _
from spanjury_dashboard.ui.links import param
from spanjury_dashboard.ui.views import show
from spanjury_evaluator.domain.case import Expectations
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.metrics.labels import labelled, parts

MAX_REPEATS = 1000


def draw() -> None:
    archive, case_id = data.archive(), param("id") or ""
    run = archive.find(param("run") or "latest")
    repeats = archive.page(run.id, case_id=case_id, limit=MAX_REPEATS).items
    wanted = [one for one in repeats if param("repeat") in (None, str(one.repeat))]
    if not wanted:
        raise UserError(_("Run {run} has no case {id}.", run=run.id, id=case_id))
    position = min(wanted, key=lambda one: one.status != "fail").position
    result = archive.at(run.id, [position])[position]
    show("case.page", run=run, result=result, repeats=repeats, expected=_expected(result))
    opinions("case.verdicts", run, [result])


def _expected(result: CaseResult) -> dict[int, list[tuple[str, object]]]:
    """Each label of the case, under the turn by which it had to be met."""
    by_turn: dict[int, list[tuple[str, object]]] = {}
    for field in Expectations.model_fields:
        if field != "user_input" and result.trace:
            for part in parts(result.case, result.trace, field):
                if part.turns and labelled(part.labels, field):
                    by_turn.setdefault(part.number, []).append((field, getattr(part.labels, field)))
    return by_turn
