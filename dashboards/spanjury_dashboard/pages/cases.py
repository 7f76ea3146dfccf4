"""A run's cases, filtered and one page at a time."""

import streamlit as st

from spanjury_dashboard import data
from spanjury_dashboard.ui.language import _
from spanjury_dashboard.ui.links import offset, param
from spanjury_dashboard.ui.views import show
from spanjury_dashboard.ui.widgets import search, select
from spanjury_evaluator.present.run import RunView

SIZE = 25


def draw() -> None:
    if not (run := data.linked_run("run")):
        show("frame.no_runs")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show("cases.heading", run=run)
        with st.container(width=220):
            scenes = {name: name for name in sorted(run.summary.scenes) if name}
            scene = select("scene", _("Scene"), scenes, every=_("Every scene"))
        with st.container(width=320):
            text = search(_("Search questions, answers and evidence"))
    page = data.history().page(
        run.id,
        status=param("status"),
        cause=param("cause"),
        scene=scene,
        search=text,
        limit=SIZE,
        offset=offset(SIZE),
    )
    show("cases.listing", view=RunView(run), page=page, size=SIZE)
