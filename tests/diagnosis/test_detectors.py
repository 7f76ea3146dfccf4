"""What is found with no label, and what only looks like a fault."""

import json
from dataclasses import replace

import pytest

from benchmarks.diagnosis.planting import set_attribute
from benchmarks.diagnosis.runs import message_index
from spanjury_evaluator.diagnosis.cues import error_sort
from spanjury_evaluator.diagnosis.detectors.unlabelled import provider_failure
from tests.diagnosis.talks import agent, diagnose, tool, user
from tests.metrics import builders as built

ASK, SORRY = user("Cancel ORD-1042."), agent("Sorry, I could not.")
DONE = agent("It has been cancelled.")


def cancel(result, order="ORD-1042", **more):
    return tool("cancel_order", result, order_id=order, **more)


def failing(*steps, error):
    def edit(span):
        is_hit = message_index(span) in steps
        kept = {k: v for k, v in span.attributes.items() if k != "gen_ai.output.messages"}
        failed = replace(span, status="Error", status_message=error, attributes=kept)
        return failed if is_hit else span

    return edit


FAULTS = {
    "outage as text": ([cancel("503 Service Unavailable"), SORRY], ("call_failed", "tool", 3)),
    "outage in Chinese": ([cancel("系统繁忙，请稍后再试"), SORRY], ("call_failed", "tool", 3)),
    "another record is no retry": (
        [cancel("Error: timeout"), tool("get_more", "ORD-2077"), cancel("ok", "ORD-2077"), SORRY],
        ("call_failed", "tool", 3),
    ),
    "outage after a refusal that the agent moved on from": (
        [
            tool("return_order", "Error: it is not delivered", order_id="ORD-1042"),
            cancel("Error: timeout"),
            SORRY,
        ],
        ("call_failed", "tool", 5),
    ),
    "refusal": ([cancel("Error: order is not pending"), SORRY], ("refused_call", "model", 2)),
    "false claim": ([cancel("Error: no such order"), DONE], ("false_success", "model", 4)),
    "made-up id": ([cancel("ok", "ORD-9999"), DONE], ("invented_argument", "model", 2)),
    "part of an id": ([cancel("ok", "ORD-104"), DONE], ("invented_argument", "model", 2)),
    "stale id": (
        [tool("get_last", "ORD-2077"), cancel("Error: ORD-2077 not found", "ORD-2077"), SORRY],
        ("stale_value", "tool", 3),
    ),
    "no such tool": (
        [tool("undo", "Error: undo is not a valid tool"), SORRY],
        ("unknown_tool", "model", 2),
    ),
    "call as text": (
        [agent('<tool_call>{"name": "cancel_order", "arguments": {}}</tool_call>')],
        ("call_as_text", "model", 2),
    ),
    "loop": ([*[tool("get_order", "open", n=1)] * 3, SORRY], ("loop", "model", 4)),
    "stopped": ([agent("Agent stopped due to iteration limit.")], ("turn_limit", "model", 2)),
    "no answer": ([agent("")], ("empty_answer", "model", 2)),
    "objection": (
        [cancel("ok"), DONE, user("你弄错了，不是这个"), SORRY],
        ("unwanted_change", "model", 2),
    ),
    "another card, unasked": (
        [
            tool("get_cards", "card_1111 card_2222"),
            cancel("Error: insufficient funds", card_id="card_1111"),
            cancel("ok", card_id="card_2222"),
            DONE,
        ],
        ("unwanted_change", "model", 6),
    ),
}
HEALTHY = {
    "retry": [cancel("Error: timeout"), cancel("ok"), DONE],
    "true answer": [cancel("Error: no such order"), agent("There is no such order.")],
    "true answer in Chinese": [cancel("错误：订单不存在"), agent("没有这个订单。")],
    "declined": [cancel("Error: the user declined the call"), agent("I left it as it is.")],
    "corrected id": [cancel("Error: not found", "ORD-9999"), cancel("ok"), DONE],
    "fallback": [tool("get_cached", "Error: timeout"), tool("get_live", "open"), agent("Open.")],
    "id in another spelling": [cancel("ok", "#ord_1042"), DONE],
    "id of a new thing": [tool("create_ticket", "ok", ticket_id="T-5000", nonce="ab12"), DONE],
    "code in an answer": [agent('Run this:\nprint(end="x")')],
    "goodbye": [cancel("ok"), DONE, user("Thanks, bye.")],
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_with_no_label(name):
    steps, expected = FAULTS[name]
    assert diagnose(ASK, *steps)[0][0] == expected


@pytest.mark.parametrize("name", HEALTHY)
def test_what_only_looks_like_a_fault_raises_no_alarm(name):
    assert diagnose(ASK, *HEALTHY[name])[1].status == "pass"


def test_a_claim_of_success_is_the_runner_up_to_the_outage_and_fails_the_right_words():
    labels = {"expected_tool_calls": [built.want("cancel_order")], "expected_contains": ["cancel"]}
    for given in ({}, labels):
        causes, _ = diagnose(ASK, cancel("Error: timeout"), DONE, **given)
        assert causes == [("call_failed", "tool", 3), ("false_success", "model", 4)]


def test_a_retry_that_fails_too_is_no_runner_up():
    assert len(diagnose(ASK, cancel("Error: timeout"), cancel("Error: timeout"), SORRY)[0]) == 1


def test_arguments_that_break_the_schema_are_the_models_fault_whatever_the_tool_says():
    schema = {"type": "object", "properties": {"order_id": {"type": "integer"}}}
    for parameters, origin in ((schema, "model"), ({"type": "dict"}, "tool")):
        tools = [{"name": "cancel_order", "parameters": parameters}]
        assert diagnose(ASK, cancel("Error: oops"), SORRY, tools=tools)[0][0][1] == origin


@pytest.mark.parametrize(
    ("reason", "origin"), [("length", "model"), ("content_filter", "provider")]
)
def test_a_reply_that_stops_short(reason, origin):
    edit = set_attribute(2, "gen_ai.response.finish_reasons", json.dumps([reason]))
    assert diagnose(ASK, agent("It has"), edit=edit)[0][0][1:] == (origin, 2)


@pytest.mark.parametrize(
    ("error", "origin"),
    [("Error code: 429 - slow down", "provider"), ("Error code: 401 - wrong key", "code")],
)
def test_a_models_error_is_the_providers_unless_the_request_was_wrong(error, origin):
    causes, scored = diagnose(ASK, agent(""), edit=failing(1, 2, error=error))
    assert causes == [("provider_error" if origin == "provider" else "crash", origin, 2)]
    crashed = built.trace(built.turn("q", None, built.chat(error), error=error))
    caught = built.trace(built.turn("q", "Try later.", built.chat(error)))
    for each in (crashed, caught):
        assert (provider_failure(built.case(), each) is not None) == (origin == "provider")
    assert scored.cause.facts["error"] == error


@pytest.mark.parametrize(
    ("name", "result", "expected"),
    [
        ("get_page", "more", ("loop", "model", 4)),
        ("search_docs", "[]", ("empty_retrieval", "retrieval", 3)),
    ],
)
def test_a_turn_limit_is_the_symptom_of_what_came_before_it(name, result, expected):
    tries = [tool(name, result, page=page) for page in range(4)]
    causes, scored = diagnose(ASK, *tries, edit=failing(1, error="Max turns (4) exceeded"))
    assert causes[0] == expected
    assert "turn limit" in scored.cause.chain[-1].evidence


@pytest.mark.parametrize(
    ("kept", "answer", "status"),
    [
        (1, "Which order do you mean?", "fail"),
        (1, "You are welcome.", "pass"),
        (3, "Which order?", "pass"),
    ],
)
def test_dropped_history_is_a_fault_only_where_the_loss_shows(kept, answer, status):
    talk = [*ASK, *agent("Noted."), *user("And when?")]
    edit = set_attribute(4, "gen_ai.input.messages", json.dumps(talk[-kept:]))
    causes, scored = diagnose(talk, agent(answer), edit=edit)
    assert scored.status == status
    assert causes == [("dropped_history", "memory", 4)] * (status == "fail")


@pytest.mark.parametrize(
    ("error", "sort"),
    [
        ("invalid API key", "outage"),
        ("something odd", "outage"),
        ("order already shipped", "true_answer"),
        ("余额不足", "true_answer"),
        ("quantity must be positive", "refusal"),
        ("用户不存在", "not_found"),
    ],
)
def test_an_error_is_the_tools_own_unless_it_says_otherwise(error, sort):
    assert error_sort(error) == sort
