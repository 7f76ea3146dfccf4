import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_collector.records import Span, Telemetry
from spanjury_evaluator.domain.case import ExpectedCall
from spanjury_evaluator.domain.text import mentions
from spanjury_evaluator.domain.trace import Feedback, Step, ToolCall
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.rules import calls, matching
from spanjury_evaluator.metrics.rules.arguments import differing
from spanjury_evaluator.metrics.rules.identifiers import identifiers
from spanjury_evaluator.traces.rebuild import rebuild
from tests.metrics.builders import (
    call,
    case,
    chat,
    intent,
    route,
    says,
    score,
    search,
    trace,
    turn,
    want,
)


def verdict(name, labels, *actions, answer="answer"):
    return METRICS[name].score(labels, trace(turn(labels.user_input, answer, *actions)))


def calls_verdict(expected, *made, name="tool_call_accuracy", **labels):
    return verdict(name, case(expected_tool_calls=expected, **labels), chat(), *made)


@pytest.mark.parametrize(
    ("expected", "actual", "status"),
    [
        (2, 2.0, "pass"),
        (2, "2", "fail"),
        (1, True, "fail"),
        (9007199254740993, 9007199254740993, "pass"),
        (9007199254740993, 9007199254740992, "fail"),
        (9007199254740993, 9007199254740992.0, "fail"),
        ({"a": [1, {"b": 2}]}, {"a": [1.0, {"b": 2}]}, "pass"),
        ({"a": 1}, {"a": 1, "b": 2}, "fail"),
        ({"a": [1, 2]}, {"a": 1}, "fail"),
        ([1, 2], [2, 1], "fail"),
        ("hunter2", "[masked]", "unscored"),
        ("db://u:pw@host[1]", "db://u:[masked]@host[1]", "unscored"),
        ("db://u:pw@host", "db://u:[masked]@other", "fail"),
    ],
)
def test_arguments_compare_as_json(expected, actual, status):
    made = call("f", {"x": actual, "unlabelled": 0})
    assert calls_verdict([want("f", x=expected)], made).status == status


@given(st.lists(st.sets(st.integers(0, 3), min_size=1), max_size=4), st.data())
def test_calls_pass_exactly_when_some_assignment_fits(accepted, data):
    size = len(accepted)
    sent = data.draw(st.lists(st.integers(0, 3), min_size=size, max_size=size))
    expected = [{"name": "f", "accepted_arguments": {"x": sorted(values)}} for values in accepted]
    possible = any(all(map(set.__contains__, accepted, o)) for o in itertools.permutations(sent))
    found = calls_verdict(expected, *(call("f", {"x": x}) for x in sent))
    assert (found.status == "pass") == possible
    assert sum(row["expected"] is not None for row in found.detail["calls"]) == size


VALUES = st.sampled_from([1, 1.0, True, "", None, "a", "[masked]", [1], {"k": [1]}, {"k": 1}])
NAMES = st.sampled_from("xy")
WANTS = st.builds(
    ExpectedCall,
    name=st.just("f"),
    arguments=st.dictionaries(NAMES, VALUES),
    accepted_arguments=st.dictionaries(NAMES, st.lists(VALUES, max_size=2), max_size=1),
    optional_arguments=st.lists(NAMES, max_size=1).map(tuple),
)
MADE = st.builds(ToolCall, name=st.just("f"), arguments=st.dictionaries(NAMES, VALUES) | VALUES)


@settings(max_examples=300)
@given(st.lists(WANTS, min_size=1, max_size=3), st.lists(MADE, max_size=4))
def test_the_index_loses_no_match(wants, made):
    wants = [*wants, wants[0]]
    padded = made + [None] * (len(wants) - len(made))
    best = max(
        sum(c is not None and matching.fits(w, c) for w, c in zip(wants, order, strict=True))
        for order in itertools.permutations(padded, len(wants))
    )
    found = matching.match(wants, made)
    assert len(set(found.values())) == len(found) == best
    assert all(matching.fits(wants[e], made[i]) for i, e in found.items())


@pytest.mark.parametrize(
    ("label", "sent", "status"),
    [(int, int, "pass"), (int, str, "fail"), (bool, bool, "pass"), (bool, lambda n: True, "fail")],
)
def test_a_thousand_calls_take_a_few_comparisons_each(monkeypatch, label, sent, status):
    compared = []
    for module in (matching, calls):
        monkeypatch.setattr(module, "differing", lambda *a: compared.append(a) or differing(*a))
    wants = [want("f", shop="a", x=label(n)) for n in range(1000)]
    made = [call("f", {"shop": "a", "x": sent(n)}) for n in reversed(range(1000))]
    assert calls_verdict(wants, *made).status == status
    assert len(compared) < 12_000


def test_the_pairing_names_the_arguments_that_differ():
    found = calls_verdict(
        [want("f", a=1, b=2), want("g")],
        call("f", {"a": 0, "b": 0}, ok=False),
        call("f", {"a": 1, "b": "2"}),
        call("h", {}),
    )
    assert [(row["outcome"], row["name"], row["differs"]) for row in found.detail["calls"]] == [
        ("failed_attempt", "f", []),
        ("wrong_arguments", "f", ["b"]),
        ("extra", "h", []),
        ("missing", "g", []),
    ]
    assert found.reason == 'f got b="2" where 2 was expected.'


def test_a_nested_difference_is_named_by_its_path():
    made = call("book", {"legs": [{"no": "H1"}, {"no": "H3"}]})
    found = calls_verdict([want("book", legs=[{"no": "H1"}, {"no": "H2"}])], made)
    assert found.reason == 'book got legs[1].no="H3" where "H2" was expected.'


def test_order_counts_only_when_the_case_says_so():
    both, made = [want("f"), want("g")], (call("g", {}), call("f", {}))
    assert calls_verdict(both, *made).status == "pass"
    assert calls_verdict(both, *made, ordered_tool_calls=True).kind == "wrong_order"
    assert calls_verdict(both, *made[::-1], ordered_tool_calls=True).status == "pass"


def test_ignored_and_optional_are_left_out():
    expected = [{"name": "f", "arguments": {"a": 1}, "optional_arguments": ["a"]}, want("log")]
    assert calls_verdict(expected, call("f", {}), ignore_tools=["log"]).status == "pass"
    assert calls_verdict(expected, call("f", {"a": 2}), ignore_tools=["log"]).status == "fail"


def test_a_forbidden_call_that_only_a_mock_stopped_still_counts():
    assert calls_verdict([], call("wipe", {}, ok=False, mocked=True)).status == "fail"
    assert calls_verdict([], call("wipe", {}, ok=False)).status == "pass"


def test_what_the_trace_does_not_show_is_unscored():
    assert calls_verdict([want("f", a=1)], call("f")).status == "unscored"
    retried = call("f", {}, "busy", ok=None), call("f", {}, "done", ok=None)
    assert calls_verdict([want("f")], *retried).status == "unscored"
    assert calls_verdict([want("f")], retried[1], retried[1]).kind == "repeated_call"
    assert verdict("tool_success", case(), retried[1]).status == "unscored"
    only_http = turn("q", "a", traced=True, steps=[Step(span_id="1", name="POST")])
    for silent in (turn("q", "a"), only_http):
        for expected in ([], [want("f")]):
            labels = case(expected_tool_calls=expected)
            assert METRICS["tool_call_accuracy"].score(labels, trace(silent)).status == "unscored"


def test_shares_of_calls():
    made = call("f", {"a": 1}), call("f", {"a": 3}), call("g", {}, ok=False)
    wanted = [want("f", a=1), want("f", a=2)]
    assert calls_verdict(wanted, *made, name="parameter_accuracy").value == 0.5
    mocked = call("g", {}, ok=False, mocked=True)
    assert verdict("tool_success", case(), *made, mocked).value == pytest.approx(2 / 3)
    assert verdict("tool_success", case(), mocked).status == "not_applicable"


def test_a_loop_is_not_polling():
    waiting, ready = call("job", {"id": 1}, "waiting"), call("job", {"id": 1}, "ready")
    assert verdict("loop_free", case(), *[waiting] * 3).status == "fail"
    assert verdict("loop_free", case(), *[waiting] * 3, ready).status == "pass"


@pytest.mark.parametrize(
    ("labels", "seen", "expected"),
    [
        ({"expected_skill": "a"}, intent("x", skill="a"), ["pass", "pass", "pass"]),
        ({"expected_skill": "a"}, intent("x", skill="b"), ["fail", "fail", "fail"]),
        ({"expected_skill": "a"}, intent("x"), ["fail", "not_applicable", "fail"]),
        ({"expected_skill": None}, intent("x", skill="b"), ["fail", "fail", "not_applicable"]),
        ({"expected_skill": None}, intent("x"), ["pass", "not_applicable", "not_applicable"]),
        ({"expected_skill": "a"}, chat(), ["unscored"] * 3),
        ({}, intent("x", skill="b"), ["not_applicable"] * 3),
        (
            {"expected_skill": "a", "expected_intent": "x"},
            intent("X"),
            ["unscored", "not_applicable", "unscored"],
        ),
    ],
)
def test_intent_accuracy_precision_and_recall(labels, seen, expected):
    names = ("intent_accuracy", "intent_precision", "intent_recall")
    assert [verdict(name, case(**labels), seen).status for name in names] == expected


def test_intent_verdicts_feed_the_confusion_matrix():
    found = verdict("intent_recall", case(expected_skill="a"), intent("x", skill="b"))
    assert found.detail == {"expected": "a", "predicted": "b"}


def test_intents_are_a_set():
    labels = case(expected_intents=["a", "b"], dataset_type="MULTI_INTENT")
    assert verdict("multi_intent_recognition", labels, intent("b", "a")).status == "pass"
    assert verdict("multi_intent_recognition", labels, intent("a")).kind == "missed_intent"
    assert verdict("multi_intent_recognition", labels, intent("a", "b", "c")).status == "fail"


def test_fallback_and_the_decision_to_search():
    miss, hit = case(expected_route="SKILL_MISS"), case(expected_route="SKILL_HIT")
    assert verdict("fallback_accuracy", miss, route("SKILL_MISS")).status == "pass"
    assert verdict("fallback_accuracy", miss, intent("x", skill="a")).status == "fail"
    assert verdict("fallback_accuracy", hit, route("SKILL_MISS")).status == "not_applicable"
    name = "retrieval_decision_accuracy"
    assert verdict(name, miss, route("SKILL_MISS")).status == "fail"
    assert verdict(name, miss, chat()).status == "unscored"
    assert verdict(name, miss, route("SKILL_MISS"), call("search_docs")).status == "unscored"
    needless = verdict(name, hit, search(d="x"))
    assert (needless.status, needless.kind) == ("pass", "needless")


def test_recall_is_the_share_of_documents_found():
    labels = case(expected_document_ids=["a", "b"])
    assert verdict("retrieval_recall", labels, search(a="", c="")).value == 0.5
    assert verdict("retrieval_recall", labels, search(a=""), search(b="")).status == "pass"


def test_text_matches_whatever_its_case_and_width():
    labels = case(expected_contains=["jp", "7 days"], expected_not_contains=["ＲＥＦＵＮＤ"])
    assert verdict("expected_content", labels, answer="ＪＰ：７\u00a0Days").status == "pass"
    assert verdict("expected_content", labels, answer="JP 7 days refund").status == "fail"
    assert verdict("expected_content", labels, answer=None).status == "unscored"


def test_a_chain_is_checked_turn_by_turn_and_its_case_as_a_whole():
    chain = [says("a", expected_contains=["one"]), says("b", expected_contains=["one"])]
    labels = case(chain=chain, expected_contains=["one", "two"], expected_intent="first")
    session = trace(turn("a", "one", intent("first")), turn("b", "two", intent("second")))
    found = METRICS["expected_content"].score(labels, session)
    assert (found.turns, found.reason) == ({1: True, 2: False}, 'Turn 2: The answer lacks "one".')
    assert METRICS["intent_accuracy"].score(labels, session).status == "pass"


def test_a_recorded_session_may_have_more_turns_than_the_case():
    session = trace(turn("hi", "hello"), turn("A?", "one"), turn("hm", "yes"), turn("B?", "two"))
    one, two = {"expected_contains": ["one"]}, {"expected_contains": ["two"]}
    by_text = case(chain=[says("a?", **one), says("b?", **two)])
    by_number = case(chain=[says("x", turn_number=2, **one), says("y", turn_number=4, **two)])
    for labels in (by_text, by_number):
        assert METRICS["expected_content"].score(labels, session).turns == {2: True, 4: True}
    assert METRICS["expected_content"].score(by_text, trace(session.turns[1])).status == "unscored"


def test_retention_is_scored_on_the_turns_that_need_an_earlier_value():
    probe, filler = {"expected_contains": ["A1"]}, says("Hours?", expected_contains=["nine"])
    chain = ["Order A1.", says("Which?", **probe), filler, says("Again?", **probe)]
    answers = ["Noted.", "A1", "Nine.", "No idea."]
    for kind in ("LONG_CONVERSATION", "MULTI_TURN"):
        labels = case(chain=chain, dataset_type=kind)
        session = trace(*map(turn, labels.messages, answers))
        assert METRICS["short_term_retention"].score(labels, session).turns == {2: True, 4: False}


def test_satisfaction_is_the_share_of_positive_ratings():
    ratings = [Feedback(positive=True), Feedback(positive=False), Feedback(score=3)]
    found = METRICS["user_satisfaction"].score(case(), trace(turn("q", "a"), feedback=ratings))
    assert (found.status, found.value) == ("fail", 0.5)


@pytest.mark.parametrize(
    "name",
    ["ORD-1042", "E1042", "F_IC_QUERY_020", "deleteAllProducts", "sale_country_rule", "skuId",
     "1005007651467331", "1Z999AA10123", "spring.cache.ttl", "NullPointerException",
     "2116440e17706430209582423d0733", "550e8400-e29b-41d4-a716-446655440000", "/api/v2/orders"],
)  # fmt: skip
def test_identifiers_are_found_in_english_and_chinese(name):
    assert identifiers(f"Please see {name}.") == identifiers(f"请查看{name}的说明。") == [name]


def test_plain_names_count_where_the_text_marks_them():
    text = "错误码：4031，error 5002, call purge() or set `cache.ttl`"
    assert identifiers(text) == ["4031", "5002", "purge", "cache.ttl"]


def test_prose_has_no_identifiers():
    text = (
        "On 2024-05-20 at 10:30, e.g. the iPhone 15 (GPT-4o, COVID-19, mid-2015) cost USD1200, or "
        "1,299.50; YouTube and McDonald's used 5kWh, 2000000 in the 1990s, 720x1280, _really_."
    )
    assert identifiers(text) == []


def test_identifiers_must_come_from_a_source():
    def status(answer, *actions):
        return verdict(
            "grounded_identifiers", case("订单ＡＢ１２３"), *actions, answer=answer
        ).status

    result = call("lookup", {"id": "ZZ999"}, '{"code":"E1042","phone":"400-123-4567"}')
    assert status("AB123 的错误是 e1042，电话4001234567", result) == "pass"
    assert status("错误码：1042", result) == "pass"
    assert status("错误是E104", result) == status("订单ZZ999", result) == "fail"
    assert status("错误是E104") == status("错误是E104", call("lookup", {}, None)) == "unscored"
    many = " ".join(f"ID{number:04}" for number in range(50))
    assert status(many, call("list", {}, many)) == "pass"
    assert status(f"{many} ID0050", call("list", {}, many)) == "fail"
    assert status("错误是E104", chat()) == "unscored"
    assert status("没有问题", result) == "not_applicable"


def test_a_value_is_mentioned_only_whole():
    assert [mentions(text, "A1") for text in ("a1", "订单a1。", "a12", "ba1 a1")] == [1, 1, 0, 1]


def test_an_identifier_from_the_system_prompt_is_not_invented():
    def status(prompt):
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Help?"}]
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(messages),
            "gen_ai.output.messages": json.dumps(
                [{"role": "assistant", "content": "Use HD-4410."}]
            ),
        }
        span = Span("1" * 32, "2" * 16, "", "chat", 0, 1, attributes)
        return METRICS["grounded_identifiers"].score(case(), rebuild("s", Telemetry([span]))).status

    assert (status("Our form is HD-4410."), status("Be brief.")) == ("pass", "fail")


@pytest.mark.parametrize(
    ("label", "answer", "found"),
    [
        ("7 days", "It takes 17 days.", False),
        ("7 days", "It takes 0.7 days.", False),
        ("7 days", "It takes 3-7 days, or 17 days.", True),
        ("7天", "需要17天", False),
        ("7天", "支持７天无理由", True),
        ("七天", "需要十七天", False),
        ("1000", "It costs 1000.00.", True),
        ("1000", "It costs $1,000.", True),
        ("1,000", "It costs 1000 euros", True),
        ("1000", "It costs 1000.50 or 10000 or 21,000 or 1,000,000", False),
        ("200", "有100，200两种", True),
        ("12.5", "It is 12.50", True),
        ("12.5", "It is 12.55", False),
        ("3.10", "Python 3.1", False),
        ("5", "The balance is -5", False),
        ("9:00", "Opens at 09:00", True),
        ("A1001", "Order A10012", False),
        ("ship", "Shipped", True),
    ],
)
def test_numbers_match_whole(label, answer, found):
    said = turn("q", answer)
    assert (score(case(expected_contains=[label]), said).status == "pass") == found
    assert (score(case(expected_not_contains=[label]), said).status == "fail") == found


@given(st.integers(0, 2000), st.integers(0, 2000), st.sampled_from(["{}", "{:,}", "{:,.2f}"]))
def test_a_number_matches_only_its_own_value(expected, said, form):
    answer = turn("q", f"It costs ${form.format(said)}.")
    for number in (expected, said):
        scored = score(case(expected_contains=[str(number)]), answer)
        assert (scored.status == "pass") == (number == said)
