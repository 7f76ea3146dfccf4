"""Production over time: traffic, sampled quality, cost, latency by module, and alerts."""

from collections.abc import Callable
from datetime import timedelta

import streamlit as st

from spanjury_dashboard import data
from spanjury_dashboard.ui.charts import Chart, Kind, Mark, Series, spaced
from spanjury_dashboard.ui.formats import when
from spanjury_dashboard.ui.language import _, local, word
from spanjury_dashboard.ui.links import param
from spanjury_dashboard.ui.views import show
from spanjury_dashboard.ui.widgets import select
from spanjury_evaluator.domain.issue import IssueList
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.domain.units import Unit
from spanjury_evaluator.present.issue import IssueView
from spanjury_evaluator.present.production import ProductionView
from spanjury_evaluator.present.table import amount
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.alerts import list_alerts
from spanjury_evaluator.services.production.issues import production_issues
from spanjury_evaluator.services.production.overview import Overview, Point, overview
from spanjury_evaluator.services.production.window import Window

PERIODS = {"1h": 1, "6h": 6, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}  # in hours
USUAL_PERIOD = "24h"
MOST_ISSUES = 5

# A series: its name, its colour, and its value at a point.
Line = tuple[str, str, Callable[[Point], float | Rate | None]]


def draw() -> None:
    data.catch_up()
    figures = _overview(period(), param("agent"))
    st.session_state["agents"] = figures.agents  # for the session browser, which counts nothing
    with st.container(horizontal=True, vertical_alignment="center"):
        show("frame.heading", title=word("production"))
        choose_window()
    alerts = list_alerts(data.store(), window())
    if figures.total.requests or figures.total.sampled or alerts:
        found = _issues(period(), param("agent"))
        show(
            "production.overview",
            view=ProductionView(figures.total),
            issues=[*map(IssueView, found.issues)],
            open_issues=found.total - found.closed,
            alerts=alerts,
            charts=_charts(figures),
        )
    else:
        show("production.no_traffic")


def period() -> str:
    return next((name for name in PERIODS if name == param("period")), USUAL_PERIOD)


def window() -> Window:
    return Window.last(timedelta(hours=PERIODS[period()]), param("agent"))


def choose_window() -> None:
    with st.container(width=200):
        agents = (*st.session_state.get("agents", ()), param("agent"))
        select("agent", _("Agent"), {name: name for name in agents if name}, every=_("Every agent"))
    with st.container(width=170):
        select("period", _("Period"), {n: word(n) for n in PERIODS}, USUAL_PERIOD, _("Period"))


@st.cache_resource(ttl=10, max_entries=32, show_spinner=False)
def _overview(period: str, agent: str | None) -> Overview:
    return overview(data.store(), Window.last(timedelta(hours=PERIODS[period]), agent))


@st.cache_resource(ttl=10, max_entries=32, show_spinner=False)
def _issues(period: str, agent: str | None) -> IssueList:
    index, since = Index(data.store()), Window.last(timedelta(hours=PERIODS[period])).start
    return production_issues(index, since=since, service=agent, limit=MOST_ISSUES, closed=False)


def _charts(figures: Overview) -> dict[str, Chart]:
    pattern = "%m-%d %H:%M" if figures.step > timedelta(minutes=30) else "%H:%M"
    times = [when(point.at, pattern) for point in figures.points]

    def chart(unit: Unit, kind: Kind, *lines: Line) -> Chart:
        series = []
        for name, colour, value in lines:
            values = enumerate(map(value, figures.points))
            marks = [_mark(x, y, unit, f"{times[x]}\n{name}") for x, y in values]
            series.append(Series(marks, name, colour))
        return Chart(series, unit, spaced(times, 5), kind)

    def by_module(field: str) -> list[Line]:
        def line(name: str) -> Line:
            return word(name), name, lambda point: getattr(point, field).get(name)

        return [line(name) for name in getattr(figures.total, field)]

    view = ProductionView(figures.total)
    quality = local(view.rate_title), "accent" if view.unread else "pass"
    return {
        "traffic": chart(
            "number",
            "columns",
            (_("Without errors"), "accent", lambda point: point.requests - point.errors),
            (_("With an error"), "error", lambda point: point.errors),
        ),
        "quality": chart("share", "line", (*quality, lambda point: point.quality)),
        "modules": chart("share", "line", *by_module("modules")),
        "breakdown": chart("ms", "columns", *by_module("module_ms")),
        "latency": chart(
            "ms",
            "line",
            ("p50", "accent", lambda point: point.p50_ms),
            ("p95", "other", lambda point: point.p95_ms),
        ),
        "spend": chart("usd", "columns", (word("usd"), "accent", lambda point: point.usd)),
    }


def _mark(x: int, value: float | Rate | None, unit: Unit, label: str) -> Mark:
    if isinstance(value, Rate):
        tip = f"{label} {amount(value.rate, unit)} · " + _("{n} checked", n=amount(value.scored))
        return Mark(x, value.rate, tip)
    return Mark(x, value, f"{label} {amount(value, unit)}")
