"""Production sessions: a browser, one session, and making a case of it."""

import streamlit as st

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.pages.production import choose_window, window
from spanjury_dashboard.ui.language import _, word
from spanjury_dashboard.ui.links import href, offset, param
from spanjury_dashboard.ui.views import go, notice, show
from spanjury_dashboard.ui.widgets import search
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.present.production import SessionView, rules_fault, sampled_view
from spanjury_evaluator.services.production.browse import browse, disagreements
from spanjury_evaluator.services.production.drafting import draft_cases
from spanjury_evaluator.services.production.ledger import sampled_result
from spanjury_evaluator.services.production.sessions import read_masked
from spanjury_evaluator.services.settings import load_settings

SIZE = 20
DISPUTED = "disputed"


def draw_all() -> None:
    store, rules, status = data.store(), load_settings().traces, param("status")
    with st.container(horizontal=True, vertical_alignment="center"):
        show("frame.heading", title=word("sessions"))
        with st.container(width=280):
            text = search(_("Search ids and text"))
        choose_window()
    data.catch_up()
    if status == DISPUTED and not text:
        page = disagreements(store, window(), limit=SIZE, offset=offset(SIZE), rules=rules)
    else:
        page = browse(
            store,
            window(),
            search=text,
            status=None if status == DISPUTED else status,
            module=param("module"),
            issue=param("issue"),
            limit=SIZE,
            offset=offset(SIZE),
            rules=rules,
        )
    show("production.sessions", sessions=[*map(SessionView, page.items)], more=page.more, size=SIZE)


def draw_one() -> None:
    store, settings, session_id = data.store(), load_settings(), param("id") or ""
    if not (trace := read_masked(store, [session_id], settings.traces).get(session_id)):
        raise UserError("No spans of session {id} are stored.", id=session_id)
    with st.container(horizontal=True, vertical_alignment="center"):
        show("production.session_heading", session=trace)
        with st.popover(_("Make this a case")), st.form("draft", border=False, width=380):
            phrase = st.text_input(_("The answer should contain (optional)")).strip()
            if st.form_submit_button(_("Draft it"), type="primary"):
                _draft(session_id, phrase, settings)
    result = sampled_result(store, session_id)
    case = sampled_view(result) if result else None
    fault = case.fault if case else rules_fault(trace)
    show("production.session", session=trace, case=case, fault=fault)


def _draft(session_id: str, phrase: str, settings: Settings) -> None:
    expectations = {"expected_contains": [phrase]} if phrase else None
    drafted = draft_cases(data.store(), [session_id], settings, expectations=expectations)
    if drafted.drafts:
        go(href("/review", draft=drafted.drafts[0].id))
    elif why := drafted.left_out.get(session_id):
        notice(_("No case can be made of this session: {why}.", why=why))
    else:
        notice(_("A draft already covers this conversation."), "accent")
