"""A wrong value is followed back to where it first appeared."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.diagnosis.planting import set_attribute
from spanjury_evaluator.diagnosis.advice import advise
from spanjury_evaluator.diagnosis.flow import has
from tests.diagnosis.talks import agent, diagnose, tool, user
from tests.metrics.builders import want

ASK, DONE = user("Refund my last order."), agent("It is refunded.")
LABELS = {
    "expected_tool_calls": [want("refund", card_id="card_1111")],
    "ignore_tools": ["get_cards"],
}


def cards(*ids, **arguments):
    colours = {"card_1111": "silver", "card_2222": "gold"}
    listed = [{"id": id_, "colour": colours[id_]} for id_ in ids]
    return tool("get_cards", json.dumps(listed), **arguments)


def refund(card):
    return tool("refund", "ok", card_id=card)


def test_the_wrong_one_of_two_is_the_models_choice():
    causes, scored = diagnose(
        ASK, cards("card_1111", "card_2222"), refund("card_2222"), DONE, **LABELS
    )
    assert causes == [("wrong_argument", "model", 4)]
    assert (scored.cause.module, scored.cause.certainty) == ("tool", "observed")
    assert scored.cause.evidence.endswith('Its prompt had "card_1111".')
    title, advice = advise("tool", "model", "wrong_argument", "Billing", scored.cause.facts)
    assert str(title) == "Wrong argument for refund"
    assert all(name in str(advice) for name in ("card_id", "refund", 'the prompt of "Billing"'))


def test_a_lookup_that_gave_only_the_wrong_id_is_named_with_the_model_as_runner_up():
    causes, scored = diagnose(ASK, cards("card_2222"), refund("card_2222"), DONE, **LABELS)
    assert causes == [("stale_value", "tool", 3), ("wrong_lookup", "model", 2)]
    assert (scored.cause.certainty, scored.cause.facts["tool"]) == ("inferred", "get_cards")
    assert [link.evidence.split()[0] for link in scored.cause.chain] == ["get_cards", "refund"]


def test_a_user_who_repeats_what_a_tool_said_is_not_its_origin():
    talk = ASK, cards("card_2222"), agent("To card_2222?"), user("Yes, card_2222.")
    assert diagnose(*talk, refund("card_2222"), DONE, **LABELS)[0][0] == ("stale_value", "tool", 3)


def test_a_lookup_that_was_asked_the_wrong_thing_passes_the_blame_on():
    labels = LABELS | {
        "expected_tool_calls": [want("get_cards", user_id="U-7001"), *LABELS["expected_tool_calls"]]
    }
    steps = cards("card_2222", user_id="U-7002"), refund("card_2222"), DONE
    assert diagnose(user("I am U-7002."), *steps, **labels)[0][0] == ("user_value", "user", 1)
    assert diagnose(user("I am U-7001, and no longer U-7002."), *steps, **labels)[0][0] == (
        "wrong_argument",
        "model",
        2,
    )


@pytest.mark.parametrize(
    ("said", "origin"),
    [
        ("Use card_2222.", "user"),
        ("用card_2222退", "user"),
        ("The gold one.", "user"),
        ("Not card_2222, but card_1111.", "model"),
        ("The silver one, not the gold.", "model"),
        ("Use card_22221.", "model"),
    ],
)
def test_what_the_user_asked_for_counts_against_no_module(said, origin):
    opening = ASK, cards("card_1111", "card_2222"), agent("Which card?")
    causes, scored = diagnose(*opening, user(said), refund("card_2222"), DONE, **LABELS)
    assert causes[0][1:] == (origin, 5 if origin == "user" else 6)
    assert scored.cause.counts_against == (None if origin == "user" else "tool")
    assert scored.verdicts["parameter_accuracy"].status == (
        "blocked" if origin == "user" else "fail"
    )


def test_another_spelling_of_the_users_value_is_the_models_fault():
    labels = {"expected_tool_calls": [want("ship", to="DE", order_id="ORD-1042")]}
    made = tool("ship", "ok", to="Germany", order_id="1042")
    assert diagnose(user("Ship 1042 to Germany."), made, DONE, **labels)[0][0][1] == "model"


def test_a_value_that_this_very_prompt_lacks_is_memory():
    talk = ASK, cards("card_1111"), agent("Shall I?"), user("Yes."), refund("card_9999"), DONE
    cut = set_attribute(6, "gen_ai.input.messages", json.dumps(user("Yes.")))
    for labels in (LABELS, {}):
        assert diagnose(*talk, edit=cut, **labels)[0][0] == ("lost_value", "memory", 6)
        assert diagnose(*talk, **labels)[0][0][1:] == ("model", 6)


def test_an_argument_that_changed_after_the_reply_is_the_codes_fault():
    edit = set_attribute(5, "gen_ai.tool.call.arguments", '{"card_id": "card_111"}')
    causes, _ = diagnose(ASK, cards("card_1111"), refund("card_1111"), DONE, edit=edit, **LABELS)
    assert causes == [("altered_argument", "code", 5)]


def test_a_refusal_that_an_earlier_call_brought_about_is_that_calls_fault():
    labels = [want("set_address", order_id="W-1001"), want("lock", order_id="W-1001")]
    locks = tool("lock", "ok", order_id="W-1001")
    refused = tool("set_address", "Error: a locked order cannot be changed", order_id="W-1001")
    causes, _ = diagnose(
        user("W-1001"), locks, refused, agent("Sorry."), expected_tool_calls=labels
    )
    assert causes[0] == ("wrong_order", "model", 2)


def test_a_call_that_was_never_made_is_put_in_the_turn_that_claimed_it():
    talk = ASK, agent("Shall I?"), user("Yes, go ahead."), agent("It has been refunded.")
    causes, scored = diagnose(*talk, user("Thanks."), agent("Goodbye."), **LABELS)
    assert (causes[0], scored.cause.turn) == (("tool_not_called", "model", 4), 2)
    assert diagnose(*talk[:3], **LABELS)[0][0] == ("ended_early", "user", 3)


def test_a_wrong_figure_is_put_in_the_turn_that_gave_it_and_comes_before_a_later_fault():
    counted = user("How many cards?"), cards("card_1111", "card_2222"), agent("You have 3.")
    later = ASK, refund("card_2222"), DONE
    causes, _ = diagnose(*counted, *later, expected_contains=["2"], **LABELS)
    assert causes == [("missing_content", "model", 4), ("wrong_argument", "model", 6)]


def test_a_refused_call_is_the_cause_if_the_expected_one_on_that_record_never_came():
    labels = {"expected_tool_calls": [want("modify", order_id="W-1001"), want("note")]}
    tried = tool("exchange", "Error: it is not delivered", order_id="W-1001")
    causes, _ = diagnose(user("W-1001"), tried, tool("note", "ok"), agent("Sorry."), **labels)
    assert causes[0] == ("wrong_tool", "model", 2)


def test_a_tool_that_the_model_was_not_offered_is_the_codes_fault():
    for name, cause in (("refund", "tool_not_called"), ("get_cards", "tool_not_offered")):
        assert diagnose(ASK, agent("No."), tools=[{"name": name}], **LABELS)[0][0][0] == cause


@pytest.mark.parametrize(
    ("found", "answer", "expected"),
    [
        ("Returns take 30 days.", "No idea.", ("missing_content", "model", 4)),
        ("Returns take 14 days.", "It takes 14 days.", ("stale_document", "retrieval", 3)),
        ("Shipping is free.", "No idea.", ("missed_knowledge", "retrieval", 3)),
        ("[]", "No idea.", ("empty_retrieval", "retrieval", 3)),
    ],
)
def test_missing_words_are_followed_to_the_search(found, answer, expected):
    talk = user("Returns?"), tool("search_docs", found, q="returns"), agent(answer)
    causes, scored = diagnose(*talk, expected_contains=["30 days"])
    assert causes[0] == expected
    assert ("at hand" in scored.cause.evidence) == (expected[1] == "model")


def test_words_that_never_reached_the_prompt_were_not_at_hand():
    talk = user("Returns?"), tool("search_docs", "It takes 30 days.", q="x"), agent("No idea.")
    edit = set_attribute(4, "gen_ai.input.messages", json.dumps(talk[0]))
    causes, scored = diagnose(*talk, edit=edit, expected_contains=["30 days"])
    assert (causes[0], scored.cause.module) == (("dropped_context", "code", 4), "retrieval")
    assert "at hand" not in scored.cause.evidence


def test_an_answer_with_a_search_on_offer_and_unused_is_a_planning_fault():
    labels = {"tools": [{"name": "search_docs"}], "expected_contains": ["30 days"]}
    causes, scored = diagnose(user("Returns?"), agent("Two weeks."), **labels)
    assert (causes[0], scored.cause.module) == (("no_retrieval", "model", 2), "planning")


@settings(max_examples=150, derandomize=True)
@given(st.integers(1, 10**12), st.integers(1, 9), st.sampled_from(["", "订单", "id: ", "#"]))
def test_only_whole_values_match(number, digit, before):
    value = str(number)
    assert has(f"{before}{value}.", value)
    assert not has(f"{before}{digit}{value} {value}{digit} {value}.{digit} {digit}.{value}", value)
    assert has(f"x {number:,} y", value) or number >= 10**9
