"""The parts add up to the totals."""

import re
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from spanjury_cli.render.run import print_history, print_summary
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.analysis.compare import compare
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import FullRun, Page, Worker
from spanjury_evaluator.domain.trace import EvalTrace, ModelCall, Turn
from spanjury_evaluator.metrics.measures import measure
from spanjury_evaluator.storage.archive import Archive
from tests.analysis.builders import result, run

PRICES = Prices.model_validate({"m": {"input": 4, "output": 0}})
CALL = ModelCall(span_id="m", model="m", input_tokens=1000, output_tokens=10)
TURNS = {
    "model": Turn(calls=(CALL,), duration_ms=90, module_ms={"generation": 80, "other": 10}),
    "no model": Turn(duration_ms=8, module_ms={"other": 8}),
    "no span": Turn(duration_ms=2, traced=False),
}
STATUSES = st.sampled_from(["pass", "fail", "unscored", "pending"])
VERDICTS = st.sampled_from(["pass", "fail", "unscored", "blocked", "not_applicable"])


def session(number, *turns, complete=True):
    turns = tuple(TURNS.get(turn) if isinstance(turn, str) else turn for turn in turns)
    trace = EvalTrace(session_id="s", complete=complete, turns=turns)
    return result(number, measures=measure(trace, PRICES))


@given(st.lists(st.lists(st.sampled_from(list(TURNS)), min_size=1, max_size=3), max_size=6))
def test_cost_and_time_a_request_add_up_to_the_runs(sessions):
    sessions = [["model"], *sessions]
    summary = summarize(session(number, *turns) for number, turns in enumerate(sessions))
    calls = sum(turns.count("model") for turns in sessions)
    assert summary.requests == sum(map(len, sessions))
    assert (summary.spend_usd, summary.model_calls) == (approx(0.004 * calls), calls)
    for name, total in {"usd": 0.004 * calls, "input_tokens": 1000 * calls}.items():
        assert summary.cost[name].count == summary.requests
        assert summary.cost[name].mean * summary.requests == approx(total)
    assert sum(summary.breakdown_ms.values()) == approx(summary.latency["end_to_end"].mean)


def test_unknown_usage_is_still_not_zero():
    assert summarize([session(0, "no span"), session(1, "no span")]).cost == {}
    assert "usd" not in summarize([session(0, "no model")]).cost
    silent = Turn(calls=(ModelCall(span_id="m", model="m"),))
    unknown = [
        session(1, "no span", complete=False),
        session(2, Turn(traced=False, error="TimeoutError")),
        session(3, silent),
    ]
    usd = summarize([session(0, "model"), *unknown]).cost["usd"]
    assert (usd.count, usd.mean) == (1, approx(0.004))


def test_a_comparison_sees_the_saving_of_requests_that_no_longer_call_a_model():
    base = run(session(n, "model") for n in range(20))
    new = run(session(n, "model" if n % 2 else "no span") for n in range(20))
    comparison = compare(base, new)
    usd = next(change for change in comparison.changes if change.name == "usd")
    assert (usd.new, usd.outcome) == (approx(new.summary.cost["usd"].mean), "better")
    assert usd.new == approx(0.002) and not comparison.regression


@given(st.integers(1, 4), st.integers(1, 8), st.data())
def test_counts_add_up_and_agree_with_the_rate(repeats, cases, data):
    results = [
        result(
            n,
            data.draw(STATUSES),
            repeat=repeat,
            case={"scene_name": f"s{n % 3}"},
            verdicts={"own": {"status": data.draw(VERDICTS), "module": "retrieval"}},
        )
        for repeat in range(repeats)
        for n in range(cases)
    ]
    whole = run(results, repeats=repeats)
    s = whole.summary
    assert s.passed + s.failed + s.unscored + s.cancelled == s.total == cases
    assert whole.passed_of == (sum(each.status == "pass" for each in results), len(results))
    assert sum(cause.cases for cause in s.causes) == s.failed
    assert sum(scene.passed for scene in s.scenes.values()) == s.passed
    assert sum(scene.scored + scene.unscored for scene in s.scenes.values()) == s.total
    for rate in (*s.modules.values(), *s.metrics.values()):
        assert rate.scored + rate.blocked + rate.unscored + rate.not_applicable == s.total
    exported = FullRun.model_validate_json(whole.model_dump_json())
    assert summarize(exported.cases).modules["retrieval"].rate == s.metrics["own"].rate


def test_a_cancelled_run_with_repeats_prints_counts_that_give_its_rate(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    statuses = [(n, r, "pass" if r == 0 else "pending") for r in range(3) for n in range(4)]
    cancelled = run((result(n, s, repeat=r) for n, r, s in statuses), repeats=3, status="cancelled")
    print_summary(cancelled)
    print_history(Page([cancelled], 1))
    shown = capsys.readouterr().out
    assert re.search(r"4 of 12 plays .* 33.3%", shown) and re.search(r"4/12 +33.3%", shown)
    assert "4 cases (3 repeats) · 0 passed every time (pass^3 0%) · 4 not run" in shown


def test_every_view_of_a_killed_run_has_the_same_counts(store):
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        pass
    archive, planned = Archive(store), [result(n, "pending") for n in range(5)]
    killed = run(planned, status="running", finished=0, worker=Worker.here(gone.pid))
    archive.save(killed)
    archive.save_results(killed.id, planned)
    for finished in 1, 2:
        archive.save_results(killed.id, [result(finished)])
        found = archive.find("latest")
        for seen in found, archive.runs().items[0], archive.full(found):
            assert (seen.status, seen.finished) == ("interrupted", finished)
            assert (seen.summary.passed, seen.summary.cancelled) == (finished, 5 - finished)
