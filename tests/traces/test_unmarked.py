"""Agents with no attribute or rule of ours."""

import pytest

from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.metrics.rules.identifiers import grounded_identifiers
from tests.traces.spans import agent, asks, chat, gives, read, says, span, step, tool, turn_of

ROOT = agent(0, 100, question="Q", answer="Call 4008205566.")
LANGCHAIN = "opentelemetry.instrumentation.genai.langchain"


def node(name, start, end, output):
    return span(
        name, start, end, ROOT, {"openinference.span.kind": "CHAIN", "output.value": output}
    )


@pytest.mark.parametrize(
    "reply",
    [
        '{"intent": "refund"}',
        '```json\n{"意图": "refund"}\n```',
        asks(("1", "Intent", {"intents": ["refund"]})),
    ],
)
def test_a_reply_that_names_the_intent_is_perception(reply):
    classifier = chat(1, 11, ROOT, "Q", reply)
    turn = turn_of(ROOT, classifier, chat(20, 50, ROOT, "Q", "A"))
    assert (turn.perception.intents, turn.perception.span_id) == (("refund",), classifier.span_id)
    assert turn.perception.inferred
    assert (turn.module_ms["perception"], turn.tool_calls) == (10, ())


def test_the_agents_intents_can_be_renamed_with_no_span_named():
    reply = chat(1, 9, ROOT, "Q", '{"intent": "refund"}')
    turn = turn_of(ROOT, reply, rules={"intent": {"values": {"refund": "退款"}}})
    assert turn.perception.intents == ("退款",)


def test_a_graphs_state_counts_before_the_reply():
    classify = node("classify", 1, 12, {"intent": "other"})
    guess = chat(2, 11, classify, "Q", '{"intent": "refund"}')
    turn = turn_of(ROOT, classify, guess, node("write", 20, 50, {"intent": "other", "answer": "A"}))
    assert (turn.perception.intents, turn.perception.span_id) == (("other",), classify.span_id)


def test_a_tools_argument_is_no_intent_and_a_lone_call_still_answers():
    assert (
        turn_of(ROOT, chat(1, 9, ROOT, "Q", asks(("1", "pay", {"intent": "x"})))).perception is None
    )
    lone = turn_of(ROOT, chat(1, 9, ROOT, "Q", '{"intent": "refund", "reply": "A"}'))
    assert lone.calls[0].module == "generation"


@pytest.mark.parametrize(
    ("result", "ok"),
    [
        ("Error: ConnectionError('down')\n Please fix your mistakes.", False),
        ("An error occurred while running the tool. Please try again. Error: down", False),
        ("Error E42 means that the filter is blocked", None),
    ],
)
def test_a_failure_that_only_the_messages_show(result, ok):
    wish = asks(("1", "look", {}))
    second = chat(20, 30, ROOT, [says("user", "Q"), wish, gives("1", result)], "A")
    (call,) = turn_of(ROOT, chat(1, 9, ROOT, "Q", wish), second).tool_calls
    assert (call.ok, call.error or call.result) == (ok, result)


def test_structured_output_from_the_official_langchain_instrumentor():
    wish = asks(("1", "Count", {"n": 4}))
    root = agent(0, 9, question='{"question": "Q"}', answer=wish, scope=LANGCHAIN)
    turn = turn_of(root, chat(1, 8, root, "Answer this: Q", wish, scope=LANGCHAIN))
    assert (turn.input, turn.output, turn.tool_calls) == ("Q", '{"n":4}', ())


FACT, ASKED = says("system", "Our number is 4008205566."), says("user", "Q")


@pytest.mark.parametrize(
    "memory", [[], [step("memory", 0, 1, ROOT, {"spanjury.memory.context": ""})]]
)
@pytest.mark.parametrize(
    ("prompts", "status"),
    [
        ([[FACT, ASKED]], "pass"),
        ([[ASKED, FACT]], "pass"),
        ([[ASKED], [FACT, ASKED], [ASKED]], "pass"),
        ([[ASKED]], "fail"),
    ],
)
def test_a_fact_in_a_system_prompt_is_not_invented(prompts, status, memory):
    calls = [chat(10 * n + 2, 10 * n + 9, ROOT, prompt, "A") for n, prompt in enumerate(prompts)]
    assert grounded_identifiers(Case(user_input="Q"), read(ROOT, *calls, *memory)).status == status


def test_tool_spans_alone_do_not_show_that_no_model_ran():
    assert read(ROOT, tool("look", 1, 2, ROOT)).model_calls is None
    assert read(ROOT, step("generation", 1, 2, ROOT)).model_calls == 0


def test_a_servers_reason_wins_over_the_clients_error_type():
    client = tool("look", 1, 9, ROOT, more={"error.type": "tool_error"}, scope="client")
    server = tool("look", 2, 8, client, status="Error", status_message="no such order", scope="mcp")
    assert [call.error for call in turn_of(ROOT, client, server).tool_calls] == ["no such order"]
