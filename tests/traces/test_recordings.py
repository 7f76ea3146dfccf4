"""Real instrumentors against a scripted model; `record.py` made the files."""

import pytest

from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.traces.rebuild import read_traces


def trace_of(store, session, **rules):
    return read_traces(store, [session], TraceRules.model_validate(rules))[session]


def said(trace):
    return [(turn.input, turn.output) for turn in trace.turns]


@pytest.mark.parametrize("library", ["otel", "openinference"])
def test_responses_api(recorded, library):
    trace = trace_of(recorded, f"responses-{library}")
    assert said(trace) == [("K-7 还有吗？", "还有 4 件。"), ("Thanks", "Bye.")]
    assert (trace.model_calls, trace.input_tokens, trace.cached_input_tokens) == (3, 300, 90)
    assert [(c.name, c.arguments, c.result, c.ok) for c in trace.tool_calls] == [
        ("check_stock", {"sku": "K-7"}, "4", None)
    ]
    assert [turn.history for turn in trace.turns] == ["Be brief.\nK-7 还有吗？", None]


@pytest.mark.parametrize("library", ["otel", "openinference"])
def test_failed_model_calls(recorded, library):
    trace = trace_of(recorded, f"failures-{library}")
    assert said(trace) == [("Hi", "Hello."), ("Again", None)]
    assert [(c.model, c.ok, c.input_tokens) for c in trace.calls] == [
        ("m", False, None),
        ("m", True, 10),
        ("m", False, None),
    ]
    assert trace.turns[0].error is None
    assert "slow down" in trace.turns[1].error


def test_ninety_messages_overflow_the_attribute_limit(recorded):
    assert max(
        s.dropped_attributes for s in recorded.sessions(["long-history"])["long-history"].spans
    )
    trace = trace_of(recorded, "long-history")
    assert said(trace) == [("Are you there?", "Still here.")]
    assert [(c.model, c.input_tokens, c.cached_tokens) for c in trace.calls] == [("m", 10, 3)]


@pytest.mark.parametrize("session", ["mcp-client", "mcp-pydantic-ai"])
def test_an_mcp_call_counts_once(recorded, session):
    trace = trace_of(recorded, session)
    assert said(trace) == [("Reserve 9 of K-7", "Only 4 are left.")]
    assert [(c.name, c.arguments, c.result, c.ok) for c in trace.tool_calls] == [
        ("check_stock", {"sku": "K-7"}, "4", True),
        ("reserve", {"sku": "K-7", "units": 9}, None, False),
    ]
    assert "reserve" in trace.tool_calls[1].error


def test_a_handoff_is_planning_and_an_agent_can_be_a_tool(recorded):
    trace = trace_of(recorded, "handoff")
    assert said(trace) == [("K-7 还有吗？", "K-7 还有 4 件。")]
    assert [call.name for call in trace.tool_calls] == ["check_stock", "translate"]
    assert trace.model_calls == 5
    assert "planning" in trace.turns[0].module_ms


def test_handing_off_until_the_turn_limit_is_a_crash(recorded):
    (turn,) = trace_of(recorded, "handoff-loop").turns
    assert (turn.output, turn.error) == (None, "Max turns exceeded: {'max_turns': 3}")


def test_rules_give_a_graph_its_modules(recorded):
    trace = trace_of(
        recorded,
        "graph",
        modules={"perception": "classify", "retrieval": "policy"},
        intent={"span": "classify", "path": "intent"},
        route={"span": "classify", "path": "intent",
               "values": {"stock": "SKILL_HIT", "policy": "SKILL_MISS"}},
    )  # fmt: skip
    assert said(trace) == [
        ("Is K-7 in stock?", "4 are left."),
        ("Can I return it?", "Within 7 days."),
    ]
    assert [turn.perception.intents for turn in trace.turns] == [("stock",), ("policy",)]
    assert [turn.plan.route for turn in trace.turns] == ["SKILL_HIT", "SKILL_MISS"]
    assert [call.module for call in trace.calls] == ["perception", "generation"] * 2
    assert [chunk.text for chunk in trace.retrieved] == ["Returns are taken for 7 days."]


def test_rules_can_name_the_spans_of_each_route(recorded):
    trace = trace_of(recorded, "graph", routes={"SKILL_HIT": "stock", "SKILL_MISS": "policy"})
    assert [turn.plan.route for turn in trace.turns] == ["SKILL_HIT", "SKILL_MISS"]


def test_a_graphs_intent_needs_no_rule(recorded):
    turns = trace_of(recorded, "graph").turns
    assert [turn.perception.intents for turn in turns] == [("stock",), ("policy",)]


def test_a_session_key_of_ones_own(recorded):
    assert read_traces(recorded, ["triage"]) == {}
    assert trace_of(recorded, "triage", session_keys="graph.node.id").model_calls >= 1
