"""Read-only SQL, with the cookbook, the schema, a chart and a download."""

import math

import streamlit as st

from spanjury_collector.errors import UserError
from spanjury_collector.sql import COOKBOOK, describe
from spanjury_collector.sql.query import Table
from spanjury_dashboard import data
from spanjury_dashboard.ui.charts import Chart, Mark, Series, spaced
from spanjury_dashboard.ui.language import _, word
from spanjury_dashboard.ui.links import offset, param
from spanjury_dashboard.ui.views import notice, show
from spanjury_dashboard.ui.widgets import select
from spanjury_evaluator.present.table import amount
from spanjury_evaluator.services.index import Index

SIZE = 50


def draw() -> None:
    show("frame.heading", title=word("sql"))
    work, reference = st.columns([2.6, 1], gap="medium")
    recipe = next((recipe for recipe in COOKBOOK if recipe.name == param("recipe")), None)
    with reference:
        show("sql.reference", recipes=COOKBOOK, views=describe(data.store()))
    # A link can choose a recipe, but never supplies SQL of its own.
    name, state = recipe.name if recipe else "", st.session_state
    arrived = f"sql-{name}" not in state  # Streamlit forgets a widget that leaves the page
    with work:
        with st.form("sql", border=False):
            query = (recipe or COOKBOOK[0]).sql
            label = _("Read-only ClickHouse SQL. Ctrl+Enter runs it.")
            text = st.text_area(label, query, height=190, key=f"sql-{name}")
            pressed = st.form_submit_button(_("Run the query"), type="primary")
        if pressed or arrived:
            state["result"] = None
            if pressed:
                st.query_params.pop("page", None)
            try:
                state["result"] = Index(data.store()).run_sql(text) if pressed or recipe else None
            except UserError as error:
                notice(error.phrase)
        if state.get("result"):
            _result(state["result"])


def _result(table: Table) -> None:
    numeric = [
        place
        for place in range(len(table.columns))
        if {type(row[place]) for row in table.rows[:SIZE]} - {type(None)} <= {int, float}
    ]
    plotted = {str(place): table.columns[place] for place in numeric if place}
    chart = None
    with st.container(horizontal=True, vertical_alignment="center"):
        show("frame.section", title=_("Rows: {n}", n=amount(len(table.rows))))
        if plotted and len(table.rows) > 1:
            with st.container(width=220):
                place = select("chart", _("Chart"), plotted, next(iter(plotted)), _("Chart"))
            chart = _chart(table, int(place or 0))
        st.download_button(
            _("Download CSV"),
            lambda: table.to_csv().encode("utf-8-sig"),  # Excel needs the mark to read Chinese
            "spanjury.csv",
            on_click="ignore",
            icon=":material/download:",
        )
    show("sql.result", table=table, rows=table.rows[offset(SIZE) :][:SIZE], size=SIZE, chart=chart)


def _chart(table: Table, place: int) -> Chart:
    """One column of the rows on this page, against the first column."""
    rows = table.rows[offset(SIZE) :][:SIZE]
    marks = [
        Mark(x, value, f"{row[0]}\n{table.columns[place]}: {value}")
        for x, row in enumerate(rows)
        if isinstance(value := row[place], int | float) and math.isfinite(value)
    ]
    return Chart([Series(marks)], "number", spaced([str(row[0]) for row in rows], 7), "columns")
