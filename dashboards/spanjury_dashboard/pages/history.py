"""Past runs, with their trend."""

import streamlit as st

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.ui.language import _, local, word
from spanjury_dashboard.ui.links import href, offset
from spanjury_dashboard.ui.views import go, notice, show
from spanjury_dashboard.ui.widgets import select
from spanjury_evaluator.present.names import scope_titles
from spanjury_evaluator.services.runs.exchange import import_runs, parse_run

SIZE = 20


def draw() -> None:
    history = data.history()
    with st.container(horizontal=True, vertical_alignment="center"):
        show("frame.heading", title=word("runs"))
        with st.container(width=220):
            agents = {name: name for name in history.agents() if name}
            agent = select("agent", _("Agent"), agents, every=_("Every agent"))
        with st.container(width=200):
            scopes = {name: local(words) for name, words in scope_titles().items()}
            scope = select("scope", _("Scope"), scopes, every=_("Every scope"))
        with st.popover(_("Import"), icon=":material/upload:"):
            _import()
    page = history.listing(agent, scope, SIZE, offset(SIZE))
    if page.total or agent or scope:
        show("history.runs", page=page, size=SIZE, trend=data.trend_chart(page.items))
    else:
        show("frame.no_runs")


def _import() -> None:
    upload = st.file_uploader(_("A run that was exported as JSON"), type="json")
    if upload and st.button(_("Import this run"), type="primary"):
        try:
            run = parse_run(upload.getvalue(), upload.name)
        except UserError as error:
            notice(error.phrase)
        else:
            if import_runs(data.history(), [run]):
                go(href("/run", id=run.id))
            else:
                notice(_("The stored run is the same, newer or more finished, so it was kept."))
