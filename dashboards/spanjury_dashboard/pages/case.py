"""One case: its cause, the conversation beside the spans, and its verdicts."""

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.pages.review import opinions
from spanjury_dashboard.ui.links import param
from spanjury_dashboard.ui.views import show
from spanjury_evaluator.present.run import RunView


def draw() -> None:
    history, case_id = data.history(), param("id") or ""
    view = RunView(run := history.find(param("run") or "latest"))
    repeats = history.repeats(run, case_id)
    if not (wanted := [one for one in repeats if param("repeat") in (None, str(one.repeat))]):
        raise UserError("Run {run} has no case {id}.", run=run.id, id=case_id)
    position = min(wanted, key=lambda one: one.status != "fail").position
    result = history.at(run.id, [position])[position]
    show("case.page", run=run, case=view.case(result), repeats=repeats)
    opinions("case.verdicts", run, [result])
