"""Two runs case by case, and any number of variants side by side."""

import streamlit as st

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.ui.charts import Chart, Mark, Series, ticks
from spanjury_dashboard.ui.formats import amount
from spanjury_dashboard.ui.language import _, word
from spanjury_dashboard.ui.links import href, offset, param
from spanjury_dashboard.ui.views import notice, show
from spanjury_dashboard.ui.widgets import select, select_many
from spanjury_evaluator.analysis.compare import Comparison, compare
from spanjury_evaluator.analysis.figures import Unit, figures
from spanjury_evaluator.analysis.variants import VariantTable, side_by_side
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.present.comparison import replay_note, view_of
from spanjury_evaluator.services.comparing import load_pair
from spanjury_evaluator.services.settings import load_settings

SIZE = 5


def draw() -> None:
    if not (new := data.linked_run("new")):
        show("frame.no_runs")
        return
    runs, reference = data.history(new), param("base")
    base = data.archive().find(reference) if reference else data.previous(new, runs)
    options = data.run_options(new, base or new)
    if len(options) < 2:
        show("compare.one_run")
        return
    title, left, right = st.columns([1, 2, 2], vertical_alignment="bottom")
    with title:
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
        notice(str(error))
    else:
        _variants(base, new, options)
    _trend(new, runs)


@st.cache_resource(max_entries=16, show_spinner=False)
def _comparison(base_id: str, new_id: str, version: str) -> Comparison:
    archive, gate = data.archive(), load_settings().gate
    before, after = load_pair(archive, base_id, new_id)
    return compare(before, after, gate.tolerance if gate else None)


def _pair(base: Run, new: Run) -> None:
    version = f"{base.updated_at} {new.updated_at} {load_settings().gate!r}"
    comparison = _comparison(base.id, new.id, version)
    fixed = param("flips") == "fixed" or (not param("flips") and not comparison.broken)
    groups = comparison.newly_fixed if fixed else comparison.newly_failing
    flips = [f for cause, group in groups.items() if param("cause") in (None, cause) for f in group]
    shown = flips[offset(SIZE) :][:SIZE]
    olds = data.archive().at(base.id, [flip.base_position for flip in shown])
    news = data.archive().at(new.id, [flip.position for flip in shown])
    show(
        "compare.pair",
        view=view_of(comparison, word),
        fixed=fixed,
        groups=groups,
        flips=[
            (olds[flip.base_position], news[flip.position], replay_note(flip)) for flip in shown
        ],
        total=len(flips),
        size=SIZE,
    )


def _variants(base: Run, new: Run, options: dict[str, str]) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show("frame.section", key="variants", title=_("Quality against cost and latency"))
        with st.container(width=480):
            more = select_many("more", _("Add more variants"), options)
    runs = {run.id: run for run in (base, new, *map(data.archive().find, more))}
    try:
        table = side_by_side(list(runs.values()))
    except UserError as error:
        notice(str(error), "unscored", key="variants")
        return
    unit: Unit = "usd" if table.cost_name == "usd" else "number"
    show(
        "compare.variants",
        table=table,
        unit=unit,
        cost=_scatter(table, "cost", unit),
        latency=_scatter(table, "latency_ms", "ms"),
    )


def _scatter(table: VariantTable, field: str, unit: Unit) -> Chart:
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
        for number, one in enumerate(table.variants, 1)
        if (x := getattr(one, field)) is not None
    ]
    x_ticks = [(x, amount(x, unit)) for x in ticks([mark.x for mark in marks])]
    return Chart([Series(marks)], "share", x_ticks, "dots")


def _trend(new: Run, runs: list[Run]) -> None:
    names = {name: word(name) for name in figures(new.summary) if "." not in name}
    if "pass_rate" not in names:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show("frame.section", key="trend", title=_("Trend"))
        with st.container(width=280):
            figure = select("figure", _("Figure"), names, "pass_rate", every=_("Figure"))
    runs = [new, *(run for run in runs if run.id != new.id)]
    show("compare.trend", trend=data.trend_chart(runs, figure or "pass_rate"))
