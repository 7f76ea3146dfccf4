"""What people decide: draft cases, ratings of plans, and whether a verdict is right."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.ui.language import _
from spanjury_dashboard.ui.links import offset, param
from spanjury_dashboard.ui.views import notice, show
from spanjury_dashboard.ui.widgets import select
from spanjury_evaluator.domain.run import CaseResult, Run
from spanjury_evaluator.services.drafts import Draft, Drafts
from spanjury_evaluator.services.editing import case_as_yaml, case_from_yaml
from spanjury_evaluator.services.reviews import Reviews

SIZE = 8
TABS = ("drafts", "plans", "verdicts")


def draw() -> None:
    tab = param("tab") if param("tab") in TABS else TABS[0]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show("review.heading", tabs=TABS, tab=tab)
        if run := None if tab == "drafts" else data.linked_run("run"):
            with st.container(width=400):
                select("run", _("Run"), data.run_options(run), run.id)
    if tab == "drafts":
        _drafts()
    elif run:
        page = data.history().page(run.id, limit=SIZE, offset=offset(SIZE), traces=True)
        opinions(f"review.{tab}", run, page.items)
        show("frame.pager", total=page.total, size=SIZE)
    else:
        show("frame.no_runs")


def opinions(view: str, run: Run, results: Sequence[CaseResult]) -> None:
    """Draw a view that has rating and review buttons, and keep what is pressed."""
    reviews = Reviews(data.store())
    reviewed = {result.position: reviews.of_result(run.id, result.position) for result in results}
    rated = {result.position: reviews.plan_rating(run.id, result.position) for result in results}
    if not (action := show(view, run=run, results=results, reviewed=reviewed, rated=rated)):
        return
    position, verb, subject = action.split(" ", 2)
    [result] = [result for result in results if result.position == int(position)]
    if verb == "rate":
        reviews.rate_plan(run.id, result, int(subject))
    elif verb == "withdraw":
        reviews.withdraw(run.id, result.position, subject)
    else:
        reviews.review(run.id, result, subject, agrees=verb == "agree")
    st.rerun()


def _drafts() -> None:
    drafts = Drafts(data.store())
    if done := st.session_state.pop("decided", None):
        notice(done, "pass")
    if not (waiting := drafts.all()):
        show("review.no_drafts")
        return
    shown = waiting[offset(SIZE) :][:SIZE] or waiting[:SIZE]
    chosen = next((draft for draft in waiting if draft.id == param("draft")), shown[0])
    queue, editor = st.columns([2, 3], gap="medium")
    with queue:
        show("review.queue", drafts=shown, chosen=chosen, total=len(waiting), size=SIZE)
    with editor:
        show("review.draft", draft=chosen)
        try:
            _decide(drafts, chosen)
        except UserError as error:
            notice(error.phrase, key="draft")


def _decide(drafts: Drafts, draft: Draft) -> None:
    with st.form(f"draft-{draft.id}", border=False, enter_to_submit=False):
        saved = case_as_yaml(draft.case)
        text = st.text_area(_("The case, as YAML"), saved, height=340)
        usual = draft.dataset or st.session_state.get("dataset", "datasets/reviewed.yaml")
        file = st.text_input(_("Dataset file to add it to"), usual).strip()
        with st.container(horizontal=True):
            approve = st.form_submit_button(_("Approve"), type="primary")
            save = st.form_submit_button(_("Save changes"))
            reject = st.form_submit_button(_("Reject"))
    if (approve or save) and text != saved:
        drafts.edit(draft.id, case_from_yaml(text))
    if approve:
        if not file:
            raise UserError("Name the dataset file first.")
        drafts.approve([draft.id], Path(file).expanduser())
        st.session_state.update(dataset=file, decided=_("Added to {file}.", file=file))
    elif reject:
        drafts.reject([draft.id])
        st.session_state["decided"] = _("Rejected. It will not be proposed again.")
    elif save:
        st.session_state["decided"] = _("Saved.")
    if approve or save or reject:
        st.rerun()
