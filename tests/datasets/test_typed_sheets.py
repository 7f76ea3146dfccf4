"""Tables as a product manager types them."""

import pytest

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.appending import as_data
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.datasets.parsing import parse_case

PLAN = """\
序号|用例编号|用例名称|优先级|轮次|用户问题（必填）|预期调用工具|预期结果|必须包含|期望路由|是否通过
1|T1|早餐|P0||早餐几点？|不调用|给出时间|6:30，二楼|知识库|否
2|T2|取消|P1|第1轮|查 BK5|get_booking（id=“BK5”）|/|-|
3||||第2轮|-|cancel、notify||已取消|
4|T3|||第1轮|你好|||/
"""


def cases_in(tmp_path, text):
    (path := tmp_path / "用例.csv").write_text(text, "utf-8")
    return [as_data(case) for case in load_cases([path])]


def test_a_test_plan(tmp_path):
    breakfast, cancel, greeting = cases_in(tmp_path, PLAN)
    assert breakfast == {
        "id": "T1",
        "userInput": "早餐几点？",
        "expectedToolCalls": [],
        "referenceOutput": "给出时间",
        "expectedContains": ["6:30", "二楼"],
        "expectedRoute": "SKILL_MISS",
    }
    assert cancel["conversationChain"] == [
        {
            "turnNumber": 1,
            "userInput": "查 BK5",
            "expectedToolCalls": [{"name": "get_booking", "arguments": {"id": "BK5"}}],
        },
        {
            "turnNumber": 2,
            "userInput": "-",
            "expectedToolCalls": [{"name": "cancel"}, {"name": "notify"}],
            "expectedContains": ["已取消"],
        },
    ]
    assert greeting == {"id": "T3", "userInput": "你好"}


@pytest.mark.parametrize(
    ("cell", "keywords"),
    [
        ("密码、身份证；卡号", ["密码", "身份证", "卡号"]),
        ("1,200 元, refund,7,14", ["1,200 元", "refund", "7", "14"]),
        ('[""抱歉，不行""]', ["抱歉，不行"]),
        ("Sorry, no\nrefund", ["Sorry, no", "refund"]),
        ("1. 退款\n2、7 天", ["退款", "7 天"]),
        ("1.5 kg\n2.5 kg", ["1.5 kg", "2.5 kg"]),
    ],
)
def test_keywords_in_a_cell(tmp_path, cell, keywords):
    (case,) = cases_in(tmp_path, f'问题,禁止包含\n你好,"{cell}"\n')
    assert case["expectedNotContains"] == keywords


@pytest.mark.parametrize(
    "written", ['find(q="甲，乙（丙）", n=2)', "find（q＝“甲，乙（丙）”，n=2）"]
)
def test_chinese_punctuation_stays_inside_a_value(written):
    (call,) = parse_case({"input": "a", "expectedTools": written}).expected_tool_calls
    assert (call.name, call.arguments) == ("find", {"q": "甲，乙（丙）", "n": 2})


def test_a_chinese_heading_gets_a_chinese_suggestion(tmp_path):
    with pytest.raises(UserError, match="did you mean 期望意图"):
        cases_in(tmp_path, "问题,期望的意图\n你好,chat\n")
