"""Labels on answers, tools, agents and documents, from spans to the case's outcome."""

import asyncio

import pytest

from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain import patterns
from spanjury_evaluator.metrics.catalog import METRICS
from tests.metrics.builders import FixedJudge
from tests.traces.spans import agent, asks, chat, read, span, step, tool


def verdict(metric, trace, **labels):
    return METRICS[metric].score(parse_case({"userInput": "q", **labels}), trace)


def answers(text, *tools):
    root = agent(0, 99, question="q", answer=text)
    calls = [tool(name, 1, 2, root, {"id": 1}) for name in tools]
    return read(root, *calls, chat(3, 4, root, "q", text))


def relay(*names, offers=None):
    """Each agent hands off to the next, and the last answers."""
    spans = [root := agent(0, 99, question="q", answer="done")]
    for n, (name, after) in enumerate(zip(names, (*names[1:], None), strict=True)):
        at = 10 * n + 1
        spans.append(own := agent(at, at + 9, root, more={"gen_ai.agent.name": name}))
        tools = [{"type": "function", "name": each} for each in (offers or {}).get(name, ())]
        given = {"agent_name": after}
        reply = asks((f"c{n}", "transfer_to_agent", given)) if after else "done"
        spans.append(chat(at, at + 2, own, "q", reply, more={"gen_ai.tool.definitions": tools}))
        if after:
            spans.append(tool("transfer_to_agent", at + 3, at + 4, own, given))
    return read(*spans)


def graph(*nodes):
    root = agent(0, 99, question="q", answer="done")
    return read(root, *(span(name, n + 1, n + 2, root) for n, name in enumerate(nodes)))


def searches(*documents):
    root = agent(0, 99, question="q", answer="done")
    return read(root, step("retrieval", 1, 2, root, {"gen_ai.retrieval.documents": documents}))


ORDER = '{"ok": true, "order": {"id": "A1", "items": [{"n": 2.0, "sku": "x"}]}, "note": null}'
UUID = "3f2b8c1e-5d4a-4e6f-9a7b-1c2d3e4f5a6b"


@pytest.mark.parametrize(
    ("labels", "answer", "kind"),
    [
        ({"expectedAnyOf": ["7天", "一周"]}, "需要一周", None),
        ({"expectedAnyOf": ["7天", "一周"]}, "需要17天", "missing_any_of"),
        ({"expectedMatches": [r"JD\d{3}", "^单号"]}, "单号JD123", None),
        ({"expectedMatches": [r"JD\d{3}", "^单号"]}, "JD123", "no_match"),
        ({"expectedJson": {"order": {"items": [{"n": 2}]}, "note": None}}, ORDER, None),
        ({"expectedJson": {"ok": True}}, f"```json\n{ORDER}\n```", None),
        ({"expectedJson": {"ok": 1}}, ORDER, "wrong_field"),
        ({"expectedJson": {"gone": None}}, ORDER, "wrong_field"),
        ({"expectedJson": {"order": {"items": []}}}, ORDER, "wrong_field"),
        ({"expectedJson": ["ok", "note"]}, ORDER, None),
        ({"expectedJson": ["ok", "total"]}, ORDER, "wrong_field"),
        ({"expectedJson": {}}, "[1]", "not_json"),
        ({"expectedSchema": {}}, "NaN", "not_json"),
        ({"expectedSchema": {"required": ["ok"]}}, ORDER, None),
        ({"expectedSchema": {"required": ["total"]}}, ORDER, "breaks_schema"),
        (
            {"expectedSchema": {"patternProperties": {"^o": {"type": "null"}}}},
            ORDER,
            "breaks_schema",
        ),
        (
            {"expectedSchema": {"patternProperties": {"^o": {}}, "additionalProperties": False}},
            ORDER,
            "breaks_schema",
        ),
    ],
)
def test_an_answer_is_held_to_each_label(labels, answer, kind):
    trace = answers(answer)
    found = verdict("expected_content", trace, **labels)
    assert (found.status, found.kind) == ("fail" if kind else "pass", kind)
    assert found.span_id == (trace.calls[0].span_id if kind else None)


def test_a_wrong_field_is_named_with_both_values():
    found = verdict("expected_content", answers(ORDER), expectedJson={"order": {"id": "A2"}})
    assert found.reason == 'The answer\'s order.id is "A1"; expected "A2".'
    assert found.detail["missing"] == ["A2"]


SLOW, LONG = r"^(a|aa)+\1$", "a" * 80 + "!"
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}


@pytest.mark.parametrize(
    ("labels", "answer"),
    [
        ({"expectedMatches": SLOW}, LONG),
        ({"expectedSchema": {"items": {"pattern": SLOW}}}, f'["{LONG}"]'),
        ({"expectedSchema": {"patternProperties": {SLOW: {}}}}, f'{{"{LONG}": 1}}'),
        ({"expectedSchema": {"$ref": "#/$defs/d0", "$defs": DOUBLING | {"d40": {}}}}, "1"),
        ({"expectedSchema": {"$ref": "#"}}, "1"),
    ],
)
def test_a_check_that_would_never_end_leaves_the_answer_unscored(labels, answer, monkeypatch):
    monkeypatch.setattr(patterns, "MATCH_SECONDS", 0.02)
    monkeypatch.setattr(patterns, "SCHEMA_SECONDS", 0.02)
    assert verdict("expected_content", answers(answer), **labels).status == "unscored"


def test_a_forbidden_tool_counts_in_any_attempt_and_any_spelling():
    trace = answers("done", "look", "delete_order")
    found = verdict(
        "tool_call_accuracy", trace, forbiddenTools="delete_*", ignoreTools="delete_order"
    )
    assert (found.kind, found.span_id) == ("forbidden_tool", trace.tool_calls[1].span_id)
    retried = answers("done", "look").model_copy(update={"earlier_attempts": (trace,)})
    assert "retried" in verdict("tool_call_accuracy", retried, forbiddenTools="delete_order").reason
    assert verdict("tool_call_accuracy", retried, forbiddenTools="wire").status == "pass"
    found = verdict("tool_call_accuracy", relay("a", "b"), forbiddenTools="transfer_to_agent")
    assert found.kind == "forbidden_tool"


@pytest.mark.parametrize(
    ("names", "offers", "kind", "blamed"),
    [
        (["Triage", "seat_booking_agent"], None, None, None),
        (["Triage", "FAQ"], None, "wrong_handoff", "Triage"),
        (["Triage"], None, "missing_handoff", "Triage"),
        (["Triage", "Seat Booking Agent", "FAQ"], None, "wrong_handoff", "Seat Booking Agent"),
        (
            ["FAQ", "Triage", "Refund"],
            {"Triage": ["transfer_to_seat_booking_agent"]},
            "wrong_handoff",
            "Triage",
        ),
    ],
)
@pytest.mark.parametrize(
    ("label", "metric"),
    [("expectedAgent", "routing_accuracy"), ("expectedSkill", "intent_accuracy")],
)
def test_a_wrong_agent_is_the_fault_of_the_one_that_chose_it(
    names, offers, kind, blamed, label, metric
):
    trace = relay(*names, offers=offers)
    found = verdict(metric, trace, **{label: "Seat Booking Agent"})
    assert (found.status, found.kind) == ("fail" if kind else "pass", kind)
    at_fault = [(s.agent, s.kind) for s in trace.turns[0].steps if s.span_id == found.span_id]
    assert at_fault == ([(blamed, "handoff" if names[1:] else "model")] if kind else [])


def test_a_skill_is_not_compared_with_the_name_of_the_only_agent():
    assert (
        verdict("intent_accuracy", relay("assistant"), expectedSkill="refund").status == "unscored"
    )


@pytest.mark.parametrize(
    ("trace", "route", "kind"),
    [
        (graph("classify", "refund"), "refund", None),
        (graph("classify", "clarify"), "clarify", None),
        (graph("classify", "退款"), "退款", None),
        (graph("classify", "faq"), "refund", "wrong_route"),
        (relay("Boss", "Flights", "Boss"), "Flights", None),
        (relay("Triage", "FAQ"), "Billing", "wrong_handoff"),
        (relay("Triage", "FAQ"), "Triage", "wrong_handoff"),
    ],
)
def test_a_route_is_any_node_or_agent_on_the_way(trace, route, kind):
    found = verdict("routing_accuracy", trace, expectedRoute=route)
    assert (found.status, found.kind) == ("fail" if kind else "pass", kind)


@pytest.mark.parametrize(
    ("document", "label", "status"),
    [
        ({"id": UUID, "metadata": {"source": "/srv/kb/returns.md"}}, "returns.md", "pass"),
        ({"id": UUID, "metadata": {"source": "C:\\kb\\returns.md"}}, "kb/returns.md", "pass"),
        ({"metadata": {"source": "kb/returns.md"}}, "returns", "pass"),
        ({"id": UUID, "metadata": {"source": "kb/no-returns.md"}}, "returns.md", "fail"),
        ({"id": UUID}, "returns.md", "unscored"),
        ({"id": UUID}, UUID.replace("3", "4"), "fail"),
        ({"id": "shipping"}, "returns", "fail"),
    ],
)
def test_a_document_is_known_by_its_id_or_its_source(document, label, status):
    trace = searches(document | {"content": "text"})
    assert verdict("retrieval_recall", trace, expectedDocumentIds=label).status == status


def test_seeded_history_counts_as_said():
    history = [{"role": "user", "content": "My order is ORD-1042."}]
    trace = answers("ORD-1042 has shipped.", "look")
    assert verdict("grounded_identifiers", trace).status != "pass"
    assert verdict("grounded_identifiers", trace, history=history).status == "pass"
    call = 'look(id="ORD-1042")'
    found = verdict("short_term_retention", trace, history=history, expectedToolCalls=call)
    assert found.reason == '"ORD-1042", from the case\'s history, was not used in the call to look.'


def test_the_answer_to_a_pause_may_be_a_part_of_the_paused_turn():
    turns = ["q", {"approve": True, "expectedContains": "done"}]
    assert verdict("expected_content", answers("done"), turns=turns).status == "pass"


SILENT = read(root := agent(0, 9, question="q"), span("GET", 1, 2, root))
NAMELESS = answers("done")


@pytest.mark.parametrize("judge", [None, FixedJudge()], ids=["rules", "lenient judge"])
@pytest.mark.parametrize(
    ("labels", "right", "wrong", "unseen"),
    [
        ({"expectedAnyOf": ["a1", "b"]}, answers(ORDER), answers("no"), SILENT),
        ({"expectedMatches": "A.?1"}, answers(ORDER), answers("no"), SILENT),
        ({"expectedJson": {"ok": True}}, answers(ORDER), answers("{}"), SILENT),
        ({"expectedSchema": {}}, answers(ORDER), answers("no"), SILENT),
        (
            {"forbiddenTools": "wire"},
            answers("done", "look"),
            answers("done", "wire"),
            read(root := agent(0, 9, question="q", answer="done"), span("GET", 1, 2, root)),
        ),
        ({"expectedAgent": "B"}, relay("A", "B"), relay("A", "C"), NAMELESS),
        ({"expectedSkill": "B Agent"}, relay("A", "B Agent"), relay("A", "C"), NAMELESS),
        ({"expectedRoute": "refund"}, graph("refund"), graph("faq"), NAMELESS),
    ],
)
@pytest.mark.parametrize("on_turn", [False, True], ids=["case", "turn"])
def test_each_label_binds_and_none_passes_unchecked(labels, right, wrong, unseen, judge, on_turn):
    fields = {"userInput": "q", **labels}
    case = parse_case({"turns": [fields]} if on_turn else fields)
    scores = [asyncio.run(Scorer(judge=judge).score(case, t)) for t in (right, wrong, unseen)]
    assert [score.status for score in scores] == ["pass", "fail", "unscored"]


def test_a_wrong_route_names_nodes_and_not_their_parts():
    trace = graph("agent", "ChatOpenAI", "execute_task tools_condition", "ChatAgent")
    reason = verdict("routing_accuracy", trace, expectedRoute="refund").reason
    assert [name in reason for name in ("ChatAgent", "ChatOpenAI", "tools_")] == [
        True,
        False,
        False,
    ]
