"""The store that all pages share, and the runs that they offer."""

import streamlit as st

from spanjury_collector.store import Store, open_store
from spanjury_dashboard.ui.charts import Chart, Mark, Series, spaced
from spanjury_dashboard.ui.formats import run_label, run_title, when
from spanjury_dashboard.ui.language import _
from spanjury_dashboard.ui.links import href, param
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.present.table import amount
from spanjury_evaluator.present.trend import TrendView
from spanjury_evaluator.services.history import RECENT_RUNS, History
from spanjury_evaluator.services.index import Index


@st.cache_resource(show_spinner=False)
def store() -> Store:
    return open_store()


def history() -> History:
    return History(store())


def linked_run(name: str) -> Run | None:
    """The run that this parameter names, or else the latest; None in an empty home."""
    if reference := param(name):
        return history().find(reference)
    return history().latest()


def run_options(*chosen: Run) -> dict[str, str]:
    runs = [*history().runs(limit=RECENT_RUNS).items, *chosen]
    return {run.id: run_label(run) for run in runs}


def trend_chart(runs: list[Run], figure: str = "pass_rate") -> Chart | None:
    view = TrendView(runs, figure)
    points, unit = view.points, view.unit
    titles = {run.id: f"{run_title(run)}\n{when(run.created_at)}" for run in runs}
    if unit is None:
        return None
    marks = [
        Mark(
            x,
            point.figure.value,
            f"{amount(point.figure.value, unit)} · {titles[point.run_id]}",
            point.figure.low,
            point.figure.high,
            href("/run", id=point.run_id),
            joined=not point.break_before,
        )
        if point.figure
        else Mark(x, None)
        for x, point in enumerate(points)
    ]
    return Chart([Series(marks)], unit, spaced([when(p.created_at, "%m-%d %H:%M") for p in points]))


def catch_up() -> None:
    """Bring the index up to date, with a bar while there is work to do."""
    bar = st.empty()

    def show(done: int, total: int) -> None:
        bar.progress(min(done / total, 1.0), _("Indexing {n} sessions", n=f"{total:,}"))

    Index(store(), progress=show).catch_up()
    bar.empty()
