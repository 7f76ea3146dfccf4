"""Grouping failures into issues, and what causes outside the agent count against."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.analysis.error_patterns import MOST_KEPT, error_pattern
from spanjury_evaluator.analysis.issues import Pattern
from spanjury_evaluator.domain.run import Measures
from spanjury_evaluator.domain.verdict import Cause
from tests.analysis.builders import result


def cause(error=None, **fields):
    facts = {"tool": "get_order", "error": error} | fields.pop("facts", {})
    usual = {"module": "tool", "origin": "tool", "kind": "call_failed", "evidence": "It failed."}
    return Cause(**usual | fields, facts=facts)


def issue_id(error, **facts):
    return Pattern.of(cause(error, facts=facts)).id


@pytest.mark.parametrize(
    "errors",
    [
        ["Order A17 is locked", "Order 'B-204' is locked.", "order #W4082615 is locked"],
        ["reservation ZFAXYB is gone", "reservation 8JX2WO is gone"],
        ["timed out after 30s", "Timed out after 1.25s", "timed out after 1,500ms"],
        ["at 2027-01-04T10:00:00.123Z", "at 2026/12/31 23:59:59"],
        ["id 550e8400-e29b-41d4-a716-446655440000 failed", "id 7 failed"],
        ["no account for ann@example.com", "no account for bo.li+x@mail.example.org"],
        ["refused by 10.0.0.7:5432", "refused by 192.168.1.20:6543"],
        ["GET https://x.test/orders/17?sig=abc failed", "GET https://x.test/orders/9?q=z failed"],
        ["no customer named 'Ann Lee'", "no customer named 'Bo'"],
        ["HTTP 502 from the gateway", "HTTP 504 from the gateway"],
        ["items [1, 2, 3] are sold out", "items [44] are sold out"],
        ["balance $12.50 is too low", "balance $1,200 is too low"],
        ["request req_aXbYcZdefg failed", "request req_9Qw7 failed"],
        ["<Pool object at 0x7f3a9c> is full", "<Pool object at 0xdeadbeef> is full"],
        ["订单A1001查询超时（3000毫秒）", "订单 ２０２４０１ 查询超时(50 毫秒)"],
        ["用户“张三”的账户已冻结", "用户「李四四」的账户已冻结", "用户'王五'的账户已冻结"],
        ["第三次重试失败，请三十秒后再试", "第2次重试失败，请5秒后再试"],
        ['{"msg": "\\u8ba2\\u5355 17 \\u9501\\u5b9a"}', '{"msg": "订单 9 锁定"}'],
        ["{'error': \"user 'ann' is barred\"}", "{'error': \"user 'bo' is barred\"}"],
        [
            'Traceback (most recent call last):\n  File "a.py", line 3\nOSError: full',
            "OSError: full",
        ],
        ["java.io.IOException: full\n\tat a.B.c(B.java:17)", "java.io.IOException: full"],
    ],
)
def test_errors_that_differ_in_their_values_are_one_issue(errors):
    assert len({issue_id(error) for error in errors}) == 1, [*map(error_pattern, errors)]


@pytest.mark.parametrize(
    "errors",
    [
        ["HTTP 401", "HTTP 429", "HTTP 503"],
        ["Client error '401 Unauthorized' for url 'a'", "Client error '404 Not Found' for url 'a'"],
        ["Error code: 429", "Error code: 401"],
        ["ToolError('quota exceeded')", "ToolError('locked')"],
        ["KeyError: 'price'", "KeyError: 'name'"],
        ["missing field `city`", "missing field `date`"],
        ["缺少参数“城市”", "缺少参数“日期”"],
        ['{"error": "timeout", "id": 1}', '{"error": "forbidden", "id": 1}'],
        ["{'error': 'timeout'}", "{'error': 'forbidden'}"],
        ['Error: "the pool has no connection"', 'Error: "the disk has no room"'],
        ["can't read, won't retry", "can't write, won't retry"],
        ["订单17不存在", "订单17已锁定"],
    ],
)
def test_errors_with_other_fixes_stay_apart(errors):
    assert len({issue_id(error) for error in errors}) == len(errors)


def test_what_an_error_repeats_of_the_arguments_is_a_value():
    assert error_pattern("no weather for New York", {"city": "New York"}) == "no weather for #"
    assert error_pattern("城市北京暂无数据", {"at": [{"city": "北京"}]}) == "城市#暂无数据"
    assert error_pattern("service unavailable", {"unit": "ice"}) == "service unavailable"


@given(st.text("ab1 '\"“”\\u{}:#@.-订单三次\ud83d\n"), st.integers(), st.uuids())
def test_any_error_has_a_short_pattern_whatever_its_ids(text, number, uuid):
    assert len(error_pattern(text * 50).encode().decode()) <= MOST_KEPT
    assert error_pattern(f"job {uuid} failed {number} times") == "job # failed # times"


def test_an_id_never_changes():
    """People's decisions are stored under it."""
    assert issue_id("Order 17 is locked") == "1666e83137"


def test_each_part_of_the_pattern_tells_issues_apart():
    changes = [{"origin": "model"}, {"agent": "Billing"}, {"kind": "loop"}]
    causes = [cause(), cause("down"), cause(facts={"tool": "pay"}), *(cause(**c) for c in changes)]
    assert len({Pattern.of(each).id for each in causes}) == 6
    assert Pattern.of(cause(evidence="Other words.", span_id="7", turn=3)) == Pattern.of(cause())


def test_an_issue_says_only_what_all_its_failures_share():
    def wrong(number, argument, certainty="observed", tool="refund"):
        facts = {"tool": tool, "argument": argument}
        found = cause(kind="wrong_argument", origin="model", certainty=certainty, facts=facts)
        return result(number, "fail", cause=found)

    results = [wrong(1, "card", tool="pay"), wrong(2, "amount"), wrong(3, "order", "inferred")]
    refund, pay = summarize(results).issues
    assert (refund.count, refund.examples, refund.certainty) == (2, ("c2", "c3"), "inferred")
    assert "refund" in refund.title
    assert "amount" not in refund.advice
    assert (pay.certainty, "card" in pay.advice) == ("observed", True)


def test_failures_that_only_a_metric_explains_go_by_that_metric():
    vague = Cause(module="unknown", kind="unlabelled", evidence="Wrong.")
    results = [
        result(number, "fail", cause=vague, primary=name, verdicts={name: "fail"})
        for number, name in enumerate(["polite", "no_prices", "polite"])
    ]
    titles = [(issue.title, issue.count) for issue in summarize(results).issues]
    assert titles == [("polite failed", 2), ("no_prices failed", 1)]


def test_repeats_count_once_and_waste_adds_up_without_inventing_a_price():
    spent = Measures(cost=({"model_calls": 2, "input_tokens": 100},), unpriced_calls=2)
    plays = [result(1, "fail", repeat=n, cause=cause("down"), measures=spent) for n in range(2)]
    (issue,) = summarize([*plays, result(1, repeat=2, measures=spent)]).issues
    assert issue.count == 1
    assert issue.wasted.model_dump(exclude_none=True) == {
        "model_calls": 4,
        "unpriced_calls": 4,
        "input_tokens": 200,
    }


@pytest.mark.parametrize("origin", ["provider", "user"])
def test_a_cause_outside_the_agent_counts_against_no_module_or_agent(origin):
    outside = cause(origin=origin, agent="Billing")
    failed = {"verdicts": {"tool_call_accuracy": "fail"}, "measures": Measures(agents=("Billing",))}
    summary = summarize([result(1, "fail", cause=outside, **failed), result(2)])
    assert [rate.failed for rate in (*summary.modules.values(), *summary.agents.values())] == [
        0
    ] * 7
    assert [(each.module, each.cases) for each in summary.causes] == [(origin, 1)]
    assert [(each.module, each.count) for each in summary.issues] == [(origin, 1)]
