"""Runs with a cassette, on real clients and a real worker."""

import json
import os
from pathlib import Path

import httpx2
import pytest
from opentelemetry import trace

from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.compare import compare
from spanjury_evaluator.analysis.gate import gate
from spanjury_evaluator.analysis.trends import trend
from spanjury_evaluator.analysis.variants import side_by_side
from spanjury_evaluator.domain.settings.gate import GateSettings

TAPE = Path("calls.yaml")


def case(text, id=None, **more):
    return {"id": id or text, "userInput": text, "expectedContains": ["Done"], **more}


def statuses(run):
    return {each.id: each.status if each.status == "pass" else each.reason for each in run.cases}


def test_a_replay_needs_no_model_and_no_key(replay, model, agents, monkeypatch):
    cases = [case(f"Where is order {n}? 订单在哪", f"c{n}") for n in range(4)]
    live = replay(agents("shop"), *cases, cassette=TAPE, record=True, concurrency=4)
    written, key = TAPE.read_text(), os.environ["OPENAI_API_KEY"]
    assert (live.summary.passed, len(model.requests), live.is_replayed) == (4, 8, False)
    assert key not in written and "127.0.0.1" not in written and "订单在哪" in written

    again = replay(agents("shop"), *cases, cassette=TAPE, record=True)
    assert (again.playback.replayed, again.playback.recorded) == (8, 0)
    monkeypatch.delenv("OPENAI_API_KEY")
    renamed = [each | {"id": f"new {each['id']}"} for each in cases]
    run = replay(agents("shop"), *renamed, cassette=TAPE)
    assert (run.summary.passed, len(model.requests), TAPE.read_text()) == (4, 8, written)
    [turn] = run.cases[0].trace.turns
    assert [call.usage.input_tokens for call in turn.find("model")] == [10, 10]

    comparison = compare(live, run)
    assert {change.kind for change in comparison.changes} == {"quality"}
    assert "replayed from a cassette" in comparison.notes[0]
    assert "cost" in {change.kind for change in compare(again, run).changes}
    assert [bool(point.figure) for point in trend([live, again], "end_to_end_ms")] == [True, False]
    limit = GateSettings(max={"end_to_end_ms.p95": 1e9})
    assert gate(live, limit).passed and not gate(run, limit).passed
    table = side_by_side([live, again])
    assert (table.cost_name, table.variants[1].latency_ms) == (None, None)


def test_a_real_change_is_a_miss_whatever_the_agent_makes_of_it(replay, model, agents):
    said = {
        "order": ("Where is order A100?", "Where is order A200?"),
        "date": ("Today is 2026-03-01. Is it late?", "Today is 2026-03-02. Is it late?"),
        "time": ("Come at 2026-03-01 10:30:00", "Come at 2026-03-01 11:30:00"),
        "number": ("Find 1712345678", "Find 1712345679"),
        "storm": ("Try again", "Try again and again"),
        "same": ("Hello", "Hello"),
    }
    replay(
        agents("forgiving"), *(case(t[0], id) for id, t in said.items()), cassette=TAPE, record=True
    )
    sent = len(model.requests)
    run = replay(agents("forgiving"), *(case(t[1], id) for id, t in said.items()), cassette=TAPE)
    assert (run.summary.unscored, run.summary.passed, len(model.requests)) == (5, 1, sent)
    assert 'at messages.1.content, "A100" became "A200"' in statuses(run)["order"]
    assert run.playback.missed == 5 and not any(each.retries for each in run.cases)


def test_every_client_is_recorded_and_replayed(replay, model, agents, monkeypatch):
    ways = ["stream", "left early", "over aiohttp", "responses", "responses stream", "thread"]
    ways += ["process", "httpx", "requests", "requests stream", "urllib", "langchain"]
    ways += ["aiohttp", "aiohttp stream", "script"]
    monkeypatch.setenv("SHOP_MODEL_KEY", "a-key-of-another-name")
    for record in (True, False):
        run = replay(agents("by_any_client"), *map(case, ways), cassette=TAPE, record=record)
        assert statuses(run) == dict.fromkeys(ways, "pass")
        assert len(model.requests) == run.playback.recorded + run.playback.replayed == len(ways)
        monkeypatch.delenv("SHOP_MODEL_KEY", raising=False)


def test_a_stream_is_not_held_back_while_it_is_recorded(replay, pausing_model):
    def agent(text):
        with httpx2.stream("POST", f"{pausing_model.url}/embeddings", json={}) as response:
            return " ".join(pausing_model.read(response.iter_lines()))

    for record in (True, False):
        [result] = replay(agent, case("Hi"), cassette=TAPE, record=record).cases
        assert result.trace.turns[0].output == "data: 1 data: 2"


def test_a_traced_call_that_went_round_the_boundary_is_not_taken_for_replayed(replay):
    def agent(text):
        marks = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "over-grpc"}
        with trace.get_tracer("vendor").start_as_current_span("chat", attributes=marks):
            return "Done"

    assert replay(agent, case("Hi"), cassette=TAPE, record=True).summary.passed == 1
    assert (
        "only 0 came by way of Spanjury" in statuses(replay(agent, case("Hi"), cassette=TAPE))["Hi"]
    )


def test_a_call_that_cannot_be_answered_does_not_go_out(replay, model, agents, caplog):
    cases = [case(way) for way in ("http.client", "curl")]
    replay(agents("unanswerable"), cases[0], cassette=TAPE, record=True)
    assert len(model.requests) == 1 and "http.client cannot be recorded" in caplog.text
    run = replay(agents("unanswerable"), *cases, cassette=TAPE)
    assert (run.summary.unscored, len(model.requests)) == (2, 1)


def test_a_call_of_no_known_case_is_never_placed_by_a_guess(replay, model, agents):
    run = replay(
        agents("through_a_queue"), case("one"), case("two"), cassette="c.json", record=True
    )
    assert statuses(run) == {"one": "pass", "two": "pass"}
    for play in json.loads(Path("c.json").read_text())["plays"]:
        assert [call["request"]["messages"][1]["content"] for call in play["calls"]] == [
            play["case"]
        ]


def test_a_live_function_and_its_repeats(replay, model):
    from tests.replay.models.agents import plain

    model.script = lambda request: ["Done", "No"][request.number % 2]
    options = {"cassette": "calls.json", "repeats": 2, "concurrency": 1}
    live = replay(plain, case("Hi"), record=True, **options)
    assert len(json.loads(Path("calls.json").read_text())["plays"]) == 2
    run = replay(plain, case("Hi"), **options)
    assert [c.status for c in run.cases] == [c.status for c in live.cases] == ["pass", "fail"]
    assert len(model.requests) == 2
    assert plain("Hi") == "Done"  # after the run, calls go to the model again


def test_the_judge_is_recorded_whatever_its_cache_holds(replay, model, monkeypatch):
    model.script = lambda request: {"reasoning": "It says so.", "passed": True}
    for name, value in model.judge_env.items():
        monkeypatch.setenv(name, value)
    options = {"metrics": ["task_completion"]}
    asked = case("Where is it?", "c1", referenceOutput="It has shipped.")
    replay(lambda text: "Shipped.", asked, **options)
    replay(lambda text: "Shipped.", asked, cassette=TAPE, record=True, **options)
    assert len(model.requests) == 2
    for name in ("SPANJURY_JUDGE_BASE_URL", "SPANJURY_JUDGE_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name)
    run = replay(lambda text: "Shipped.", asked, cassette=TAPE, **options)
    assert (statuses(run), run.judge.calls, run.judge.cache_hits) == ({"c1": "pass"}, 0, 1)
    [missed] = replay(lambda text: "Lost.", asked, cassette=TAPE, **options).cases
    assert missed.status == "unscored" and '"Shipped" became "Lost"' in missed.reason
    assert len(model.requests) == 2


def test_the_judge_may_read_ids_that_are_new_on_each_play(replay, model, agents, monkeypatch):
    agents_model, verdict = model.script, {"reasoning": "No date.", "passed": False}
    model.script = lambda request: agents_model(request) if request.tools else verdict
    for name, value in model.judge_env.items():
        monkeypatch.setenv(name, value)
    asked = case("When?", referenceOutput="On Friday.")
    live = replay(agents("shop"), asked, cassette=TAPE, record=True)
    sent, run = len(model.requests), replay(agents("shop"), asked, cassette=TAPE)
    assert statuses(run) == statuses(live) and run.summary.failed == 1
    assert (run.judge.cache_hits, len(model.requests)) == (live.judge.calls, sent)


def test_a_metric_of_the_users_is_recorded_too(replay, model):
    from tests.replay.models.agents import plain

    def approved(case, trace):
        return plain(f"Is this kind? {trace.turns[0].output}").startswith("Done")

    options = {"extra_metrics": [approved], "metrics": ["approved"], "cassette": TAPE}
    cases = [case(f"Hi {n}") for n in range(4)]
    assert replay(plain, *cases, record=True, **options).playback.recorded == 4
    assert (replay(plain, *cases, **options).summary.passed, len(model.requests)) == (4, 8)


def test_a_cassette_that_cannot_be_used_is_an_error_and_is_left_alone(replay):
    with pytest.raises(UserError, match=r"there is no cassette calls\.yaml"):
        replay(lambda text: text, case("Hi"), cassette=TAPE)
    with pytest.raises(UserError, match="--record needs --cassette"):
        replay(lambda text: text, case("Hi"), record=True)
    with pytest.raises(UserError, match=r"cases\.json is not a cassette"):
        replay(lambda text: text, case("Hi"), cassette="cases.json", record=True)
    assert json.loads(Path("cases.json").read_text()) == [case("Hi")]
