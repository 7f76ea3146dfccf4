"""Cases from Python, and a run in a notebook."""

import io

import numpy as np
import pandas as pd
import pytest

from spanjury_evaluator import Case, UserError, evaluate, get_run
from spanjury_evaluator.datasets.files import cases_from, load_cases

TABLE = "id,问题,期望关键词,轮次,出处\n7,几点开门,9点、周一,1,手册\n,那周末呢,,2,\n8,再见,,,\n"


def test_a_dataframe_reads_as_the_file_that_it_came_from(tmp_path):
    (path := tmp_path / "a.csv").write_text(TABLE)
    frame = pd.read_csv(io.StringIO(TABLE))
    for each in (frame, frame.convert_dtypes(), frame.set_index("id")):
        assert cases_from(each, []) == load_cases([path])


def test_numpy_values_work_and_nan_is_absent():
    row = {"id": np.int64(7), "input": np.str_("q"), "expectedContains": np.array(["a", "b"])}
    row |= {"approve": np.bool_(False), "arguments": {"n": np.float32(0.5)}}
    row |= {"expectedSkill": np.nan, "notes": pd.NA, "day": pd.Timestamp("2026-01-02")}
    wanted = Case(
        id="7",
        user_input="q",
        expected_contains=("a", "b"),
        approve=False,
        arguments={"n": 0.5},
        metadata={"day": "2026-01-02"},
    )
    for rows in ([row], pd.DataFrame([row]), [wanted]):
        [case] = cases_from(rows, [])
        assert case.model_dump() == wanted.model_dump()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"input": "a"}, {"input": "b", "expectedContians": "c"}], "row 2: expectedContians"),
        (pd.DataFrame({"input": ["a", None], "notes": ["", "b"]}), "row 2: userInput: is missing"),
        (pd.DataFrame({"a": [1]}), "userInput column"),
        ([{"input": "a", "arguments": {"db": object()}}], "JSON values"),
        ([], "no cases"),
    ],
)
def test_a_fault_names_its_row(home, rows, message):
    with pytest.raises(UserError, match=message):
        evaluate(lambda text: text, rows)


def test_a_run_is_a_dataframe_and_shows_itself(home):
    rows = [{"input": "hi", "expectedContains": "hi", "level": 1}]
    rows += [{"input": "<script>alert(1)</script>", "expectedContains": "<b>"}]
    run = evaluate(lambda text: text, pd.DataFrame(rows))
    frame = run.to_pandas()
    assert list(frame["status"]) == list(frame["expected_content"]) == ["pass", "fail"]
    assert (frame["output"][0], frame["metadata.level"][0]) == ("hi", 1)
    assert frame["usd"].isna().all()
    page = get_run(run.id)._repr_html_()
    assert "1 of 2" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
