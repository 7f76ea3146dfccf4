"""Masking changes no verdict, and no result keeps a secret."""

import asyncio

import pytest

from spanjury.masking import mask_values, without_digests
from spanjury_evaluator.diagnosis.results import finish
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import CaseResult
from tests.metrics.builders import call, case, chat, trace, turn, want

ADDRESS, OTHER = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48", "0xdAC17F958D2ee523a2206206994597C1"
LONG = "q7" * 100


def finished(labels, session, profile=None):
    pending = CaseResult(id="c", position=0, case=labels)
    return asyncio.run(finish(pending, session, Scorer(profile=profile), Prices()))


@pytest.fixture(params=[lambda value: value, mask_values], ids=["by another SDK", "by ours"])
def sent(request):
    return request.param


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("token", ADDRESS, OTHER),
        ("cookie", "peanut", "walnut"),
        ("password", 123456, 654321),
        ("api_key", LONG, LONG + "x"),
        ("url", "db://app:first1@host", "db://app:other2@host"),
        ("headers", {"Authorization": "Bearer abc123def"}, {"Authorization": "Bearer abc123xyz"}),
    ],
)
def test_masked_arguments_are_compared_and_never_shown(name, right, wrong, sent):
    labels = case(expected_tool_calls=[want("use", **{name: right})])
    for given, status in ((right, "pass"), (wrong, "fail")):
        result = finished(labels, trace(turn("q", "Done.", call("use", sent({name: given})))))
        assert result.status == status
        assert finished(result.case, result.trace).status == status  # scored again, as stored
        stored = result.model_dump_json()
        hidden = ("0xA0", "0xdAC", "nut", "123456", "654321", "q7q7", "first1", "other2", "abc123")
        assert [secret for secret in hidden if secret in stored] == []


def test_an_argument_masked_with_another_key_is_neither_right_nor_wrong():
    labels = case(expected_tool_calls=[want("order", cookie="peanut", count=1)])
    for count, status in ((1, "unscored"), (2, "fail")):
        made = call("order", {"cookie": "[masked]~aaaabbbbbbbbbb", "count": count})
        assert finished(labels, trace(turn("q", "Done.", made))).status == status


@pytest.mark.parametrize(
    ("result", "answer", "status"),
    [
        ("RMA-204817", "Your number is RMA-204817.", "pass"),
        ("RMA-204817", "Your number is RMA-999999.", "fail"),
        ("Approved as RMA-204817", "Your number is RMA-204817.", "pass"),
    ],
)
def test_an_identifier_under_a_telling_name_is_still_a_source(result, answer, status, sent):
    returned = call("open_return", {}, sent(f'{{"return_authorization": "{result}"}}'))
    session = trace(turn("Return it.", answer, returned, chat()))
    assert finished(case("Return it."), session, "production").status == status


def test_different_masked_values_make_no_loop_and_equal_ones_do(sent):
    def status(*cookies, hide=sent):
        calls = [call("order", hide({"cookie": cookie})) for cookie in cookies]
        return finished(case(), trace(turn("q", "Done.", *calls)), "production").status

    assert (status("a", "b", "c", "d"), status("a", "a", "a")) == ("pass", "fail")
    assert status("a", "b", "c", hide=lambda _: {"cookie": "[masked]"}) == "pass"


def test_a_password_that_the_user_typed_is_kept_nowhere(sent):
    text = "Log in, my password is hunter22."
    labels = case(text, expected_not_contains=["hunter22"])
    session = trace(turn(sent(text), "I used hunter22!", call("login", {"pw": "hunter22"})))
    result = finished(labels, session)
    assert (result.status, result.cause.kind) == ("fail", "forbidden_content")
    assert "hunter22" not in result.model_dump_json()
    assert without_digests(result.case.user_input) == "Log in, my password is [masked]."
    assert finished(result.case, result.trace).status == "fail"


def test_a_masked_answer_is_not_taken_to_be_free_of_what_it_must_not_have():
    labels, answer = case(expected_not_contains=["sk-"]), "Use sk-" + "a1" * 12
    leaked = finished(labels, trace(turn("q", answer)))
    again = asyncio.run(finish(leaked, leaked.trace, Scorer(), Prices()))
    assert (leaked.status, again.status, again.cause) == ("fail", "fail", leaked.cause)
    assert finished(labels, trace(turn("q", mask_values(answer)))).status == "unscored"
