"""Which module is named, and that no other module pays for its fault."""

import pytest

from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.trace import Load, Step
from spanjury_evaluator.metrics.catalog import METRICS
from tests.metrics.builders import (
    call,
    case,
    chat,
    intent,
    memory,
    route,
    says,
    score,
    search,
    statuses,
    turn,
    want,
)

ASK = "Where is order A1?"
ORDER = case(
    ASK,
    expected_intent="order",
    expected_skill="orders",
    expected_route="SKILL_HIT",
    expected_tool_calls=[want("get_order", id="A1")],
    expected_contains=["shipped"],
)
SEES, HIT = intent("order", skill="orders"), route("SKILL_HIT")
GETS = call("get_order", {"id": "A1"}, "shipped")
BREAKS = call("get_order", {"id": "A1"}, "ConnectionError: db down", ok=False)

POLICY = case(
    "Returns?", expected_route="SKILL_MISS", expected_document_ids=["d1"], expected_contains=["30"]
)
MISS = route("SKILL_MISS")


def named(scored):
    """The cause, after checking that only its own module has a failure that counts."""
    cause = scored.cause
    counted = (n for n, v in scored.verdicts.items() if v.status == "fail" and not v.upstream)
    assert scored.status == "fail"
    assert {METRICS[name].module for name in counted} <= {None, cause.module}
    return cause.module, cause.kind, cause.span_id


@pytest.mark.parametrize(
    ("labels", "actions", "expected"),
    [
        (ORDER, [intent("faq"), MISS, search()], ("perception", "wrong_intent", "perception-0")),
        (ORDER, [intent("order", skill="x"), HIT], ("perception", "wrong_skill", "perception-0")),
        (ORDER, [SEES, MISS, search()], ("planning", "wrong_route", "planning-0")),
        (ORDER, [SEES, HIT, call("refund", {})], ("planning", "wrong_tool", "planning-0")),
        (ORDER, [SEES, HIT], ("planning", "tool_not_called", "planning-0")),
        (ORDER, [SEES, HIT, call("get_order", {"id": "1"})], ("tool", "wrong_argument", "tool-0")),
        (ORDER, [SEES, HIT, BREAKS, BREAKS], ("tool", "call_failed", "tool-0")),
        (ORDER, [SEES, HIT, GETS, GETS], ("tool", "repeated_call", "tool-1")),
        (ORDER, [SEES, HIT, GETS], ("generation", "missing_content", "generation-0")),
        (POLICY, [MISS], ("planning", "no_retrieval", "planning-0")),
        (POLICY, [MISS, search(d2="x")], ("retrieval", "missed_documents", "retrieval-0")),
        (POLICY, [MISS, search()], ("retrieval", "empty_retrieval", "retrieval-0")),
        (POLICY, [MISS, search(ok=False)], ("retrieval", "retrieval_failed", "retrieval-0")),
        (POLICY, [MISS, search(d1="thirty")], ("generation", "missing_content", "generation-0")),
    ],
)
def test_each_fault_names_its_module(labels, actions, expected):
    assert named(score(labels, turn(labels.user_input, "Sorry.", *actions, chat()))) == expected


@pytest.mark.parametrize("calls", [[GETS], [BREAKS, GETS]])
def test_a_healthy_or_recovered_run_has_no_cause(calls):
    scored = score(ORDER, turn(ASK, "It has shipped.", SEES, HIT, *calls, chat()))
    assert (scored.status, scored.cause, scored.lucky) == ("pass", None, None)
    assert statuses(scored, "tool_success") == ["fail" if BREAKS in calls else "pass"]


def test_a_failure_that_was_retried_does_not_take_the_blame_for_the_answer():
    scored = score(ORDER, turn(ASK, "No idea.", SEES, HIT, BREAKS, GETS, chat()))
    assert scored.cause.module == "generation"
    assert statuses(scored, "tool_success") == ["fail"]


def test_what_a_failed_call_left_undone_is_not_a_planning_fault():
    labels = case(ASK, expected_tool_calls=[want("get_order", id="A1"), want("refund")])
    scored = score(labels, turn(ASK, "Sorry.", chat(), BREAKS, call("escalate", {}), chat()))
    assert named(scored) == ("tool", "call_failed", "tool-0")
    assert statuses(scored, "tool_decision_accuracy") == ["blocked"]


def test_a_server_that_did_not_load_explains_the_missing_call():
    loads = [Load(span_id="load", kind="mcp", name="shop", ok=False)]
    scored = score(ORDER, turn(ASK, "Sorry.", SEES, HIT, chat()), loads=loads)
    assert named(scored) == ("tool", "load_failed", "load")
    assert scored.verdicts["mcp_load_success"].value == 0


FIRST = turn("My order is A1.", "Noted.", memory(""), chat())
LATER = "Where is it?"
FOLLOW_UP = case(
    chain=[
        FIRST.input,
        says(
            LATER,
            expected_intent="order",
            expected_route="SKILL_HIT",
            expected_tool_calls=[want("get_order", id="A1")],
            expected_contains=["shipped"],
        ),
    ]
)
SYMPTOMS = {
    "wrong argument": ([SEES, HIT, call("get_order", {"id": "A12"})], "tool"),
    "no argument": ([SEES, HIT, call("get_order", {}, "id is required", ok=False)], "tool"),
    "asks again": ([SEES, route("CLARIFY")], "planning"),
    "no call": ([SEES, HIT], "planning"),
    "another route": ([SEES, MISS, search(d2="x")], "planning"),
    "another intent": ([intent("unclear"), route("CLARIFY")], "perception"),
}
SHOWN_BY = {
    "span": lambda text: ([memory(text)], {}),
    "model input": lambda text: ([], {"history": f"You are a clerk. {text} {LATER}"}),
    "turn count": lambda text: ([memory(turns=int("A1." in text))], {}),
}


@pytest.mark.parametrize("shown_by", SHOWN_BY)
@pytest.mark.parametrize("symptom", SYMPTOMS)
def test_lost_memory_is_told_from_what_it_looks_like(symptom, shown_by):
    actions, otherwise = SYMPTOMS[symptom]
    # What one prompt lacks does not show what the classifier was given.
    lost = otherwise if (symptom, shown_by) == ("another intent", "model input") else "memory"
    for context, module in (("Order A12 is another's.", lost), (FIRST.input, otherwise)):
        before, fields = SHOWN_BY[shown_by](context)
        later = turn(LATER, "Sorry.", *before, *actions, chat(), **fields)
        scored = score(FOLLOW_UP, FIRST, later)
        assert (named(scored)[0], scored.cause.turn) == (module, 2)
        if module == "memory":
            assert '"A1" was said in turn 1' in scored.cause.evidence
            assert statuses(scored, "short_term_retention", "parameter_accuracy") == [
                "fail",
                "blocked",
            ]


@pytest.mark.parametrize("symptom", ["another intent", "another route"])
def test_memory_cannot_explain_what_went_wrong_before_it_ran(symptom):
    actions, module = SYMPTOMS[symptom]
    later = turn(LATER, "Sorry.", *actions, memory(""), chat())
    assert named(score(FOLLOW_UP, FIRST, later))[0] == module


def test_with_no_view_of_memory_a_wrong_argument_is_not_pinned_on_the_tool():
    first = turn(FIRST.input, "Noted.", chat())
    scored = score(FOLLOW_UP, first, turn(LATER, "Sorry.", *SYMPTOMS["wrong argument"][0], chat()))
    assert (scored.cause.module, scored.cause.kind) == ("unknown", "memory_unseen")
    assert statuses(scored, "short_term_retention", "parameter_accuracy") == ["fail", "blocked"]
    assert "spanjury.memory.context" in scored.cause.evidence


@pytest.mark.parametrize(
    ("context", "module"),
    [
        ("", "memory"),
        ("用户：谢谢", "memory"),
        ("我住在日本 谢谢", "tool"),
        ("国家=日本", "unknown"),
    ],
)
def test_a_fact_that_the_label_puts_in_other_words(context, module):
    probe = says("能买吗", expected_tool_calls=[want("check", to="JP")])
    earlier = [turn(text, "好的", chat()) for text in ("我住在日本", "谢谢")]
    later = turn("能买吗", "能", memory(context), call("check", {"to": "US"}), chat())
    assert named(score(case(chain=["我住在日本", "谢谢", probe]), *earlier, later))[0] == module


def test_a_forgotten_answer_is_memory_and_an_ignored_one_is_generation():
    labels = case(chain=["I am Mei.", says("Who am I?", expected_contains=["mei"])])
    first = turn("I am Mei.", "Hello.", memory(""), chat())
    for context, module in (("user: hello", "memory"), ("name=Mei", "generation")):
        later = turn("Who am I?", "No idea.", memory(context), chat())
        assert named(score(labels, first, later))[0] == module


def test_a_word_that_a_tool_should_supply_is_not_missed_from_memory():
    labels = case(
        chain=[
            ASK,
            says(
                "And B2?",
                expected_tool_calls=[want("get_order", id="B2")],
                expected_contains=["shipped"],
            ),
        ]
    )
    first = turn(ASK, "It has shipped.", memory(""), GETS)
    later = turn("And B2?", "Not found.", memory("order=A1"), call("get_order", {"id": "2"}))
    assert named(score(labels, first, later))[:2] == ("tool", "wrong_argument")


def test_a_slip_that_its_turn_recovered_from_gives_way_to_a_later_fault():
    opening = says(FIRST.input, expected_intent="note", expected_contains=["noted"])
    labels = case(chain=[opening, FOLLOW_UP.conversation_chain[1]])
    first = turn(FIRST.input, "Noted.", intent("chat"), chat())
    scored = score(labels, first, turn(LATER, "Which?", memory(""), SEES, route("CLARIFY")))
    assert (scored.cause.module, scored.cause.turn) == ("memory", 2)
    assert statuses(scored, "intent_accuracy", "routing_accuracy") == ["fail", "blocked"]


def test_a_crash_belongs_to_the_deepest_failing_span():
    steps = [
        Step(span_id="a", name="plan", module="planning", error="KeyError: 'x'", duration_ms=9),
        Step(span_id="b", parent_id="a", depth=1, name="recall", module="memory", error="'x'"),
    ]
    scored = score(ORDER, turn(ASK, None, error="KeyError: 'x'", steps=steps, traced=True))
    assert named(scored) == ("memory", "crash", "b")
    assert scored.cause.evidence == "The agent crashed in recall: KeyError: 'x'."


def test_a_crash_is_not_blamed_on_a_failure_that_the_agent_got_over():
    actions = [SEES, HIT, BREAKS, GETS]
    scored = score(ORDER, turn(ASK, None, *actions, chat("Overloaded"), error="Overloaded"))
    assert (scored.cause.module, scored.cause.span_id) == ("generation", "generation-0")
    assert score(ORDER, turn(ASK, None, *actions, error="TypeError: x")).cause.module == "unknown"


def test_a_crash_for_want_of_a_forgotten_value_is_memory():
    raises = call("get_order", {"id": None}, "ValueError: no id", ok=False)
    later = turn(LATER, None, memory(""), SEES, HIT, raises, error="ValueError: no id")
    assert named(score(FOLLOW_UP, FIRST, later))[0] == "memory"


def test_a_time_out_fails_even_where_its_trace_is_not_whole():
    scored = score(ORDER, turn(ASK, None, error="Timed out after 120 s"), complete=False)
    assert named(scored)[:2] == ("unknown", "timeout")


@pytest.mark.parametrize(
    ("actions", "asks_for"),
    [
        ([], "spans"),
        ([search(d2="x"), chat()], "expectedDocumentIds"),
        ([call("get_order", {"id": "A2"}), chat()], "expectedToolCalls"),
        ([intent("chat"), chat()], "expectedRoute"),
    ],
)
def test_unknown_says_what_would_settle_it(actions, asks_for):
    scored = score(case(ASK, expected_contains=["shipped"]), turn(ASK, "No.", *actions))
    assert named(scored)[0] == "unknown"
    assert asks_for in scored.cause.evidence


def test_words_in_a_tool_result_clear_everything_upstream_without_labels():
    escaped = call("get_order", {}, '{"status": "\\u5df2\\u53d1\\u8d27"}')
    scored = score(case(ASK, expected_contains=["已发货"]), turn(ASK, "不知道", escaped, chat()))
    assert named(scored)[0] == "generation"


def test_expected_knowledge_names_retrieval_with_no_judge():
    labels = case(expected_knowledge=["Returns take 30 days."], expected_contains=["30 days"])
    scored = score(labels, turn("question", "No idea.", search(d2="Shipping is free."), chat()))
    assert named(scored) == ("retrieval", "missed_knowledge", "retrieval-0")


def test_the_primary_metric_is_not_blocked_but_says_where_its_failure_came_from():
    scored = score(ORDER, turn(ASK, "Sorry.", intent("faq"), MISS), scorer=Scorer("TOOL"))
    verdict = scored.verdicts["tool_call_accuracy"]
    assert (verdict.status, verdict.upstream) == ("fail", "perception")
    assert named(scored)[0] == "perception"


def test_a_pass_in_spite_of_a_fault_is_lucky():
    scored = score(ORDER, turn(ASK, "Shipped.", intent("faq"), HIT, GETS), scorer=Scorer("TOOL"))
    assert (scored.status, scored.cause, scored.lucky.module) == ("pass", None, "perception")


def test_a_failed_call_is_not_the_cause_when_another_returned_the_missing_words():
    labels, side = case(ASK, expected_contains=["shipped"]), call("notify", {}, "503", ok=False)
    assert score(labels, turn(ASK, "No.", side, GETS, chat())).cause.module == "generation"
    assert named(score(labels, turn(ASK, "No.", BREAKS, chat())))[0] == "tool"


def test_a_forgetful_agent_with_no_memory_span_is_asked_for_one():
    labels = case(chain=["我叫张三", says("我叫什么？", expected_contains=["张三"])])
    turns = [turn(text, "不知道", intent("闲聊"), chat()) for text in labels.messages]
    cause = score(labels, *turns).cause
    assert (cause.kind, "expectedRoute" in cause.evidence) == ("memory_unseen", False)


def test_words_that_a_whole_conversation_must_have_can_pass_retention_too():
    labels = case(chain=["I am Mei.", "Who am I?"], expected_contains=["Mei"])
    for answer, status in (("Mei.", "pass"), ("No idea.", "fail")):
        turns = turn("I am Mei.", "Hello.", chat()), turn("Who am I?", answer, chat())
        assert statuses(score(labels, *turns), "short_term_retention") == [status]


def test_a_right_intent_clears_an_agent_that_has_no_planner():
    labels = case("Hi", expected_intent="chat", expected_contains=["hello"])
    assert named(score(labels, turn("Hi", "Eh?", intent("chat"), chat())))[0] == "generation"


def test_planning_is_named_with_a_doubt_where_the_intent_was_not_seen():
    assert "spanjury.intents" in score(ORDER, turn(ASK, "Sorry.", chat())).cause.evidence


def test_the_evidence_tells_of_a_crash_that_followed_the_fault():
    actions = SEES, HIT, call("get_order", {"id": "1"}), chat("Overloaded")
    cause = score(ORDER, turn(ASK, None, *actions, error="Overloaded")).cause
    assert (cause.kind, cause.evidence.endswith("Overloaded.")) == ("wrong_argument", True)
    cause = score(ORDER, turn(ASK, None, SEES, HIT, BREAKS, error="ConnectionError: db down")).cause
    assert (cause.module, cause.kind) == ("tool", "crash")
