"""A retry undoes nothing that the agent did."""

import time

import pytest
from openai import OpenAI

import spanjury
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.runs.tasks import rescore
from tests.scripted_model import error, scripted_model

PAY_BACK = {"name": "pay_back", "arguments": {"amount": 90}}


@spanjury.tool
def pay_back(amount):
    return "ok"


@spanjury.tool
def close_account():
    raise ConnectionError("no reply")  # the account may be closed all the same


@pytest.mark.parametrize(
    ("first", "status"),
    [
        (lambda: None, "pass"),
        (lambda: pay_back(90), "pass"),
        (lambda: pay_back(9000), "fail"),
        (lambda: [pay_back(90), pay_back(90)], "fail"),
        (close_account, "fail"),
    ],
    ids=["nothing", "the right call", "a wrong call", "a repeat", "a forbidden call"],
)
def test_the_calls_of_an_earlier_attempt_count(replay, store, first, status):
    attempts = []

    def agent(text):
        attempts.append(time.time_ns())
        if len(attempts) == 1:
            first()
            raise ConnectionResetError
        return pay_back(90)

    run = replay(agent, {"userInput": "90 back", "expectedToolCalls": [PAY_BACK]})
    [result] = run.cases
    assert (result.status, result.retries) == (status, 1)
    assert result.trace.turns[0].start_ns > attempts[0]
    assert rescore(store, run.id, {}, Settings()).cases[0].status == status


@pytest.mark.parametrize(("status", "retries"), [(429, 1), (500, 1), (400, 0)])
def test_a_case_that_the_provider_failed_is_played_again(replay, status, retries):
    with scripted_model(lambda request: "hi" if request.number else error(status, "no")) as model:
        client = OpenAI(base_url=model.url, api_key="none", max_retries=0)

        def agent(text):
            return client.chat.completions.create(model="m", messages=[])

        [result] = replay(agent, {"userInput": "a", "expectedContains": ["hi"]}).cases
    assert (result.retries, result.status) == (retries, "pass" if retries else "fail")


def test_a_case_that_the_provider_always_fails_is_unscored(replay):
    with scripted_model(lambda request: error(429, "slow down")) as model:
        client = OpenAI(base_url=model.url, api_key="none", max_retries=0)

        def agent(text):
            return client.chat.completions.create(model="m", messages=[])

        run = replay(agent, {"userInput": "a", "expectedContains": ["hi"]})
    [result] = run.cases
    assert (result.retries, result.status, run.summary.causes) == (2, "unscored", ())
    assert "slow down" in result.reason
