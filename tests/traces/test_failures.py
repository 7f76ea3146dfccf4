"""Errors that tools return, and turns that crash under a span that succeeds."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_evaluator.traces.tool_errors import error_in_result
from tests.traces.spans import agent, asks, chat, gives, says, span, tool, turn_of

REPORTED = Path(__file__).with_name("reported")
RESULT = "gen_ai.tool.call.result"
FAILED = {"status": "Error", "status_message": "boom"}

ERRORS = [
    "503 Service Unavailable",
    "upstream request timed out",
    "The booking service is currently down for maintenance.",
    "Something went wrong. Please try again later.",
    "系统繁忙，请稍后再试",
    {"order": "Error: the order service is unavailable"},
    "Error: order not found",
    "ERROR: relation does not exist",
    "Error fetching the weather: timed out",
    "Error code: 429 - slow down",
    "MCP error -32602: bad arguments",
    "requests.exceptions.ConnectionError: refused",
    "java.lang.NullPointerException",
    "KeyError('sku')",
    "Failed to connect to the database",
    'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 7',
    "<tool_use_error>No such file</tool_use_error>",
    "错误：订单不存在",
    "查询失败：服务超时",
    "meta=None content=[TextContent(type='text', text='down')] isError=True",
    "Reply(success=False, at=datetime.date(2026, 1, 2))",
    {"error": "timeout"},
    {"order": "A1", "error": "not found"},
    {"error": {"code": 404, "message": "gone"}},
    {"error": True},
    {"status": 503, "error": "unavailable"},
    {"statusCode": 500, "body": "down"},
    {"status": "error", "message": "no such order", "order": "A1"},
    {"status": "failed", "message": "timed out"},
    {"success": False},
    {"ok": False, "order": "A1"},
    {"errcode": 40001, "errmsg": "invalid credential"},
    {"errcode": -1},
    {"code": 500, "msg": "系统繁忙", "data": None},
    {"code": "InvalidParameter", "message": "sku is missing"},
    {"errors": [{"message": "no such field"}], "data": None},
    {"content": [{"type": "text", "text": "down"}], "state": "error", "metadata": {}, "id": "c"},
    {"content": [{"type": "text", "text": "down"}], "isError": True},
    {"type": "tool_result", "tool_use_id": "t", "content": "down", "is_error": True},
    {"result": "Error: down"},
]
SUCCESSES = [
    "503 Elm Street",
    "Your password reset request was sent.",
    "The request timeout is set to 30 seconds.",
    "Update complete, 0 failed",
    "接口失败率为 0.2%",
    "",
    "No errors were found.",
    "Error rate: 0.2%",
    "Error: none",
    "Error handling: wrap the call in try.",
    "Error E21: the drain is blocked. Clean the filter.",
    "The job stopped with Error: disk full",
    "ERROR: disk full\nERROR: disk full\nWARN: retrying",
    "2026-01-02 10:00:01 ERROR payment timed out",
    "错误码 E21 表示排水堵塞",
    "失败：0 条\n成功：12 条",
    {"error": None, "units": 4},
    {"error": "", "units": 4},
    {"error": False},
    {"error": {"code": 0, "message": ""}, "units": 4},
    {"estimate": 9.8, "error": 0.02},
    {"error": 3, "warning": 5},
    {"errors": []},
    {"valid": False, "errors": ["too short"]},
    {"errcode": 0, "errmsg": "ok"},
    {"code": 200, "msg": "查到 0 条"},
    {"code": 1, "msg": "操作成功"},
    {"code": 20000, "message": "done", "data": {"units": 4}},
    {"code": "SAVE10", "message": "10% off"},
    {"device": "d1", "error_code": "E21"},
    {"status": "failed"},
    {"payment": "p1", "amount": 90, "status": "failed"},
    {"payment": "p1", "status": "failed", "error": "card declined"},
    {"id": "p1", "status": "failed", "error": "card declined"},
    {"id": "vm1", "status": "error"},
    {"url": "/old", "status": 404},
    {"success": True, "data": {"status": "failed", "error": "card declined"}},
    {"level": "error", "error": "timeout"},
    {"hits": [{"error": "timeout"}], "total": 1},
    [{"error": "timeout"}],
    ["Error: timeout"],
    {"title": "Timeouts", "text": "Error: timeout is shown when the server is slow."},
]


def encodings(value):
    """The ways in which libraries write one result."""
    text = value if isinstance(value, str) else json.dumps(value)
    blocks = [{"type": "text", "text": text}]
    mcp = {"content": blocks, "isError": False}
    return [text, str(value), json.dumps(text), json.dumps(blocks), json.dumps(mcp), str(mcp)]


@pytest.mark.parametrize("value", ERRORS, ids=str)
def test_errors(value):
    assert [text for text in encodings(value) if not error_in_result(text)] == []


@pytest.mark.parametrize("value", SUCCESSES, ids=str)
def test_successes(value):
    assert [text for text in encodings(value) if error_in_result(text)] == []


KEYS = st.sampled_from(["error", "errors", "status", "code", "msg", "content", "text", "ok", "a"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=200, derandomize=True)
@given(VALUES, st.integers(0, 80))
def test_any_result_is_judged_even_when_cut(value, length):
    for text in encodings(value):
        assert error_in_result(text) != "" != error_in_result(text[:length])


def calls_that_return(result, rules=None):
    """The same call as a span, and as messages only."""
    root, request = agent(0, 9), asks(("c", "stock", {}))
    prompt = [says("user", "q"), request, gives("c", result)]
    spans = [tool("stock", 1, 2, root, more={RESULT: result})]
    messages = [chat(1, 2, root, "q", request), chat(3, 4, root, prompt, "a")]
    return [turn_of(root, *each, rules=rules).tool_calls[0] for each in (spans, messages)]


def test_a_returned_error_fails_the_call_and_stays_its_result():
    result = '{"status": 503, "error": "down"}'
    for call in calls_that_return(result):
        assert (call.ok, call.error, call.result) == (False, "down", result)


def test_a_rule_overrides_the_shape_both_ways():
    rules = {"tool_results": {"st*": {"success": "*", "error": ["NOK*"]}}}
    assert [call.ok for call in calls_that_return("Error: x", rules)] == [True, None]
    assert [call.error for call in calls_that_return("NOK 7", rules)] == ["NOK 7"] * 2
    others = {"tool_results": {"logs": {"success": "*"}}}
    assert [call.ok for call in calls_that_return("Error: x", others)] == [False, False]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "tool_result", "tool_use_id": "c", "content": "down", "is_error": True},
        {"toolResult": {"toolUseId": "c", "status": "error", "content": [{"text": "down"}]}},
        {"type": "tool-result", "id": "c", "output": {"type": "error-text", "value": "down"}},
    ],
)
def test_a_message_can_mark_a_result_as_an_error(part):
    root, request = agent(0, 9), asks(("c", "stock", {}))
    prompt = [says("user", "q"), request, {"role": "user", "content": [part]}]
    (call,) = turn_of(root, chat(1, 2, root, "q", request), chat(3, 4, root, prompt)).tool_calls
    assert (call.ok, call.error, call.result) == (False, "down", "down")


def test_real_results_raise_no_false_alarm(shared):
    lines = (shared / "labelled/tau_bench/dev.jsonl").read_text("utf-8").splitlines()
    messages = [message for line in lines for message in json.loads(line)["messages"]]
    results = [message["content"] or "" for message in messages if message["role"] == "tool"]
    errors = [result for result in results if result.startswith("Error: ")]
    assert errors
    assert list(filter(error_in_result, results)) == errors


def test_a_session_fails_on_a_returned_error(cli):
    cli("import", str(REPORTED / "tool-error-in-result/trace.json"))
    (call,) = json.loads(cli("trace", "s1", "--json").stdout)["tool_calls"]
    assert (call["ok"], call["error"]) == (False, "the workshop database is down")
    assert json.loads(call["result"])["state"] == "error"


def test_an_error_with_no_answer_fails_the_turn():
    root = agent(0, 9, question="q")
    asking = chat(1, 2, root, "q", asks(("c", "stock", {})))
    assert turn_of(root, asking, tool("stock", 3, 4, root, **FAILED)).error == "boom"
    assert turn_of(root, asking, span("parse", 3, 4, root, **FAILED)).error == "boom"
    assert turn_of(root, chat(1, 2, root, **FAILED)).error == "boom"


def test_an_error_that_the_agent_recovered_from_does_not():
    root, answered = agent(0, 9), agent(0, 9, answer="Sorry.")
    assert turn_of(answered, tool("stock", 3, 4, answered, **FAILED)).error is None
    # With content capture off there is no answer to see.
    assert turn_of(root, tool("stock", 3, 4, root, **FAILED), chat(5, 6, root)).error is None
    assert turn_of(root, chat(1, 2, root, **FAILED), chat(5, 6, root)).error is None
    assert turn_of(root, chat(1, 2, root), span("cache", 3, 4, root, **FAILED)).error is None


@pytest.mark.parametrize(
    ("tool", "result", "is_error"),
    [
        ("return_items", "Sale items cannot be returned.", True),
        ("return_items", "写入订单库时连接被重置", True),
        ("return_items", "null pointer in OrderMapper.update", True),
        ("get_order", "E_BACKEND: no leader elected", True),
        ("get_order", '{"result": "failure", "detail": "inventory lock"}', True),
        ("get_return_policy", "Sale items cannot be returned.", False),
        ("refund_policy", "Sale items cannot be refunded.", False),
        ("查询退款政策", "生鲜商品无法退货。", False),
        ("get_schedule", "Dr. Li is busy on Monday.", False),
        ("book_search", "The Problem of Pain", False),
        ("send_email", "Email 'Error report' is on its way", False),
        ("create_ticket", "Ticket T-12: printer error", False),
        ("create_ticket", "Service unavailable", True),
        ("get_ticket", "Database connection failed for the customer since Monday", False),
        ("get_order", "Database connection failed", True),
        ("faq", "Locked out? Wait five minutes and try again later.", False),
        ("think", "The request failed, so I should retry later.", False),
    ],
)
def test_a_sentence_about_a_failure_is_an_error_only_from_a_tool_that_failed(
    tool, result, is_error
):
    assert bool(error_in_result(result, tool)) == is_error
