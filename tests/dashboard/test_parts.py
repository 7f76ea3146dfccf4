"""The geometry of charts, and how much a filter reads."""

from hypothesis import given
from hypothesis import strategies as st
from streamlit.testing.v1 import AppTest

from spanjury_dashboard import data
from spanjury_dashboard.ui.charts import Chart, Mark, Series, ticks
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult, Run
from spanjury_evaluator.storage.archive import Archive


@given(st.lists(st.floats(-1e300, 1e300), max_size=5))
def test_every_value_lies_within_its_chart(values):
    chart = Chart([Series([Mark(x, y) for x, y in enumerate(values)])], "number", [])
    assert 2 <= len(chart.y_ticks) <= 7
    assert all(0 <= chart.top(y) <= 100 and 0 <= chart.left(x) <= 100 for x, y in enumerate(values))


def test_ticks_are_round():
    assert ticks([3, 170]) == [0, 50, 100, 150, 200]


def test_a_line_breaks_at_an_unknown_value_and_at_a_change():
    series = Series([Mark(0, 1), Mark(1, 0.5), Mark(2, None), Mark(3, 0), Mark(4, 0, joined=False)])
    assert Chart([series], "share", []).path(series) == "M5.0 0.0L27.5 50.0M72.5 100.0M95.0 100.0"


def test_a_filter_on_a_large_run_reads_one_page(store, monkeypatch):
    results = [
        CaseResult(id=f"c{n}", position=n, status="pass", case=Case(user_input=f"kind {n % 2}"))
        for n in range(5000)
    ]
    Archive(store).save_results("large", results)
    Archive(store).save(Run(id="large", status="done"))
    monkeypatch.setattr(data, "store", lambda: store)
    page = AppTest.from_string("from spanjury_dashboard.pages import cases; cases.draw()")
    page.run(timeout=60)

    sizes, query = [], store.query
    monkeypatch.setattr(store, "query", lambda *a: sizes.append(len(rows := query(*a))) or rows)
    page.text_input("q").set_value("kind 1").run(timeout=60)
    assert not page.exception
    assert max(sizes) == 25
    assert len(sizes) <= 6
