"""A run: its totals, where it broke, and its quality, cost and performance."""

import streamlit as st

from spanjury_dashboard import data
from spanjury_dashboard.ui.charts import Chart, Mark, Series
from spanjury_dashboard.ui.language import _, lang
from spanjury_dashboard.ui.views import guarded, show
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.present.report.render import render
from spanjury_evaluator.present.report.tables import radar
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import amount
from spanjury_evaluator.services.history import previous
from spanjury_evaluator.services.reviews import Reviews
from spanjury_evaluator.services.runs.background import cancel
from spanjury_evaluator.services.runs.exchange import export_run
from spanjury_evaluator.services.settings import load_settings


def draw() -> None:
    if not (run := data.linked_run("id")):
        show("frame.no_runs")
        return
    history = data.history()
    runs = history.comparable(run)
    unscored = (
        history.page(run.id, status="unscored", limit=1).items if run.summary.unscored else []
    )
    view = RunView(run, unscored)
    before = previous(run, runs) if run.status == "done" else None
    with st.container(horizontal=True, vertical_alignment="center"):
        show("run.heading", view=view, before=before)
        _downloads(run)
    if run.status == "running":
        _progress(run.id)
        return
    show(
        "run.overview",
        view=view,
        before=before,
        grade=view.grade(load_settings().report.grades) if run.profile else None,
        trend=data.trend_chart(runs),
        radar=radar(run, lang()),
        plan_score=Reviews(data.store()).plan_score(run.id),
        decay=_decay(run.summary.memory_decay),
    )


@st.fragment(run_every=1)
def _progress(run_id: str) -> None:
    with guarded():
        run = data.history().find(run_id)
        if run.status != "running":
            st.rerun()
        if show("run.progress", run=run):
            cancel(data.store(), run_id)


def _downloads(run: Run) -> None:
    history, language = data.history(), lang()

    def report() -> str:
        full, grades = history.full(run, traces=False), load_settings().report.grades
        return render(full, "html", language, grades=grades, archive=history)

    for label, make, suffix in (
        (_("Report"), report, "html"),
        (_("Export JSON"), lambda: export_run(history, run.id), "json"),
    ):
        name = f"spanjury-{run.id}.{suffix}"
        st.download_button(label, make, name, on_click="ignore", icon=":material/download:")


def _decay(by_turn: dict[int, Rate]) -> Chart:
    marks = [
        Mark(
            turn,
            rate.rate,
            f"{_('Turn {n}', n=turn)}: {amount(rate.rate, 'share')} ({rate.passed}/{rate.scored})",
            rate.low,
            rate.high,
        )
        for turn, rate in sorted(by_turn.items())
    ]
    labels = [(mark.x, str(mark.x)) for mark in marks]
    return Chart([Series(marks, colour="memory")], "share", labels[:: len(labels) // 15 + 1])
