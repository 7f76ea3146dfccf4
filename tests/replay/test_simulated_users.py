"""Simulated users, played by a scripted model against real workers and servers."""

import json
import re
import threading
import time
from pathlib import Path

import pytest

import spanjury
from spanjury_collector.store import open_store
from spanjury_evaluator import UserError
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.services.runs.background import cancel
from spanjury_evaluator.services.runs.tasks import resume
from spanjury_evaluator.services.scripting import save_scripted
from tests.replay.test_http_agents import endpoint  # noqa: F401
from tests.scripted_model import Reply, error, scripted_model

AGENT = """
import re, spanjury

@spanjury.tool
def cancel_order(order_id):
    raise AssertionError("a real tool ran")

def answer(text, history, plan="free"):
    said = " ".join([*(m["content"] for m in history if m["role"] == "user"), text])
    if not re.search("cancel|取消", said):
        return "Hello."
    if not (ids := re.findall(r"[A-Z]\\d{3}", said)):
        return "Which order?"
    return f"{cancel_order(ids[-1])} for {plan}"
"""
CASE = {
    "id": "cancel",
    "user": {"goal": "Cancel your order A100.", "persona": "In a hurry"},
    "expectedContains": ["cancelled for gold"],
    "expectedToolCalls": [{"name": "cancel_order", "arguments": {"order_id": "A100"}}],
    "referenceOutput": "a label that no user may see",
    "arguments": {"plan": "gold"},
    "mocks": {"cancel_order": "cancelled"},
}


def saying(*messages):
    """The nth message, where n is how many the user has sent. Then it stops."""

    def script(request):
        sent = sum(message["role"] == "assistant" for message in request.messages)
        return messages[sent] if sent < len(messages) else "###STOP###"

    return script


@pytest.fixture
def user(monkeypatch):
    with scripted_model(saying("Please cancel my order.", "It is A100.")) as model:
        monkeypatch.setenv("SPANJURY_USER_MODEL", "pretender")
        monkeypatch.setenv("SPANJURY_JUDGE_BASE_URL", model.url)
        yield model


@pytest.fixture
def shop(write):
    return write("shop.py", AGENT) + ":answer"


@pytest.fixture
def live_shop():
    scope = {}
    exec(AGENT, scope)
    return scope["answer"]


def said(result):
    return [turn.input for turn in result.trace.turns]


def test_a_user_goes_on_until_it_stops_and_sees_no_label(replay, user, shop):
    opened = CASE | {"id": "opened", "userInput": "取消订单"}
    short = CASE | {"id": "short", "user": CASE["user"] | {"maxTurns": 1}}
    prices = {"prices": {"pretender": {"input": 1000, "output": 0}}}
    run = replay(shop, CASE, opened, short, repeats=2, settings=prices)
    assert [each.status for each in run.cases] == ["pass", "pass", "fail"] * 2
    assert [said(each) for each in run.cases[:3]] == [
        ["Please cancel my order.", "It is A100."],
        ["取消订单", "It is A100."],
        ["Please cancel my order."],
    ]
    shown = " ".join(request.text for request in user.requests)
    assert "Cancel your order A100." in shown and "In a hurry" in shown and "in Chinese" in shown
    assert "no user may see" not in shown and "cancel_order" not in shown
    assert not any("response_format" in request.body for request in user.requests)

    assert (run.judge, run.basis, run.summary.model_calls) == (None, "rules", 0)
    assert run.simulated_user.calls == len(user.requests) == 12
    assert [(tile.name, tile.value) for tile in RunView(run).spending] == [
        ("simulated_user", "$0.12")
    ]

    [saved] = save_scripted(run.id, ["cancel"], Path("scripted.json"))
    assert (saved.user, saved.messages) == (None, said(run.cases[0]))
    again = replay(shop, *json.loads(Path("scripted.json").read_text()))
    assert (again.summary.passed, again.simulated_user, len(user.requests)) == (1, None, 12)
    assert len(save_scripted(run.id, [], Path("passed.yaml"))) == 2


def test_its_time_is_not_the_agents(replay, user, shop):
    quick = user.script
    user.script = lambda request: time.sleep(0.6) or quick(request)
    assert replay(shop, CASE, timeout=0.5, retries=0).summary.passed == 1


def test_an_http_agent_is_retried_with_a_new_conversation(replay, user, endpoint):  # noqa: F811
    heard = []

    def reply(body, _):
        heard.append(body["input"])
        answer = "Cancelled." if body["history"] else "Which order?"
        return (503 if len(heard) == 2 else 200), "text/plain", answer

    case = {"user": CASE["user"], "expectedContains": ["cancelled"]}
    settings = {"agents": {"web": {"target": endpoint(reply), "http": {"traced": False}}}}
    [result] = replay("web", case, settings=settings).cases
    assert (result.status, result.retries) == ("pass", 1)
    assert heard == ["Please cancel my order.", "It is A100."] * 2


def test_a_cassette_plays_the_user_with_no_model(replay, user, shop, monkeypatch):
    replay(shop, CASE, cassette="calls.yaml", record=True)
    monkeypatch.delenv("SPANJURY_USER_MODEL")
    monkeypatch.delenv("SPANJURY_JUDGE_BASE_URL")
    changed = CASE | {"id": "changed", "user": {"goal": "Cancel your order A200."}}
    run = replay(shop, CASE, changed, cassette="calls.yaml")
    assert [each.status for each in run.cases] == ["pass", "unscored"]
    assert "lacks a call of the simulated user" in run.cases[1].reason
    assert (len(user.requests), run.simulated_user.calls) == (3, 0)


def test_a_run_cancelled_while_its_user_thinks_is_resumed(replay, user, shop, home):
    speak, thinking = user.script, threading.Event()

    def cancelling(request):
        if len(request.messages) == 2:
            return speak(request)
        with open_store() as store:
            cancel(store, "latest")
        thinking.wait(60)
        return "too late"

    user.script = lambda request: time.sleep(1.2) or cancelling(request)  # until the run is stored
    run = replay(shop, CASE)
    thinking.set()
    assert (run.status, run.finished, run.simulated_user.calls) == ("cancelled", 0, 1)
    user.script = speak
    with open_store() as store:
        run = resume(store, run.id)
    assert (run.summary.passed, run.simulated_user.calls) == (1, 4)


def test_with_no_model_nothing_is_played(replay):
    heard = []
    with pytest.raises(UserError, match=r"SPANJURY_USER_MODEL.*cancel"):
        replay(heard.append, {"userInput": "hi"}, {"id": "cancel", "user": CASE["user"]})
    assert not heard


@pytest.mark.parametrize(
    ("messages", "why"),
    [
        ([], "left before"),
        (["Please cancel.", ""], "no message"),
        (["Please cancel.", Reply("It is", finish_reason="length")], "cut off"),
        (["Please cancel.", error(400, "bad request")], "HTTP 400"),
        ([error(404, "The model does not exist", "model_not_found")], "SPANJURY_USER_MODEL"),
    ],
)
def test_its_own_failure_leaves_the_case_unscored(replay, user, live_shop, messages, why):
    user.script = saying(*messages)
    run = replay(live_shop, CASE, {"userInput": "hi", "expectedContains": ["hello"]})
    failed, scripted = run.cases
    assert (failed.status, failed.primary, failed.cause) == ("unscored", "simulated_user", None)
    assert why in failed.reason and (scripted.status, run.status) == ("pass", "done")


@pytest.mark.parametrize(
    ("messages", "evidence"),
    [
        (["Please cancel my order.", "It is B999."], 'said "B999", which is not in its goal'),
        (["请取消订单B999。"], 'said "B999"'),
        (["Please cancel my order."], 'never gave "A100"'),
        (["Good morning."], "before it had asked"),
        (["I have order A100."], "before it had asked"),
    ],
)
def test_a_user_that_strays_is_the_origin(replay, user, live_shop, messages, evidence):
    user.script = saying(*messages)
    [result] = replay(live_shop, CASE).cases
    assert (result.status, result.cause.origin, result.cause.counts_against) == (
        "fail",
        "user",
        None,
    )
    assert evidence in result.cause.evidence


@pytest.mark.parametrize("fault", ["guesses", "refuses", "ignores", "crashes"])
def test_an_agents_fault_is_not_put_on_its_user(replay, user, fault):
    @spanjury.tool
    def cancel_order(order_id):
        pass

    def agent(text, plan):
        if fault == "guesses":
            return cancel_order("Z123")
        return {"refuses": "Sorry, I cannot cancel.", "ignores": "Nice weather."}[fault]

    told = "Please cancel A100, and call me on 5550123." if fault == "ignores" else "Please cancel."
    user.script = saying(told)
    [result] = replay(agent, CASE).cases
    assert result.status == "fail" and result.cause.origin != "user"


@pytest.mark.parametrize(
    ("last", "sent"),
    [
        ("Thanks, bye! ###STOP###", None),
        ("<think>Done.</think>\n**### stop ###**", None),
        ('User: "It is A100." ###STOP###', "It is A100."),
        ("Yes, go ahead.\n###STOP###", "Yes, go ahead."),
    ],
)
def test_words_beside_the_mark_are_sent_if_they_need_an_answer(replay, user, live_shop, last, sent):
    user.script = saying("Please cancel. ###STOP###", last, "never said")
    [result] = replay(live_shop, CASE).cases
    assert said(result) == list(filter(None, ["Please cancel.", sent]))


def test_the_judges_model_plays_the_user_and_is_told_the_goal(replay, user, live_shop, monkeypatch):
    monkeypatch.delenv("SPANJURY_USER_MODEL")
    monkeypatch.setenv("SPANJURY_JUDGE_MODEL", "both")
    speak, verdict = user.script, {"reasoning": "Done.", "passed": True}
    user.script = lambda r: verdict if "response_format" in r.body else speak(r)
    run = replay(live_shop, CASE, metrics=["multi_turn_completion"])
    assert (run.summary.passed, run.judge.calls, run.simulated_user.calls) == (1, 1, 3)
    assert re.search(r'"users_goal": "Cancel your order A100', user.requests[-1].text)
