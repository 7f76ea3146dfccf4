"""A run: its totals, where it broke, and its quality, cost and performance."""

import streamlit as st

from spanjury_dashboard import data
from spanjury_dashboard.ui.charts import Chart, Mark, Series
from spanjury_dashboard.ui.formats import amount
from spanjury_dashboard.ui.language import _, lang
from spanjury_dashboard.ui.views import guarded, show
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.present.report.render import grade, render
from spanjury_evaluator.present.report.tables import radar
from spanjury_evaluator.services.reviews import Reviews
from spanjury_evaluator.services.runs.background import cancel
from spanjury_evaluator.services.runs.exchange import export_run
from spanjury_evaluator.services.settings import load_settings


def draw() -> None:
    if not (run := data.linked_run("id")):
        show("frame.no_runs")
        return
    runs = data.history(run)
    before = data.previous(run, runs) if run.status == "done" else None
    with st.container(horizontal=True, vertical_alignment="center"):
        show("run.heading", run=run, before=before)
        _downloads(run)
    if run.status == "running":
        _progress(run.id)
        return
    show(
        "run.overview",
        run=run,
        before=before,
        grade=grade(run.summary, load_settings().report.grades) if run.profile else None,
        trend=data.trend_chart(runs),
        radar=radar(run, lang()),
        groups=by_module(list(run.summary.metrics)),
        plan_score=Reviews(data.store()).plan_score(run.id),
        decay=_decay(run.summary.memory_decay),
    )


def by_module(metrics: list[str]) -> dict[str, list[str]]:
    """Metrics in the order that data flows; end-to-end ones and the user's own come first."""
    groups: dict[str, list[str]] = {}
    order = {name: place for place, name in enumerate(METRICS)}
    for name in sorted(metrics, key=lambda name: order.get(name, 0)):
        module = METRICS[name].module if name in METRICS else None
        groups.setdefault(module or "end_to_end", []).append(name)
    return groups


@st.fragment(run_every=1)
def _progress(run_id: str) -> None:
    with guarded():
        run = data.archive().find(run_id)
        if run.status != "running":
            st.rerun()
        if show("run.progress", run=run):
            cancel(data.store(), run_id)


def _downloads(run: Run) -> None:
    archive, language = data.archive(), lang()

    def report() -> str:
        full, grades = archive.full(run, traces=False), load_settings().report.grades
        return render(full, "html", language, grades=grades, archive=archive)

    for label, make, suffix in (
        (_("Report"), report, "html"),
        (_("Export JSON"), lambda: export_run(archive, run.id), "json"),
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
