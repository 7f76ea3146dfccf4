"""The store that all pages share, and the runs that they offer."""

import streamlit as st

from spanjury_collector.store import Store, open_store
from spanjury_dashboard.ui.charts import Chart, Mark, Series, spaced
from spanjury_dashboard.ui.formats import amount, run_label, run_title, when
from spanjury_dashboard.ui.language import _
from spanjury_dashboard.ui.links import href, param
from spanjury_evaluator.analysis.pairing import difference
from spanjury_evaluator.analysis.trends import trend
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.storage.archive import Archive

RECENT_RUNS = 40


@st.cache_resource(show_spinner=False)
def store() -> Store:
    return open_store()


def archive() -> Archive:
    return Archive(store())


def linked_run(name: str) -> Run | None:
    """The run that this parameter names, or else the latest; None in an empty home."""
    if reference := param(name):
        return archive().find(reference)
    return next(iter(archive().runs(limit=1).items), None)


def run_options(*chosen: Run) -> dict[str, str]:
    runs = [*archive().runs(limit=RECENT_RUNS).items, *chosen]
    return {run.id: run_label(run) for run in runs}


def history(run: Run) -> list[Run]:
    """Recent runs of the same agent, graph and scope, scored in the same way."""
    runs = archive().runs(agent=run.agent, scope=run.scope, kinds=[run.kind], limit=RECENT_RUNS)
    return [
        other for other in runs.items if other.graph == run.graph and not difference(other, run)
    ]


def previous(run: Run, runs: list[Run]) -> Run | None:
    """The finished run before this one."""
    earlier = (one for one in runs if one.status == "done" and one.created_at < run.created_at)
    return next(earlier, None)


def trend_chart(runs: list[Run], figure: str = "pass_rate") -> Chart | None:
    points, titles = (
        trend(runs, figure),
        {run.id: f"{run_title(run)}\n{when(run.created_at)}" for run in runs},
    )
    unit = next((point.figure.unit for point in points if point.figure), None)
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
