"""Spans in the shapes that Spring AI's and Spring AI Alibaba's source writes. No Java was run."""

import json
import random

import pytest

from spanjury_evaluator.traces.dialects.java_state import CUT, read_java_messages
from tests.traces.spans import OPERATION, chat, read, span, tool, turn_of

BOOT = {"scope": "org.springframework.boot"}


def user(text):
    return f"UserMessage{{content='{text}', metadata={{messageType=USER}}, messageType=USER}}"


def assistant(text, *calls):
    asked = ", ".join(
        f"ToolCall[id={id_}, type=function, name={name}, arguments={json.dumps(arguments)}]"
        for id_, name, arguments in calls
    )
    return (
        f"AssistantMessage [messageType=ASSISTANT, toolCalls=[{asked}], textContent={text}, "
        "metadata={role=ASSISTANT, finishReason=STOP, messageType=ASSISTANT}]"
    )


def results(**texts):
    given = ", ".join(f"ToolResponse[id={i}, name=t, responseData={t}]" for i, t in texts.items())
    return f"ToolResponseMessage{{responses=[{given}], messageType=TOOL, metadata={{}}}}"


def dump(question, messages):
    listed = f"[{', '.join(messages)}]"
    return f"input={question}; messages={listed[:1000] + CUT if len(listed) > 1000 else listed}; "


def react(question, asking, gave, answer, history=()):
    """One round of tools, and then the answer."""
    said = [*history, user(question), asking, gave, assistant(answer)]
    states = [dump(question, said[: len(history) + count]) for count in (1, 2, 3, 4)]

    def part(name, start, end, parent, before, after):
        attributes = {"gen_ai.prompt": states[before], "gen_ai.completion": states[after]}
        return span(f"spring.ai.alibaba.graph.{name}", start, end, parent, attributes, **BOOT)

    graph = part("graph-execution", 0, 90, None, 0, 3)
    first = part("node._AGENT_MODEL_", 1, 30, graph, 0, 1)
    tools = part("node._AGENT_TOOL_", 31, 40, graph, 1, 2)
    last = part("node._AGENT_MODEL_", 41, 89, graph, 2, 3)
    client = span("spring_ai chat_client", 2, 29, first, {"spring.ai.kind": "chat_client"}, **BOOT)
    return (
        *(tools, graph, first, last, client),
        chat(3, 28, client, tokens=100, **BOOT),
        chat(42, 88, last, tokens=250, more={"gen_ai.completion": answer}, **BOOT),
    )


ORDER = assistant("null", ("c1", "get_order", {"id": "A1]; x=1"}))


def test_a_react_agent_with_one_tool_that_throws():
    asking = assistant("", ("c1", "get_order", {"ids": [1, 2]}), ("c2", "refund", {}))
    gave = results(c1='[{"state": "已发货"}]', c2="Connection refused")
    turn = turn_of(*react("it's late; why=?", asking, gave, "已发货, it's [fine]."))
    assert (turn.output, turn.error) == ("已发货, it's [fine].", None)
    assert [(c.name, c.arguments, c.ok, c.error) for c in turn.tool_calls] == [
        ("get_order", {"ids": [1, 2]}, True, None),
        ("refund", {}, False, "Connection refused"),
    ]
    assert {call.asked_by for call in turn.tool_calls} == {turn.calls[0].span_id}
    assert [call.input_tokens for call in turn.calls] == [100, 250]


def test_a_state_that_was_cut_loses_only_what_no_other_span_has():
    answer = "很长。" * 500
    turn = turn_of(*react("Where is A1?", ORDER, results(c1=json.dumps("x" * 2000)), answer))
    assert (turn.input, turn.output, turn.shows_tools) == ("Where is A1?", answer, True)
    assert [(c.arguments, c.result, c.ok) for c in turn.tool_calls] == [
        ({"id": "A1]; x=1"}, None, None)
    ]


def test_after_a_long_history_the_calls_are_unknown_and_not_the_old_ones():
    history = user("Hi"), ORDER, results(c1='"old"'), assistant("a" * 900)
    trace = read(*react("And A2?", ORDER, results(c1='"new"'), "Shipped.", history))
    (turn,) = trace.turns
    assert (turn.input, turn.output, turn.shows_tools) == ("And A2?", "Shipped.", False)
    assert trace.model_dump()["tool_calls"] is None


def test_a_tool_with_a_span_of_its_own_counts_once():
    spans = react("Where is A1?", ORDER, results(c1='"ok"'), "Shipped.")
    own = tool("get_order", 32, 39, spans[0], {"id": "A1"})
    assert [call.span_id for call in turn_of(*spans, own).tool_calls] == [own.span_id]


def test_a_cut_anywhere_gives_no_wrong_text():
    whole = f"[{user('a, b')}, {ORDER}, {results(c1='[1], 2', c2='3')}, {assistant('done')}]"
    expected = read_java_messages(whole)
    assert [each["content"] for each in expected] == ["a, b", "", "[1], 2", "3", "done"]
    for end in random.Random(1).sample(range(len(whole)), 200):
        for found, right in zip(read_java_messages(whole[:end] + CUT), expected, strict=False):
            assert found["content"] in (None, right["content"])


@pytest.mark.parametrize(
    ("operation", "stated", "own"),
    [
        ("framework", [(1000, 20), (2100, 40)], [1000, 1100]),
        ("framework", [(1000, 20), (1100, 40)], [1000, 1100]),  # the application runs the loop
        ("execute_tool", [(1000, 20), (2100, 40)], [1000, 2100]),  # Spring AI 2
    ],
)
def test_running_totals(operation, stated, own):
    root = span("http post /chat", 0, 90, **BOOT)
    called = {OPERATION: operation, "spring.ai.kind": "tool_call"}
    calls = [
        chat(at, at + 9, root, tokens=read_, more={"gen_ai.usage.output_tokens": out}, **BOOT)
        for at, (read_, out) in zip((1, 50), stated, strict=True)
    ]
    tools = [span("tool_call t", at, at + 5, root, called, **BOOT) for at in (20, 30)]
    assert [call.input_tokens for call in turn_of(root, *calls, *tools).calls] == own


def test_a_streamed_tool_loop_nests_its_calls_and_each_ends_with_the_whole_total():
    called = {OPERATION: "framework", "spring.ai.kind": "tool_call"}
    spans = [around := span("http post /chat", 0, 90, **BOOT)]
    for at in (1, 30, 60):
        around = chat(at, 89, around, tokens=3300, more={"gen_ai.usage.output_tokens": 60}, **BOOT)
        spans += [around, span("tool_call t", at + 9, at + 15, around, called, **BOOT)]
    turn = turn_of(*spans[:-1])
    assert [(call.input_tokens, call.output_tokens) for call in turn.calls] == [(3300, 60)]
    assert len(turn.tool_calls) == 2


@pytest.mark.parametrize(
    ("result", "ok"), [('"no such order"', True), ("42", True), ("订单服务不可用", False)]
)
def test_a_result_that_is_not_json_is_an_exception(result, ok):
    called = {"spring.ai.kind": "tool_call", "spring.ai.tool.call.result": result}
    assert turn_of(span("tool_call t", 0, 1, None, called)).tool_calls[0].ok is ok


def test_a_rule_overrides_the_reading_of_plain_text():
    spans = react("Where is A1?", ORDER, results(c1="shipped"), "Shipped.")
    rules = {"tool_results": {"get_order": {"success": "*"}}}
    assert [turn_of(*spans, rules=each).tool_calls[0].ok for each in ({}, rules)] == [False, True]


def test_what_a_tool_does_is_inside_its_call():
    spans = react("Where is A1?", ORDER, results(c1="It has shipped"), "Shipped.")
    inner = chat(33, 38, spans[0], tokens=5, **BOOT)
    turn = turn_of(*spans, span("http get", 32, 33, spans[0], **BOOT), inner)
    assert [(call.name, call.ok) for call in turn.tool_calls] == [("get_order", True)]
    assert [call.in_tool for call in turn.find("model")] == [False, True, False]


def test_calls_without_ids_get_their_results_in_order():
    asking = assistant("", ("", "t", {"n": 1}), ("", "t", {"n": 2}))
    gave = results(A="1", B="2").replace("id=A", "id=").replace("id=B", "id=")
    turn = turn_of(*react("a=1; b=2; c=? 怎么算", asking, gave, "3"))
    assert turn.input == "a=1; b=2; c=? 怎么算"
    assert [(call.arguments["n"], call.result) for call in turn.tool_calls] == [(1, "1"), (2, "2")]


def test_a_stray_span_does_not_end_a_running_total():
    root = span("http post /chat", 0, 90, **BOOT)
    between = (
        span("tool_call t", 20, 30, root, {"spring.ai.kind": "tool_call"}, **BOOT),
        span("http get", 21, 29, root, **BOOT),
    )
    calls = [chat(at, at + 9, root, tokens=n, **BOOT) for at, n in ((1, 1000), (50, 2100))]
    assert [call.input_tokens for call in turn_of(root, *calls, *between).calls] == [1000, 1100]
