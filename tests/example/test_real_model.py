"""What a real model replied, replayed. It shows how Spanjury reads it, and no model's accuracy."""

import json
from pathlib import Path

import pytest

from spanjury_cli.demo import prove_real_mistake
from spanjury_evaluator import evaluate
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.generation.tasks import generate_cases
from spanjury_evaluator.services.history import History
from tests.scripted_model import scripted_model

SHOP = Path(__file__).parents[2] / "examples" / "shop_agent"
REPLIES = json.loads(Path(__file__).with_name("real_replies.json").read_text())


@pytest.fixture
def model(monkeypatch):
    with scripted_model(lambda _: "") as server:
        for name, value in {**server.judge_env, "OPENAI_BASE_URL": server.url}.items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_demo_finds_and_proves_its_mistake_whatever_model_is_set(store, model, capsys):
    prove_real_mistake(store)
    history = History(store)
    results = {each.id: each for each in history.results(history.find("demo-recorded").id)}
    failed = results.pop("cancel-later")
    assert {each.status for each in results.values()} == {"pass"} and "simulated" in results
    assert (failed.cause.origin, failed.cause.certainty) == ("memory", "confirmed")
    assert (failed.proof.corrected.passed, failed.proof.control.passed) == (3, 0)
    assert "12345" in failed.reason and "SmolLM3-3B" in capsys.readouterr().out
    assert not model.requests


def test_a_call_written_as_text_is_named(home, monkeypatch):
    monkeypatch.setenv("SHOP_STRICT", "1")
    run = evaluate(f"{SHOP}/agent.py:answer", SHOP / "cases.yaml", cassette=SHOP / "cassette.yaml")
    kinds = {each.id: each.cause.kind for each in run.cases if each.cause}
    assert kinds == {"cancel-next": "call_as_text", "cancel-later": "lost_value"}


def test_a_quoted_heading_gives_way_to_the_fact(store, model):
    facts = ["Items can be returned within 30 days of delivery.", "Return shipping costs $4."]
    Path("returns.md").write_text(f"# Returns\n\n{' '.join(facts)}\n")
    model.script = lambda _: REPLIES["cases"]
    drafts = generate_cases(Settings(), ["returns.md"], count=2).drafts
    assert [draft.case.expected_knowledge for draft in drafts] == [(fact,) for fact in facts]


def test_a_written_user_keeps_its_single_quoted_call_and_loses_its_leaked_reference(store, model):
    model.script = lambda _: REPLIES["users"]
    scenario = "A shop. Tool: cancel_order(order_id)."
    [draft] = generate_cases(Settings(), scenario=scenario, users=True, count=1).drafts
    assert draft.case.expected_tool_calls[0].arguments == {"order_id": "12345"}
    assert (draft.case.user.persona, draft.case.reference_output) == ("Confident and direct.", None)


def test_its_verdict_is_read(home, model):
    model.script = lambda _: REPLIES["verdict"]
    run = evaluate(lambda _: "It has shipped.", [{"userInput": "Where is my order A1001?"}])
    assert (run.cases[0].status, run.judge.calls) == ("pass", 1)
