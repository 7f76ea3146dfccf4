import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.domain import statistics
from spanjury_evaluator.domain.run import Measures
from spanjury_evaluator.domain.verdict import Cause
from tests.analysis.builders import result


@given(st.integers(1, 5000), st.floats(0, 1))
def test_wilson_agrees_with_scipy(size, share):
    passed = round(size * share)
    expected = stats.binomtest(passed, size).proportion_ci(method="wilson")
    assert statistics.wilson(passed / size, size) == approx(tuple(expected), abs=1e-9)


@given(st.lists(st.floats(0, 1e6), min_size=2, max_size=40), st.sampled_from([1.0, 1 / 3, 20.0]))
def test_equal_weights_give_numpys_figures(values, weight):
    weights = [weight] * len(values)
    shares = (0, 0.5, 0.95, 1)
    expected = np.quantile(values, shares)
    assert statistics.quantiles(values, weights, shares) == approx(expected, abs=1e-6)
    assert statistics.deviation(values, weights) == approx(np.std(values, ddof=1), abs=1e-6)


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["pass", "fail", "unscored", "pending"]), min_size=1),
            st.floats(1, 100),
            st.sampled_from([None, "a", "b"]),
        ),
        min_size=1,
    )
)
def test_every_case_is_counted_once_and_the_interval_holds_the_rate(cases):
    summary = summarize(
        result(number, status, repeat=repeat, weight=weight, case={"group": group})
        for number, (statuses, weight, group) in enumerate(cases)
        for repeat, status in enumerate(statuses)
    )
    counted = summary.passed + summary.failed + summary.unscored + summary.cancelled
    assert counted == summary.total == len(cases)
    assert sum(cause.cases for cause in summary.causes) == summary.failed
    assert 0 <= summary.low <= summary.pass_rate <= summary.high <= 1


def test_judge_errors_and_cancelled_cases_stay_in_the_denominator():
    statuses = ["pass"] * 6 + ["unscored"] * 3 + ["pending"]
    summary = summarize(result(n, status) for n, status in enumerate(statuses))
    assert (summary.passed, summary.unscored, summary.cancelled) == (6, 3, 1)
    assert summary.pass_rate == 0.6


def test_a_metric_counts_only_what_it_scored():
    statuses = ["pass", "pass", "pass", "fail", "blocked", "unscored", "not_applicable"]
    summary = summarize(
        result(n, verdicts={"a": status, "b": "unscored"}) for n, status in enumerate(statuses)
    )
    rate = summary.metrics["a"]
    assert (rate.rate, rate.blocked, rate.unscored, rate.not_applicable) == (0.75, 1, 1, 1)
    assert (rate.low, rate.high) == approx((0.3006, 0.9544), abs=1e-4)
    assert summary.metrics["b"].rate is None


def test_repeats_are_folded_first():
    outcomes = [["pass", "pass"], ["pass", "fail"], ["fail", "fail"], ["pass", "pass"]]
    summary = summarize(
        result(n, status, repeat=repeat)
        for n, statuses in enumerate(outcomes)
        for repeat, status in enumerate(statuses)
    )
    assert (summary.total, summary.passed, summary.failed, summary.flaky) == (4, 2, 2, 1)
    assert (summary.pass_rate, summary.pass_at_k, summary.pass_all_k) == (0.625, 0.75, 0.5)
    assert (summary.low, summary.high) == approx(statistics.wilson(0.625, 4))


def test_two_cases_with_one_id_are_not_repeats():
    assert summarize([result(1, id="x"), result(2, "fail", id="x")]).total == 2


def test_variants_do_not_narrow_the_interval():
    parents = [result(n, "fail" if n < 2 else "pass") for n in range(5)]
    variants = [
        result(10 * copy + n, parent.status, case={"group": parent.id})
        for n, parent in enumerate(parents)
        for copy in (1, 2, 3)
    ]
    alone, together = summarize(parents), summarize(parents + variants)
    assert together.total == 20
    assert (together.low, together.high) == approx((alone.low, alone.high))


def test_sampling_weights_undo_oversampled_failures():
    kept = [result(n, "fail", ms=1000) for n in range(10)]
    sampled = [result(n, ms=100, weight=9) for n in range(10, 20)]
    summary = summarize(kept + sampled)
    assert summary.pass_rate == approx(0.9)
    assert (summary.low, summary.high) == approx(statistics.wilson(0.9, 100**2 / 820))
    assert summary.latency["end_to_end"].mean == approx(190)
    assert summary.latency["end_to_end"].p50 == 100


def test_requests_and_conversations_are_shown_apart():
    turns = ({"input_tokens": 100, "usd": 0.5}, {"input_tokens": 300})
    summary = summarize(
        [
            result(1, measures=Measures(cost=turns, unpriced_calls=1), retried_usd=0.25),
            result(2, cost={"input_tokens": 50}),
            result(3, measures=Measures(cost=({},))),
        ]
    )
    assert (summary.cost["input_tokens"].mean, summary.cost["input_tokens"].count) == (150, 3)
    assert summary.requests == 4
    assert summary.conversation_cost["input_tokens"].mean == 400
    assert "usd" not in summary.conversation_cost
    assert (summary.cost["usd"].mean, summary.spend_usd, summary.unpriced_calls) == (0.5, 0.75, 1)


def test_the_breakdown_adds_up_to_the_turn():
    parts = [{"tool": 80, "other": 20}, {"generation": 190, "other": 10}, {}]
    summary = summarize(result(n, measures=Measures(breakdown=(p,))) for n, p in enumerate(parts))
    assert summary.breakdown_ms == {"tool": 40, "generation": 95, "other": 15}


def test_causes_scenes_intents_and_decay():
    def intent(expected, predicted):
        status = "pass" if expected == predicted else "fail"
        found = {"status": status, "detail": {"expected": expected, "predicted": predicted}}
        return {"intent_accuracy": found, "intent_recall": found}

    lost = Cause(module="memory", evidence="lost", kind="forgot")
    retention = {"short_term_retention": {"status": "fail", "turns": {2: True, 5: False}}}
    summary = summarize(
        [
            result(1, verdicts=intent("refund", "refund"), case={"scene_name": "售后"}),
            result(2, "fail", verdicts=intent("refund", None), case={"scene_name": "售后"}),
            result(3, verdicts=intent("order", "order"), case={"scene_name": "orders"}),
            result(4, "fail", verdicts=retention, cause=lost),
            result(5, "fail", cause=lost),
        ]
    )
    assert [(c.module, c.cases, c.example_id) for c in summary.causes] == [
        ("memory", 2, "c4"),
        ("tool", 1, "c2"),
    ]
    assert [(name, r.rate) for name, r in summary.scenes.items()] == [("orders", 1), ("售后", 0.5)]
    assert summary.confusion == {"order": {"order": 1}, "refund": {"refund": 1, "(none)": 1}}
    assert summary.skills["refund"].rate == 0.5
    assert {turn: rate.rate for turn, rate in summary.memory_decay.items()} == {2: 1, 5: 0}


def test_one_modules_fault_lowers_no_other_modules_rate():
    right = {"intent_accuracy": "pass", "tool_call_accuracy": "pass"}
    upstream = right | {"tool_call_accuracy": {"status": "fail", "upstream": "memory"}}
    lost = Cause(module="memory", evidence="lost")
    summary = summarize(
        [result(1, verdicts=right), result(2, "fail", verdicts=upstream, cause=lost)]
    )
    calls = summary.metrics["tool_call_accuracy"]
    assert (calls.rate, calls.blocked, summary.modules["tool"].blocked) == (1, 1, 1)
    assert {name: rate.rate for name, rate in summary.modules.items()} == {
        "perception": 1,
        "planning": None,
        "memory": 0,
        "retrieval": None,
        "tool": 1,
        "generation": 1,
    }


def test_ratings_and_the_response_rate():
    ratings = [{"status": "pass", "value": 5}, {"status": "fail", "value": 2}, "not_applicable"]
    summary = summarize(
        result(n, verdicts={"accuracy": rating, "user_satisfaction": rating})
        for n, rating in enumerate(ratings)
    )
    accuracy = summary.metrics["accuracy"]
    assert (accuracy.mean, accuracy.minimum, accuracy.maximum) == (3.5, 2, 5)
    assert accuracy.deviation == approx(2.1213, abs=1e-4)
    assert summary.response_rate == approx(2 / 3)


@pytest.mark.parametrize("module", ["analysis.aggregate", "metrics.measures"])
def test_summaries_import_nothing_heavy(module):
    check = "assert not {'scipy', 'numpy', 'genai_prices', 'openai'} & set(sys.modules)"
    code = f"import sys, spanjury_evaluator.{module}; {check}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_generation_is_not_credited_for_a_lucky_pass():
    lucky = result(0, lucky=Cause(module="retrieval", evidence="Nothing was found."))
    generation = summarize([lucky, result(1)]).modules["generation"]
    assert (generation.passed, generation.blocked) == (1, 1)


def test_a_judges_faults_are_counted_apart_from_missing_spans():
    marks = [{"status": "unscored", "kind": "judge"}, "unscored"]
    results = [result(n, verdicts={"faithfulness": mark}) for n, mark in enumerate(marks)]
    rate = summarize(results).metrics["faithfulness"]
    assert (rate.unscored, rate.kinds) == (2, {"judge": 1})
