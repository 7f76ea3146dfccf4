from datetime import datetime

import openpyxl
import pytest

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.files import load_cases


def one_cell(tmp_path, value, number_format="General"):
    book = openpyxl.Workbook()
    book.active.append(["id", "input"])
    book.active.append(["a", value])
    book.active["B2"].number_format = number_format
    book.save(tmp_path / "a.xlsx")
    return load_cases([tmp_path / "a.xlsx"])[0].user_input


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        ("0042", "@", "0042"),
        ("NA", "General", "NA"),
        (42, "0000", "0042"),
        (1.1, "0.00", "1.10"),
        (1200, "General", "1200"),
        (1200.5, "#,##0.00", "1,200.50"),
        (0.1 + 0.2, "General", "0.3"),
        (0.15, "0%", "15%"),
        (0, "General", "0"),
        (1005007651467331, "General", "1005007651467331"),
        (True, "General", "TRUE"),
        (datetime(2026, 1, 2), "yyyy-mm-dd", "2026-01-02"),
    ],
)
def test_a_cell_reads_as_it_shows(tmp_path, value, number_format, text):
    assert one_cell(tmp_path, value, number_format) == text


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (1005007651467330, "Excel has rounded"),
        ("=A2", "no saved result"),
        ("#NAME?", "shows the error"),
    ],
)
def test_a_spoilt_cell_is_named(tmp_path, value, message):
    with pytest.raises(UserError, match=f"a.xlsx, sheet Sheet, row 2: input: .*{message}"):
        one_cell(tmp_path, value)


def test_sheets_titles_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["How to fill this in"])
    first, second, hidden = (book.create_sheet() for _ in range(3))
    for row in (["Returns"], [], ["场景", "问题"], ["退货", "a"], [None, "b"]):
        first.append(row)
    first.merge_cells("A1:B1")
    first.merge_cells("A4:A5")
    first["A1048576"].number_format = "@"
    for sheet, question in ((second, "c"), (hidden, "d")):
        sheet.append(["input"])
        sheet.append([question])
    hidden.sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    cases = load_cases([tmp_path / "a.xlsx"])
    assert [(c.scene, c.user_input) for c in cases] == [("退货", "a"), ("退货", "b"), (None, "c")]


def test_what_is_no_workbook(tmp_path):
    (tmp_path / "a.xls").write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.raises(UserError, match=r"save it as \.xlsx"):
        load_cases([tmp_path])
