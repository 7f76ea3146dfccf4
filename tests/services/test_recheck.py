"""The gate on a small suite: with a recheck, and on stored runs that have none."""

import json
from collections import Counter
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanjury_collector.errors import UserError
from spanjury_evaluator import evaluate, get_run
from spanjury_evaluator.analysis.compare import compare
from spanjury_evaluator.analysis.gate import gate
from spanjury_evaluator.analysis.outcomes import outcomes_of
from spanjury_evaluator.analysis.steadiness import MOST_PLAYS
from spanjury_evaluator.analysis.wording import result_of
from spanjury_evaluator.domain.settings.gate import GateSettings
from spanjury_evaluator.present import ci
from spanjury_evaluator.present.comparison import view_of
from spanjury_evaluator.services.recheck import rechecks
from spanjury_evaluator.storage.archive import Archive
from tests.analysis.builders import failing, result, run


def rechecked(base, new, again=None, **settings):
    """The gate's result. `again(number, nth)` is a further play's status, or else `new` has it."""
    statuses = {each.position: each.status for each in new.cases}
    plays, rules = Counter(), GateSettings(**settings)

    def play(positions):
        results = []
        for position in positions:
            plays[position] += 1
            status = again and again(position // 100, plays[position])
            results.append(result(len(results), status or statuses[position], cost={"usd": 0.5}))
        return run(results)

    recheck = [None, *rechecks(outcomes_of(base), outcomes_of(new), rules, play)][-1]
    assert (recheck.total if recheck else 0) == plays.total() <= MOST_PLAYS
    return gate(new.model_copy(update={"recheck": recheck}), rules, base)


def said(outcome):
    return " ".join(str(caveat) for caveat in view_of(outcome.comparison).caveats)


@given(st.sets(st.integers(0, 59)), st.sets(st.integers(0, 59)))
def test_a_deterministic_agent_is_stopped_exactly_when_a_case_broke(before, after):
    outcome = rechecked(failing(60, before), failing(60, after))
    assert outcome.verdict == ("failed" if after - before else "passed")


@pytest.mark.parametrize(("cases", "fixed"), [(1, ()), (10, ()), (10, [5]), (200, range(5, 40))])
def test_one_regression_is_proved_and_its_spend_is_shown(cases, fixed):
    outcome = rechecked(failing(cases, fixed), failing(cases, [0]))
    comparison = outcome.comparison
    assert (outcome.verdict, comparison.regression, comparison.confirmed) == ("failed", True, 1)
    assert comparison.recheck.total <= 34
    assert f"the agent spent ${comparison.recheck.total / 2:g}" in said(outcome)


def test_hundreds_of_swapped_cases_are_proved_from_a_few():
    outcome = rechecked(failing(600, range(300)), failing(600, range(300, 600)))
    assert outcome.verdict == "failed" and outcome.comparison.recheck.total <= 50


def test_a_case_that_was_lucky_in_the_baseline_is_no_regression():
    outcome = rechecked(failing(10), failing(10, [0]), lambda case, nth: nth == 20 and "pass")
    assert outcome.passed and outcome.comparison.pass_rate.outcome == "noise"
    assert "the agent is flaky" in said(outcome)


def test_a_broken_case_is_found_beside_flaky_ones():
    outcome = rechecked(failing(30), failing(30, [0, 1, 2]), lambda case, nth: case < 2 and "pass")
    assert outcome.verdict == "failed"
    assert outcome.culprits == ["tool broke 1, such as c2: bad id"]


def test_cases_that_now_seldom_pass_are_not_waved_through():
    outcome = rechecked(failing(10), failing(10, [0, 1, 2]), lambda case, nth: nth == 7 and "pass")
    assert outcome.verdict == "inconclusive"


def unreachable(positions):
    raise UserError("the agent cannot be reached")


@pytest.mark.parametrize(
    ("again", "why"),
    [
        (lambda case, nth: "fail", "passed in both runs failed"),
        (lambda case, nth: "unscored", "could not be scored"),
    ],
)
def test_a_recheck_that_shows_nothing_is_inconclusive(again, why):
    outcome = rechecked(failing(200), failing(200, [7]), again)
    assert outcome.verdict == "inconclusive" and why in said(outcome)


def test_a_recheck_that_was_killed_or_stopped_is_inconclusive():
    base, new = failing(200), failing(200, [7])
    steps = rechecks(outcomes_of(base), outcomes_of(new), GateSettings(), unreachable)
    outcomes = [gate(new.model_copy(update={"recheck": r}), GateSettings(), base) for r in steps]
    assert [outcome.verdict for outcome in outcomes] == ["inconclusive"] * 2
    assert "cannot be reached" in said(outcomes[-1])


@given(st.sets(st.integers(0, 99)), st.sets(st.integers(0, 99)), st.randoms())
def test_the_plays_are_bounded_whatever_the_agent_does(before, after, random):
    statuses = ["fail"] * 30 + ["pass", "unscored"]
    outcome = rechecked(
        failing(100, before), failing(100, after), lambda *_: random.choice(statuses)
    )
    assert outcome.comparison.pass_rate.new == pytest.approx(1 - len(after) / 100)


@pytest.mark.parametrize("settings", [{"tolerance": {"quality": 0.1}}, {"ignore": ["pass_rate"]}])
def test_an_accepted_fall_is_not_played_again(settings):
    outcome = rechecked(failing(10), failing(10, [0]), **settings)
    assert outcome.passed and outcome.comparison.recheck is None


@pytest.mark.parametrize(
    ("cases", "broken", "verdict"),
    [
        (10, 1, "inconclusive"),
        (10, 3, "inconclusive"),
        (10, 4, "failed"),
        (200, 1, "passed"),
        (200, 3, "inconclusive"),
    ],
)
def test_stored_runs_without_a_recheck(cases, broken, verdict):
    outcome = gate(failing(cases, range(broken)), GateSettings(), failing(cases))
    assert outcome.verdict == verdict
    assert f"gate: {verdict}" in ci.markdown(outcome)
    for text in said(outcome), ci.junit(outcome):
        assert ("To settle it" in text) == (verdict == "inconclusive")


def test_no_large_move_of_any_rate_is_called_level():
    def graded(failures):
        return run(result(n, verdicts={"m": "fail" if n < failures else "pass"}) for n in range(10))

    assert result_of(compare(graded(0), graded(3)).changes[1]) == "leans worse"
    comparison = compare(failing(10, range(3)), failing(10))
    assert (result_of(comparison.pass_rate), comparison.inconclusive) == ("leans better", False)


def test_five_repeats_settle_it():
    def repeated(broken):
        plays = ((n, repeat) for n in range(10) for repeat in range(5))
        return run(result(n, "fail" if n < broken else "pass", repeat=r) for n, r in plays)

    assert compare(repeated(0), repeated(1)).regression


AGENT = """
import os


def answer(text):
    with open("calls.txt", "a") as calls:
        print(text, file=calls)
    return "no idea" if text == os.environ["WRONG"] else f"item {text}"
"""


@pytest.fixture
def suite(home):
    cases = [{"userInput": str(n), "expectedContains": [f"item {n}"]} for n in range(10)]
    Path("cases.json").write_text(json.dumps(cases))


def test_run_stops_one_regression_and_the_stored_and_exported_run_agree(suite, cli):
    Path("agent.py").write_text(AGENT)
    command = "run", "--agent", "agent.py:answer", "--dataset", "cases.json", "--json"
    Path("base.json").write_text(cli(*command, env={"WRONG": "1"}).stdout)
    Path("spanjury.yaml").write_text("gate: {baseline: base.json}")
    done = cli(*command, env={"WRONG": "2"}, status=1)
    new = json.loads(done.stdout)
    extra = sum(sum(plays.values()) for plays in new["recheck"]["plays"].values())
    assert len(Path("calls.txt").read_text().split()) == 20 + extra
    assert f"{extra} more plays" in done.stderr and "The gate failed" in done.stderr
    assert (new["summary"]["pass_rate"], len(new["cases"])) == (0.9, 10)

    listed = json.loads(cli("runs", "list", "--json").stdout)
    assert len(listed) == 2 and listed[0]["id"] == new["id"]
    cli("runs", "export", "latest", "-o", "new.json")
    assert "The gate failed" in cli("gate", status=1).stdout
    compared = cli("compare", "base.json", "new.json", status=1).stdout
    assert "Regression in pass_rate" in compared and "passed 0 of 24 more plays" in compared


def test_a_resumed_run_is_rechecked_but_one_that_was_done_is_not(suite, store, cli):
    Path("agent.py").write_text(AGENT)
    cli("run", "--agent", "agent.py:answer", "--dataset", "cases.json", env={"WRONG": ""})
    cli("baseline", "set", "main")
    cli("run", "--agent", "agent.py:answer", "--dataset", "cases.json", env={"WRONG": "4"})
    Path("spanjury.yaml").write_text("gate: {baseline: main}")
    assert "The gate is inconclusive" in cli("runs", "resume", status=1).stderr
    assert len(Path("calls.txt").read_text().split()) == 20

    archive = Archive(store)
    archive.save(archive.find("latest").model_copy(update={"status": "cancelled"}))
    assert "too steadily" in cli("runs", "resume", env={"WRONG": "4"}, status=1).stderr


def test_the_fixture_plays_a_live_function_again(suite, spanjury_gate):
    evaluate(lambda text: f"item {text}", "cases.json", name="main")
    broken = evaluate(lambda text: "?" if text == "3" else f"item {text}", "cases.json")
    with pytest.raises(pytest.fail.Exception, match="too steadily to be noise"):
        spanjury_gate(broken, baseline="main")
    assert get_run("latest").id == broken.id and get_run("latest").recheck.total >= 24

    calls = count()
    flaky = evaluate(lambda text: f"item {text}" if next(calls) else "?", "cases.json")
    assert spanjury_gate(flaky, baseline="main").comparison.pass_rate.outcome == "noise"


def test_a_case_with_a_credential_is_played_again_as_written(home, spanjury_gate):
    question = "my key is sk-" + "a1B2" * 8
    Path("cases.json").write_text(json.dumps([{"userInput": question, "expectedContains": "ok"}]))
    evaluate(lambda text: "ok", "cases.json", name="main")
    heard = []
    broken = evaluate(lambda text: heard.append(text) or "no", "cases.json")
    with pytest.raises(pytest.fail.Exception, match="too steadily"):
        spanjury_gate(broken, baseline="main")
    assert heard == [question] * 25
