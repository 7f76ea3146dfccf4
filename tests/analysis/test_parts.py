"""Cost, time and rates by module and by agent."""

from hypothesis import given, seed
from hypothesis import strategies as st
from pytest import approx

from spanjury.attributes import Module
from spanjury_cli.render.run import print_summary
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import Measures
from spanjury_evaluator.domain.steps import ModelStep, Usage
from spanjury_evaluator.domain.summary import Spend
from spanjury_evaluator.domain.trace import EvalTrace, Turn, known_total
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.metrics.measures import measure
from spanjury_evaluator.present.report.render import render
from tests.analysis.builders import result, run

PRICES = Prices.model_validate({"m": {"input": 4, "output": 8}})


def call(agent="Triage", module="generation", model="m", tokens=1000, ms=10):
    usage = None if tokens is None else Usage(input_tokens=tokens, output_tokens=tokens)
    fields = {"agent": agent, "module": module, "model": model, "usage": usage, "exclusive_ms": ms}
    return ModelStep(kind="model", span_id="s", name="chat", **fields)


def played(number, *turns, complete=True, **fields):
    made = [
        Turn(steps=steps, traced=bool(steps), duration_ms=5 + sum(s.exclusive_ms for s in steps))
        for steps in turns
    ]
    trace = EvalTrace(session_id="s", complete=complete, turns=made)
    return result(number, measures=measure(trace, PRICES), **fields)


CALLS = st.builds(
    call,
    st.sampled_from(["Triage", "Billing", "other", None]),
    st.sampled_from([*Module, None]),
    st.sampled_from(["m", "unlisted"]),
    st.none() | st.integers(0, 9000),
    st.integers(0, 900),
)
TURNS = st.lists(st.lists(CALLS, max_size=3), min_size=1, max_size=3)


@seed(1)
@given(st.lists(st.tuples(TURNS, st.booleans(), st.sampled_from([None, 0.5])), max_size=4))
def test_the_parts_add_up_to_the_totals(sessions):
    results = [played(9, [call()])] + [
        played(n, *turns, complete=complete, retried_usd=retried)
        for n, (turns, complete, retried) in enumerate(sessions)
    ]
    summary = summarize(results)
    for parts in (summary.cost_by_module.values(), summary.cost_by_agent.values()):
        spent = known_total([summary.retried_usd, *(part.usd for part in parts)])
        assert spent == approx(summary.spend_usd)
        assert sum(part.model_calls for part in parts) == summary.model_calls
        assert sum(part.unpriced_calls for part in parts) == summary.unpriced_calls
        for name in ("input_tokens", "output_tokens"):
            total = summary.cost[name].mean * summary.cost[name].count
            assert known_total(getattr(part, name) for part in parts) == approx(total)
    assert sum(summary.agent_breakdown_ms.values()) == approx(sum(summary.breakdown_ms.values()))


def test_what_is_unknown_of_a_part_is_not_zero():
    calls = [call(), call("Billing", "planning", "unlisted"), call(None, "memory", tokens=None)]
    summary = summarize([played(0, calls)])
    usage = {"model_calls": 1, "input_tokens": 1000, "output_tokens": 1000}
    assert summary.cost_by_agent == {
        "Triage": Spend(**usage, usd=0.012),
        "Billing": Spend(**usage, unpriced_calls=1),
        "other": Spend(model_calls=1, unpriced_calls=1),
    }
    assert summary.cost_by_module["planning"] == summary.cost_by_agent["Billing"]


def test_results_that_were_stored_without_parts_give_none():
    old = result(1, measures=Measures(cost=({"model_calls": 1, "usd": 1},)))
    summary = summarize([played(0, [call()]), old])
    assert (summary.spend_usd, summary.cost_by_module) == (approx(1.012), {})


def test_an_agent_is_at_fault_only_where_the_cause_lay_in_its_step():
    both, blamed = [call(), call("Billing")], Cause(module="tool", evidence="x", agent="Billing")
    agents = summarize(
        [
            played(0, [call()]),
            played(1, both),
            played(2, both, status="fail", cause=blamed),
            played(3, both, status="fail", cause=Cause(module="unknown", evidence="x")),
            played(4, both, status="unscored"),
        ]
    ).agents
    counts = {name: (rate.passed, rate.failed, rate.unscored) for name, rate in agents.items()}
    assert counts == {"Triage": (3, 0, 2), "Billing": (1, 1, 2)}
    assert agents["Billing"].rate == 0.5


def test_the_terminal_and_reports_show_the_parts(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    several = run([played(0, [call(), call("Billing", "planning", "unlisted")], retried_usd=0.5)])
    print_summary(several)
    shown, report = " ".join(capsys.readouterr().out.split()), render(several)
    assert "Billing – 1 1,000 1,000 1 unpriced retried attempts $0.5" in shown
    assert "generation $0.012 1 1,000 1,000" in shown
    assert "| Planning (1 unpriced) | – | 1 | 1,000 | 1,000 |" in report
    assert "| Triage | 10 ms | 10 ms | 10 ms | 40% |" in report
    alone = render(run([played(0, [call()])]))
    assert "Cost by module" in alone and "Triage" not in alone
