"""Two runs case by case, and any number of variants side by side."""

import streamlit as st

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.ui.charts import Chart, Mark, Series, ticks
from spanjury_dashboard.ui.language import _, local, word
from spanjury_dashboard.ui.links import href, offset, param
from spanjury_dashboard.ui.views import notice, show
from spanjury_dashboard.ui.widgets import select, select_many
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.units import Unit
from spanjury_evaluator.present.comparison import ComparisonView, view_of
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import amount
from spanjury_evaluator.present.trend import figure_titles
from spanjury_evaluator.present.variants import VariantsView
from spanjury_evaluator.services.history import compare_runs, previous
from spanjury_evaluator.services.settings import load_settings

SIZE = 5


def draw() -> None:
    if not (new := data.linked_run("new")):
        show("frame.no_runs")
        return
    runs, reference = data.history().comparable(new), param("base")
    base = data.history().find(reference) if reference else previous(new, runs)
    options = data.run_options(new, base or new)
    if len(options) < 2:
        show("compare.one_run")
        return
    heading, left, right = st.columns([1, 2, 2], vertical_alignment="bottom")
    with heading:
        show("frame.heading", title=word("compare"))
    with left:
        select("base", _("Base"), options, base.id if base else None)
    with right:
        select("new", _("New"), options, new.id)
    if not base:
        notice(_("Choose the base run to compare with."), "accent")
        return
    try:
        _pair(base, new)
    except UserError as error:
        notice(error.phrase)
    else:
        _variants(base, new, options)
    _trend(new, runs)


@st.cache_resource(max_entries=16, show_spinner=False)
def _comparison(base_id: str, new_id: str, version: str) -> ComparisonView:
    history = data.history()
    rate_title = RunView(history.find(new_id)).rate_title
    comparison = compare_runs(history, base_id, new_id, load_settings())
    return view_of(comparison, lambda name: rate_title if name == "pass_rate" else title(name))


def _pair(base: Run, new: Run) -> None:
    version = f"{base.updated_at} {new.updated_at} {load_settings().gate!r}"
    view = _comparison(base.id, new.id, version)
    fixed = param("flips") == "fixed" or (not param("flips") and not view.comparison.broken)
    groups = view.flips(fixed=fixed)
    flips = [f for cause, group in groups.items() if param("cause") in (None, cause) for f in group]
    shown = flips[offset(SIZE) :][:SIZE]
    olds = data.history().at(base.id, [flip.base_position for flip, note in shown])
    news = data.history().at(new.id, [flip.position for flip, note in shown])
    show(
        "compare.pair",
        view=view,
        fixed=fixed,
        groups=groups,
        flips=[
            (
                RunView(base).case(olds[flip.base_position]),
                RunView(new).case(news[flip.position]),
                note,
                flip.contrast.phrase if flip.contrast else "",
            )
            for flip, note in shown
        ],
        total=len(flips),
        size=SIZE,
    )


def _variants(base: Run, new: Run, options: dict[str, str]) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show("frame.section", key="variants", title=_("Quality against cost and latency"))
        with st.container(width=480):
            more = select_many("more", _("Add more variants"), options)
    runs = {run.id: run for run in (base, new, *map(data.history().find, more))}
    try:
        view = VariantsView.of(list(runs.values()))
    except UserError as error:
        notice(error.phrase, "unscored", key="variants")
        return
    cost, latency = _scatter(view, "cost", view.cost_unit), _scatter(view, "latency_ms", "ms")
    show("compare.variants", view=view, cost=cost, latency=latency)


def _scatter(view: VariantsView, field: str, unit: Unit) -> Chart:
    marks = [
        Mark(
            x,
            one.pass_rate,
            f"{one.label}\n{amount(one.pass_rate, 'share')} · {amount(x, unit)}",
            one.low,
            one.high,
            href("/run", id=one.run_id),
            label=str(number),
        )
        for number, one in enumerate(view.figures.variants, 1)
        if (x := getattr(one, field)) is not None
    ]
    x_ticks = [(x, amount(x, unit)) for x in ticks([mark.x for mark in marks])]
    return Chart([Series(marks)], "share", x_ticks, "dots")


def _trend(new: Run, runs: list[Run]) -> None:
    names = {name: local(words) for name, words in figure_titles(new).items()}
    if "pass_rate" not in names:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show("frame.section", key="trend", title=_("Trend"))
        with st.container(width=280):
            figure = select("figure", _("Figure"), names, "pass_rate", every=_("Figure"))
    runs = [new, *(run for run in runs if run.id != new.id)]
    show("compare.trend", trend=data.trend_chart(runs, figure or "pass_rate"))
