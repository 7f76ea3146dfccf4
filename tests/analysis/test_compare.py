import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.compare import compare
from spanjury_evaluator.analysis.trends import trend
from spanjury_evaluator.analysis.variants import side_by_side
from spanjury_evaluator.domain.run import JudgeRecord, Measures
from spanjury_evaluator.domain.units import show, show_change
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.present.comparison import view_of
from spanjury_evaluator.services.comparing import read_outcomes
from tests.analysis.builders import failing, result, run


def change(comparison, name):
    return next(each for each in comparison.changes if each.name == name)


def test_cases_pair_by_content_and_flips_go_by_cause():
    lost = Cause(module="memory", evidence="the order id was not injected")
    base = run([result(0), result(1), result(2, "fail"), result(3), result(4)])
    new = run(
        [
            result(2, id="c0"),
            result(0, "fail", id="renamed", cause=lost),
            result(1),
            result(3, case={"expected_contains": ["edited"]}),
            result(5),
        ]
    )
    comparison = compare(base, new)
    assert comparison.paired == 3
    assert (comparison.added, comparison.removed) == (("c3", "c5"), ("c3", "c4"))
    (broken,), (fixed,) = comparison.newly_failing["memory"], comparison.newly_fixed["tool"]
    assert (broken.id, broken.base_id, broken.evidence) == ("renamed", "c0", lost.evidence)
    assert (fixed.id, fixed.base_id) == ("c0", "c2")
    assert not comparison.regression


@given(st.sets(st.integers(0, 29)), st.sets(st.integers(0, 29)))
def test_swapping_the_runs_mirrors_the_result(before, after):
    base, new = failing(30, before), failing(30, after)
    there, back = compare(base, new).pass_rate, compare(new, base).pass_rate
    assert there.change == approx((len(before) - len(after)) / 30)
    assert (there.low, there.high, there.p) == approx((-back.high, -back.low, back.p))
    assert {there.outcome, back.outcome} in (
        {"level"},
        {"level", "inconclusive"},
        {"better", "worse"},
    )
    assert not compare(new, new).regression


@pytest.mark.parametrize(
    ("cases", "broken", "regression"),
    [(200, 1, False), (10, 3, False), (10, 4, True), (200, 4, True), (3, 3, True), (1, 1, False)],
)
def test_a_few_new_failures_and_no_fix_are_a_regression(cases, broken, regression):
    assert compare(failing(cases), failing(cases, range(broken))).regression is regression


def test_variants_and_repeats_of_one_case_are_one_observation():
    def variants(status):
        family = [result(n, status, case={"group": "c0"}) for n in range(8)]
        return run([*family, result(8), result(9)])

    def repeats(status):
        return run(result(n, "pass" if n else status, repeat=r) for n in range(5) for r in range(8))

    for make in variants, repeats:
        assert compare(make("pass"), make("fail")).pass_rate.p == approx(0.25)


@pytest.mark.parametrize("gone", ["unscored", "not_applicable"])
def test_a_level_metric_that_scored_fewer_cases_is_said(gone):
    def scoring(count):
        statuses = ["pass"] * count + [gone] * (30 - count)
        return run(result(n, verdicts={"faithfulness": s}) for n, s in enumerate(statuses))

    comparison = compare(scoring(30), scoring(20))
    assert change(comparison, "faithfulness").change == 0
    assert comparison.notes == ("Too few cases were scored: faithfulness from 30 to 20.",)
    assert comparison.regression


def test_an_upstream_fault_is_no_regression_of_the_metric_it_blocks():
    blocked = {"a": "blocked", "b": {"status": "fail", "upstream": "memory"}}
    base = run(result(n, verdicts={"a": "pass", "b": "pass"}) for n in range(20))
    new = run(result(n, "fail", verdicts=blocked) for n in range(20))
    assert [each.name for each in compare(base, new).changes if each.regression] == ["pass_rate"]


def test_a_metric_can_regress_while_every_case_passes():
    def grounded(failures):
        statuses = ["fail"] * failures + ["pass"] * (40 - failures)
        return run(result(n, verdicts={"faithfulness": s}) for n, s in enumerate(statuses))

    assert change(compare(grounded(0), grounded(10)), "faithfulness").regression


def test_rubric_ratings_are_compared_as_ratings():
    def rated(value):
        verdicts = {"rubric_accuracy": {"status": "pass", "value": value}}
        return run((result(n, verdicts=verdicts) for n in range(12)), profile="rubric")

    moved = change(compare(rated(5), rated(3)), "rubric_accuracy")
    assert (moved.change, moved.unit, moved.regression) == (-2, "number", True)


def spending(tokens=1.0, slowness=1.0, ms=800):
    return run(
        result(n, ms=(ms + n * ms / 50) * slowness, cost={"input_tokens": (900 + 40 * n) * tokens})
        for n in range(12)
    )


@pytest.mark.parametrize(
    ("new", "regressed"),
    [
        ({"tokens": 1.05}, []),
        ({"tokens": 1.3}, ["input_tokens"]),
        ({"slowness": 1.45}, []),
        ({"slowness": 2}, ["end_to_end_ms"]),
        ({"tokens": 0.5, "slowness": 0.2}, []),
    ],
)
def test_cost_and_latency_regress_only_beyond_their_tolerance(new, regressed):
    comparison = compare(spending(), spending(**new))
    assert [each.name for each in comparison.changes if each.regression] == regressed
    tokens = change(comparison, "input_tokens")
    assert tokens.relative == approx(new.get("tokens", 1) - 1)
    assert tokens.low <= tokens.change <= tokens.high


def test_a_few_milliseconds_are_never_a_regression():
    assert not compare(spending(ms=5), spending(ms=5, slowness=10)).regression


def test_an_unpriced_model_does_not_look_cheaper():
    partly = Measures(cost=({"usd": 0.1},), unpriced_calls=1)
    base = run(result(n, cost={"usd": 1}) for n in range(20))
    moved = change(compare(base, run(result(n, measures=partly) for n in range(20))), "usd")
    assert (moved.outcome, moved.new, moved.lost_evidence) == ("unknown", None, True)


JUDGED = {"judge": JudgeRecord(model="a", prompts={"p": "1"}), "metrics": {"m": 1}}


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"basis": "judge"}, "basis"),
        ({"scope": "TOOL"}, "scope"),
        ({"profile": "rubric"}, "profile"),
        ({"judge": JudgeRecord(model="b")}, "judge differs"),
        ({"judge": JudgeRecord(model="a", prompts={"p": "2"})}, "prompt for p"),
        ({"metrics": {"m": 2}}, "version of m"),
        ({"settings": {"request": {"metrics": ["m"]}}}, "choice of metrics"),
    ],
)
def test_runs_that_were_scored_differently_are_refused(other, reason):
    with pytest.raises(UserError, match=reason):
        compare(failing(3, **JUDGED), failing(3, **JUDGED | other))


def test_runs_of_other_cases_are_refused():
    with pytest.raises(UserError, match="no case in common"):
        compare(run([result(1)]), run([result(2)]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_exported_file_compares_like_its_run(tmp_path, encoding, indent):
    base, new = failing(9, [1]), failing(9, range(8))
    path = tmp_path / "base.json"
    path.write_text(base.model_dump_json(indent=indent), encoding)
    assert compare(read_outcomes(path), new) == compare(base, new)


@pytest.mark.parametrize("text", ["", "[]", '{"cases": []}', '{"format_version": 9, "cases": []}'])
def test_a_file_that_is_no_run_is_refused(tmp_path, text):
    (path := tmp_path / "base.json").write_text(text)
    with pytest.raises(UserError, match=r"base\.json"):
        read_outcomes(path)


def test_a_damaged_case_in_a_file_is_refused(tmp_path):
    (path := tmp_path / "base.json").write_text(failing(2).model_dump_json().replace("userI", "i"))
    with pytest.raises(UserError, match="damaged case"):
        compare(read_outcomes(path), failing(2))


def variant(name, failures, usd, ms, **fields):
    cost = {"usd": usd, "input_tokens": 90, "output_tokens": 10}
    statuses = ["fail"] * failures + ["pass"] * (10 - failures)
    results = (result(n, s, cost=cost, ms=ms) for n, s in enumerate(statuses))
    return run(results, variant=name, **fields)


def test_only_a_variant_with_nothing_to_offer_is_marked_as_beaten():
    table = side_by_side(
        [
            variant("large", 0, 0.02, 900),
            variant("small", 2, 0.001, 300),
            variant("twin", 2, 0.001, 310),
            variant("old", 3, 0.01, 500),
        ]
    )
    assert table.cost_name == "usd"
    assert [each.beaten_by for each in table.variants] == [(), (), (), ("small", "twin")]


def test_variants_fall_back_to_tokens_and_need_the_same_cases():
    table = side_by_side([variant("a", 0, 1, 1), failing(10)])
    assert (table.cost_name, table.variants[1].beaten_by) == (None, ())
    unpriced = variant("b", 0, 1, 1)
    summary = unpriced.summary.model_copy(update={"unpriced_calls": 1})
    table = side_by_side([variant("a", 0, 1, 1), unpriced.model_copy(update={"summary": summary})])
    assert (table.cost_name, table.variants[0].cost) == ("tokens", 100)
    with pytest.raises(UserError, match="cases differ"):
        side_by_side([variant("a", 0, 1, 1), variant("b", 0, 1, 1, dataset_hash="x")])


def test_a_trend_marks_where_runs_stop_being_alike():
    runs = [failing(4), failing(4, [0]), failing(4, scope="TOOL"), failing(4, status="cancelled")]
    points = trend(reversed(runs), "pass_rate")
    assert [point.figure.value for point in points] == [1, 0.75, 1]
    assert [bool(point.break_before) for point in points] == [False, False, True]
    assert trend(runs, "usd.p95")[0].figure is None
    with pytest.raises(UserError, match="did you mean pass_rate"):
        trend(runs, "passrate")


def test_figures_as_text():
    shares = [show(value, "share") for value in (1, 0.99999, 0.00001, 0.5, None)]
    assert shares == ["100%", "99.9%", "0.1%", "50%", "n/a"]
    assert (show(0.0000123, "usd"), show(1234, "ms")) == ("$0.0000123", "1.23 s")
    assert [show_change(value, "share") for value in (-0.125, 0)] == ["-12.5 pt", "0 pt"]


def test_renamed_cases_pair_in_any_order_and_spelling():
    base = run([result(0), result(1, "fail"), result(2)])
    respelt = {"notes": "moved", "expected_contains": []}
    new = run([result(2, id="c0"), result(1, id="x", case=respelt), result(0, "fail", id="c2")])
    comparison = compare(base, new)
    assert (comparison.paired, comparison.added, comparison.removed) == (3, (), ())
    flips = (*comparison.newly_failing["tool"], *comparison.newly_fixed["tool"])
    assert [(flip.base_id, flip.id) for flip in flips] == [("c0", "c2"), ("c1", "x")]


def test_a_comparison_that_shows_little_says_so():
    assert "Only 2 of the base's 20 cases" in str(
        view_of(compare(failing(20), failing(2))).caveats[0]
    )
    assert "says nothing about a change" in compare(same := failing(5), same).notes[0]


def test_a_cost_cannot_fall_by_more_than_all_of_it():
    base, new = (run(result(n, cost={"tool_calls": c * (n < 1)}) for n in range(4)) for c in (1, 0))
    assert compare(base, new).changes[-1].low == -0.25


def test_runs_with_other_simulated_users_are_not_compared():
    first, second = (failing(3, simulated_user=JudgeRecord(model=name)) for name in "ab")
    assert compare(first, failing(3)).paired == 3
    with pytest.raises(UserError, match="simulated user differs"):
        compare(first, second)
