from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchmarks.gate import AGENTS, Simulation
from spanjury_cli.render.analysis import print_gate
from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.gate import gate
from spanjury_evaluator.domain.run import Measures
from spanjury_evaluator.domain.settings.gate import GateSettings
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.present import ci
from spanjury_evaluator.present.gate import GateView
from spanjury_evaluator.present.literal import markdown_code, one_line
from tests.analysis.builders import HOSTILE, failing, result, run


def failures(new, baseline=None, **settings):
    outcome = gate(new, GateSettings(**settings), baseline)
    assert outcome.passed == (not outcome.failures)
    return [check.name for check in outcome.failures]


def test_an_unchanged_or_better_run_passes():
    assert failures(failing(20, [1]), failing(20, [1])) == []
    assert failures(failing(20), failing(20, range(9))) == []


def test_a_drop_fails_unless_it_is_tolerated():
    base, new = failing(100), failing(100, range(5))
    assert failures(new, base) == ["pass_rate"]
    assert failures(new, base, tolerance={"quality": 0.05}) == []
    assert failures(new, base, ignore=["pass_rate"]) == []
    assert failures(failing(100, [1]), base, max_newly_failing=0) == ["newly_failing"]


def test_judge_errors_are_never_green():
    new = run(result(n, "pass" if n < 6 else "unscored") for n in range(10))
    assert failures(new, min={"pass_rate": 0.5}) == ["scored"]
    assert failures(new, new) == ["scored", "paired"]
    assert failures(new, failing(10)) == ["scored", "paired", "pass_rate"]
    assert failures(new, new, max_unscored=4) == []


def test_other_missing_evidence_fails():
    cancelled = run([*failing(99).cases, result(99, "pending")], status="cancelled")
    assert failures(cancelled, failing(100)) == ["finished"]
    assert failures(failing(5), failing(30)) == ["paired"]
    assert failures(run([result(50)]), failing(30)) == ["paired"]
    assert "scored" in failures(run([]), min={"pass_rate": 0})
    nothing = run([result(1, "unscored")])
    assert failures(nothing, nothing, max_unscored=9) == ["scored", "paired"]


def test_thresholds():
    new = run(result(n, "pass" if n else "fail", ms=100 * (n + 1)) for n in range(10))
    assert failures(new, min={"pass_rate": 0.9}, max={"end_to_end_ms": 550}) == []
    assert failures(new, min={"pass_rate": 0.91}, max={"end_to_end_ms.p95": 900}) == [
        "min pass_rate",
        "max end_to_end_ms.p95",
    ]


def test_a_threshold_must_hold_whatever_the_unknown_part_is():
    statuses = ["pass"] * 8 + ["unscored"] * 2
    partly = Measures(cost=({"usd": 0.1},), unpriced_calls=1)
    new = run(
        result(n, verdicts={"m": s, "off": "unscored"}, measures=partly)
        for n, s in enumerate(statuses)
    )
    assert failures(new, min={"m": 0.8}) == []
    assert failures(new, min={"m": 0.9, "off": 0}) == ["min m", "min off"]
    assert failures(new, max={"usd": 5, "first_token_ms": 5}) == ["max usd", "max first_token_ms"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "nothing to check"),
        ({"min": {"passrate": 1}}, "did you mean pass_rate"),
        ({"min": {"pass_rate": 90}}, "from 0 to 1"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        failures(failing(3), **settings)


def test_recorded_text_stays_text_in_junit_and_markdown():
    cause = Cause(module="tool", evidence=HOSTILE)
    new = run(result(n, "fail", id=f"<i>{n}\x00", cause=cause) for n in range(12))
    outcome = gate(new, GateSettings(), failing(12))
    suite = ElementTree.fromstring(ci.junit(outcome)).find("testsuite")
    (failure,) = suite.iter("failure")
    assert (suite.get("tests"), suite.get("failures")) == (str(len(outcome.checks)), "1")
    assert "<i>0\\x00 [tool] from $5 to $9, **x**, ![a](p.png), <b>" in failure.text
    page = MarkdownIt("js-default", {"html": True}).render(ci.markdown(outcome))
    assert "from $5 to $9, **x**, ![a](p.png), &lt;b&gt;" in page
    assert "and 2 more" in page
    assert not any(raw in page for raw in ("<img", "<b>", "<i>", "<script", "\x1b"))


@given(st.text("`*|\\<a> \n\r\x00[]()", min_size=1).filter(str.strip))
def test_any_text_is_one_code_span(text):
    (inline,) = MarkdownIt().parseInline(markdown_code(text))
    assert [(token.type, token.content) for token in inline.children] == [
        ("code_inline", one_line(text))
    ]


@pytest.mark.parametrize("agent", list(AGENTS)[1:])
def test_an_unchanged_noisy_agent_is_seldom_stopped(agent):
    assert Simulation(agent, 30, 400).rates().run <= 0.05


def test_other_metrics_add_few_false_alarms():
    assert Simulation("very noisy", 30, 400, every_metric=True).rates().run <= 0.05


def test_a_real_drop_in_a_noisy_agent_is_stopped():
    rates = Simulation("noisy", 200, 50, broken=20).rates()
    assert min(rates.run, rates.stored) >= 0.9


def test_a_passing_gate_still_names_new_failures_and_no_credential(capsys):
    key = "sk-" + "a1B2" * 8
    leak = result(19, "fail", cause=Cause(module="unknown", evidence=f"It said {key}"))
    found = gate(run([*map(result, range(19)), leak]), GateSettings(), failing(20))
    print_gate(GateView(found))
    shown = capsys.readouterr().out
    assert found.passed and "1 failed of unknown cause, such as c19" in shown
    assert key not in shown + ci.markdown(found) + ci.junit(found)
