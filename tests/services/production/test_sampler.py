import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_collector.store.backup import back_up, restore
from spanjury_collector.store.erasure import erase
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production import choosing, sampler
from spanjury_evaluator.services.production.browse import browse, disagreements
from spanjury_evaluator.services.production.choosing import draw
from spanjury_evaluator.services.production.feedback import parse_rating, record_rating
from spanjury_evaluator.services.production.ledger import sampled_result
from spanjury_evaluator.services.production.overview import overview
from tests.scripted_model import error
from tests.services.production.traffic import ids, rating, sample, send, today, turn

UNCACHED = {"judge": {"cache": False}}


def test_the_command_scores_what_is_stored_once(store, cli):
    bare = turn(None)
    send(store, turn("old", ago=400 * 86400), turn("bad", error=True), bare)
    command = ("sample", "--once", "--rate", 1, "--quiet-seconds", 0, "--json")
    run = json.loads(cli(*command).stdout)
    statuses = {case["id"]: case["status"] for case in run["cases"]}
    assert statuses == {"old": "pass", "bad": "fail", bare[0].trace_id.hex(): "pass"}
    assert (run["basis"], run["summary"]["causes"][0]["module"]) == ("rules", "tool")
    again = json.loads(cli(*command).stdout)
    assert (again["summary"]["total"], again["cases"]) == (0, [])
    assert store.query("SELECT count() AS n FROM eval_runs") == [{"n": 0}]
    assert "from 0 to 1" in cli("sample", "--once", "--rate", 5, status=2).stderr


def test_rules_choose_by_hash_and_a_higher_rate_takes_the_rest(store):
    names = [f"会话{n}" for n in range(60)]
    send(store, *map(turn, names))
    drawn = sorted(name for name in names if draw(name) < 0.25)
    first = sample(store, rate=0.25)
    assert ids(first) == drawn
    assert {result.weight for result in first.cases} == {4}
    assert ids(sample(store)) == sorted(set(names) - set(drawn))
    assert sampled_result(store, drawn[0]).weight == 1
    assert ids(sample(store, rate=0.5)) == []


def test_errors_slow_turns_and_bad_ratings_are_always_taken(store):
    send(store, turn("error", error=True), turn("slow", seconds=40), turn("sad"), turn("glad"))
    send(store, turn("plain"), rating("sad", "negative"), rating("glad", "positive"))
    send(store, turn("other"), turn("other-slow", seconds=40), service="billing")
    run = sample(store, rate=0, agents={"billing": {"slow_seconds": 60}})
    taken = {result.id: result.sampling.taken_for for result in run.cases}
    assert taken == {"error": ("errors",), "slow": ("slow",), "sad": ("bad_feedback",)}
    assert overview(store, today()).total.satisfaction.rate == 0.5
    assert ids(sample(store, rate=0, agents={"billing": {"rate": 1}})) == ["other", "other-slow"]


def test_a_session_waits_until_it_is_quiet(store):
    send(store, turn("s", error=True, ago=9000))
    assert ids(sample(store, rate=0, quiet_seconds=600)) == []
    time.sleep(1)
    send(store, turn("s"))
    early = sample(store, rate=0, quiet_seconds=0.9)
    assert (early.cases, early.waiting) == ((), 1)
    [result] = sample(store, rate=0).cases
    assert len(result.case.messages) == 2


def test_a_late_root_is_judged_once_after_it_arrives(store, judge):
    root, *children = turn("late", error=True, seconds=20)
    send(store, children)
    for _ in range(2):
        run = sample(store, UNCACHED, rate=0)
        assert (run.cases, run.waiting, judge.requests) == ((), 1, [])
    send(store, [root])
    run = sample(store, UNCACHED, rate=0)
    assert (ids(run), run.waiting, run.basis) == (["late"], 0, "judge")
    asked = len(judge.requests)
    assert (ids(sample(store, UNCACHED)), len(judge.requests)) == ([], asked)


def test_a_root_that_stays_away_leaves_its_session_unscored(store, monkeypatch):
    root, *children = turn("lost")
    children[0].attributes.extend(a for a in root.attributes if a.key == "session.id")
    send(store, children)
    monkeypatch.setattr(sampler, "PATIENCE_MS", 0)
    assert [result.status for result in sample(store).cases] == ["unscored"]
    send(store, [root])
    assert [result.status for result in sample(store).cases] == ["pass"]
    assert overview(store, today()).total.sampled == 1


def test_a_new_turn_replaces_the_result(store):
    send(store, turn("s", ago=7200, error=True))
    sample(store, rate=0)
    send(store, turn("s", "And now?"))
    assert ids(sample(store, rate=0)) == ["s"]
    assert sampled_result(store, "s").case.messages == ["Hello", "And now?"]
    assert overview(store, today()).total.sampled == 1
    erase(store, ["s"])
    assert (sampled_result(store, "s"), overview(store, today()).total.sampled) == (None, 0)


def test_a_late_rating_counts_without_another_judge_call(store, judge):
    send(store, turn("judged"))
    sample(store, UNCACHED)
    asked = len(judge.requests)
    send(store, turn("passed-over"))
    sample(store, UNCACHED, rate=0)
    record_rating(store, parse_rating(b'{"sessionId": "judged", "score": 0, "comment": "No."}'))
    assert (ids(sample(store, UNCACHED, rate=0)), len(judge.requests)) == ([], asked)
    assert sampled_result(store, "judged").verdicts["user_satisfaction"].status == "fail"
    [row] = disagreements(store, today()).items
    assert (row.id, row.liked, row.comment) == ("judged", False, "No.")
    record_rating(store, parse_rating(b'{"session_id": "passed-over", "positive": false}'))
    assert ids(sample(store, UNCACHED, rate=0)) == ["passed-over"]


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"session_id": "s"}', b'{"session_id":1,"score":4}']
)
def test_a_rating_must_say_whose_and_which_way(body):
    with pytest.raises(UserError):
        parse_rating(body)


def test_evaluation_traffic_and_the_judges_calls_are_left_alone(store, judge):
    send(store, turn("real"), turn("replay", error=True, root={"spanjury.run.id": "r"}))
    send(store, turn("eval-" + "0" * 20), turn("replay"), turn("eval-of-our-own"))
    assert ids(sample(store, UNCACHED)) == ["eval-of-our-own", "real"]
    assert "replay" not in [row.id for row in browse(store, today()).items]
    send(store, turn(None, judge.requests[0].messages[-1]["content"]), service="gateway")
    assert ids(sample(store, UNCACHED)) == []


def test_credentials_reach_neither_judge_nor_result(store, judge):
    key = "sk-" + "a1" * 12
    send(store, turn("s", f"My key is {key}", tool={"user": "ann", "password": ["hunter22"]}))
    run = sample(store, UNCACHED)
    seen = "".join(json.dumps(request.body) for request in judge.requests) + run.model_dump_json()
    assert "My key is" in seen
    assert key not in seen
    assert "hunter22" not in seen


def test_the_budget_outlasts_a_restart_and_skipped_is_never_a_pass(store, judge):
    send(store, *(turn(f"a{n}") for n in range(3)))
    assert sample(store, daily_budget={"sessions": 4}).summary.passed == 3
    send(store, *(turn(f"b{n}") for n in range(3)))
    run = sample(store, daily_budget={"sessions": 4})
    assert (run.summary.passed, run.summary.unscored, run.skipped) == (1, 2, 2)
    total = overview(store, today()).total
    assert (total.skipped, total.quality.passed, total.modules["tool"].passed) == (2, 4, 6)
    with pytest.raises(UserError, match="needs a price"):
        sample(store, daily_budget={"usd": 1})


def test_a_budget_in_dollars_and_a_judge_that_refuses(store, judge):
    settings = {**UNCACHED, "prices": {"*": {"input": 1e6, "output": 1e6}}}
    budget = {"usd": 1, "sessions": 2}
    script, judge.script = judge.script, lambda request: error(401, "bad key")
    send(store, turn("first"))
    for _ in range(2):
        with pytest.raises(UserError):
            sample(store, settings, daily_budget=budget)
    judge.script = script
    assert sample(store, settings, daily_budget=budget).summary.passed == 1
    send(store, turn("second"))
    assert sample(store, settings, daily_budget=budget).skipped == 1


def test_two_samplers_ask_the_judge_once(store, judge):
    send(store, turn("alone"))
    sample(store, UNCACHED)
    for_one = len(judge.requests)
    send(store, *(turn(f"s{n}", f"Question {n}") for n in range(8)))
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: sample(store, UNCACHED), range(3)))
    assert sum(len(run.cases) for run in runs) == 8
    assert len([r for r in judge.requests if "Question" in r.text]) <= 8 * for_one


def test_a_sampler_that_is_killed_loses_and_blocks_nothing(store, judge):
    send(store, *(turn(f"s{n}", f"Killed {n}") for n in range(5)))
    asking, release, script = threading.Event(), threading.Event(), judge.script
    judge.script = lambda request: (asking.set(), release.wait(60), script(request))[-1]
    command = [sys.executable, "-m", "spanjury_cli", "sample", "--rate=1", "--quiet-seconds=0"]
    with subprocess.Popen(command) as child:
        was_asked = asking.wait(60)
        child.kill()
    release.set()
    assert was_asked
    assert len(sample(store).cases) == overview(store, today()).total.sampled == 5


def test_only_chosen_sessions_are_scored_and_one_that_breaks_stops_none(store, monkeypatch):
    names, read, asked = [f"s{n}" for n in range(200)], Index.read, set()
    drawn = sorted(name for name in names if draw(name) < 0.05)

    def reading(index, wanted):
        asked.update(wanted)
        if drawn[0] in wanted:
            raise RuntimeError("a bug")
        return read(index, wanted)

    monkeypatch.setattr(Index, "read", reading)
    monkeypatch.setattr(choosing, "SESSIONS_A_LISTING", 3)
    send(store, *map(turn, names))
    assert ids(sample(store, rate=0.05)) == drawn[1:]
    assert asked == set(drawn)


def test_a_result_goes_when_its_spans_turn_out_to_be_another_sessions(store, monkeypatch):
    root, *children = turn("named-late")
    monkeypatch.setattr(sampler, "PATIENCE_MS", 0)
    send(store, children)
    assert ids(sample(store)) == [root.trace_id.hex()]
    send(store, [root])
    assert ids(sample(store)) == ["named-late"]
    assert store.table("SELECT SessionId FROM results")[1] == [("named-late",)]
    assert overview(store, today()).total.sampled == 1


def test_a_restored_backup_is_sampled(store, tmp_path):
    with open_store(tmp_path / "other") as other:
        send(other, turn("restored"))
        back_up(other, tmp_path / "b.zip")
    send(store, turn("ours"))
    assert ids(sample(store)) == ["ours"]
    restore(store, tmp_path / "b.zip")
    assert ids(sample(store)) == ["restored"]


def test_session_keys_of_ones_own(store):
    send(store, turn(None, root={"chat": "c1"}, ago=9), turn(None, root={"chat": "c1"}))
    [result] = sample(store, {"traces": {"session_keys": ["chat"]}}).cases
    assert (result.id, len(result.case.messages)) == ("c1", 2)


def test_again_brings_in_a_new_judge_and_never_makes_a_result_worse(store, judge, monkeypatch):
    def unjudged(**options):
        with monkeypatch.context() as patch:
            patch.delenv("SPANJURY_JUDGE_MODEL")
            return ids(sample(store, **options))

    send(store, turn("a"), turn("b"))
    assert unjudged() == unjudged(again=True) == ["a", "b"]
    assert ids(sample(store)) == ids(sample(store, again=True, daily_budget={"sessions": 0})) == []
    assert (sampled_result(store, "a").status, judge.requests) == ("pass", [])
    assert ids(sample(store, again=True)) == ["a", "b"]
    assert unjudged(again=True) == []
    assert sampled_result(store, "a").sampling.judge == "scripted"
    assert overview(store, today()).total.sampled == 2
