"""Past runs, with their trend."""

import streamlit as st

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.ui.language import _, word
from spanjury_dashboard.ui.links import href, offset
from spanjury_dashboard.ui.views import go, notice, show
from spanjury_dashboard.ui.widgets import select
from spanjury_evaluator.metrics.scopes import SCOPES
from spanjury_evaluator.services.runs.exchange import import_runs, parse_run

SIZE = 20


def draw() -> None:
    archive = data.archive()
    with st.container(horizontal=True, vertical_alignment="center"):
        show("frame.heading", title=word("runs"))
        with st.container(width=220):
            agents = {name: name for name in archive.agents() if name}
            agent = select("agent", _("Agent"), agents, every=_("Every agent"))
        with st.container(width=200):
            scopes = {name: word(name) for name in SCOPES}
            scope = select("scope", _("Scope"), scopes, every=_("Every scope"))
        with st.popover(_("Import"), icon=":material/upload:"):
            _import()
    page = archive.runs(agent=agent, scope=scope, limit=SIZE, offset=offset(SIZE))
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
            notice(str(error))
        else:
            if import_runs(data.archive(), [run]):
                go(href("/run", id=run.id))
            else:
                notice(_("The stored run is the same, newer or more finished, so it was kept."))
