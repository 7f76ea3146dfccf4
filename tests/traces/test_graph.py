"""The step graph: agents, hand-offs, pauses, prompts, and the forms in which it is stored."""

import gc
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from spanjury.masking import mask_values
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.traces.rebuild import read_traces
from spanjury_evaluator.traces.tree import Node
from tests.traces.spans import agent, asks, chat, gives, read, says, span, step, tool, turn_of

REPORTED = Path(__file__).with_name("reported")
RESULT = "gen_ai.tool.call.result"
PAUSED = {
    "status": "Error",
    "status_message": "GraphInterrupt((Interrupt(value='Sure?', id='a'),))",
}


def named(name):
    return {"gen_ai.agent.name": name}


def passes(turn):
    return [(each.from_agent, each.to_agent) for each in turn.handoffs]


def stored(trace):
    return trace.model_dump_json(exclude_computed_fields=True)


def only_turn(store, session):
    (turn,) = read_traces(store, [session])[session].turns
    return turn


def test_each_step_has_its_agent(recorded):
    turn = only_turn(recorded, "handoff")
    assert (turn.agent, passes(turn)) == ("clerk", [("triage", "clerk")])
    assert [c.agent for c in turn.calls] == ["triage", "clerk", "clerk", "translator", "clerk"]
    assert turn.agent_ms.keys() == {"triage", "clerk", "translator", "other"}
    assert sum(turn.agent_ms.values()) == pytest.approx(turn.duration_ms)
    assert sum(each.usage.input_tokens for each in turn.steps if each.usage) == 50


def test_the_graph_can_be_queried(recorded):
    turn = only_turn(recorded, "handoff")
    (translate,) = turn.find("tool", name="trans*")
    (call,) = turn.find("model", agent="translator")
    assert (translate.input, translate.output) == ({"input": "4 are left."}, "还有 4 件。")
    assert call.in_tool
    assert translate in turn.ancestors(call)
    assert call in turn.children(turn.ancestors(call)[0])
    assert turn.ancestors(call)[-1] is turn.steps[0]
    assert [each.kind for each in turn.find(module="planning")] == ["handoff"]


def test_the_command_shows_agents_and_messages(spanjury):
    (turn,) = json.loads(spanjury("trace", "graph-approval", "--json").stdout)["turns"]
    assert turn["agent"] == "clerk"
    assert turn["handoffs"] == [{"from_agent": "triage", "to_agent": "clerk"}]
    assert turn["calls"][0]["agent"] == "triage"
    assert turn["calls"][0]["messages"] == [
        {"role": "system", "content": "Be triage."},
        {"role": "user", "content": "Reserve 9 of K-7"},
    ]
    assert turn["calls"][-1]["reply"] == {"content": "9 are reserved."}
    assert [call["agent"] for call in turn["tool_calls"]] == ["clerk"]
    text = spanjury("trace", "graph-approval").stdout
    for shown in ("triage → clerk", "clerk: Reserve 9?", "clerk: reserve {", "By agent"):
        assert shown in text


def test_a_resumed_graph_is_one_turn_and_one_call(recorded):
    turn = only_turn(recorded, "graph-approval")
    assert (turn.input, turn.output, turn.error) == ("Reserve 9 of K-7", "9 are reserved.", None)
    assert [(c.name, c.result, c.ok) for c in turn.tool_calls] == [("reserve", "reserved", True)]
    assert turn.tool_calls[0].asked_by == turn.calls[1].span_id
    assert [(each.input, each.output) for each in turn.find("pause")] == [("Reserve 9?", "true")]
    assert sum(turn.module_ms.values()) == pytest.approx(turn.duration_ms)
    first = turn.find("model")[0]
    assert [(t.name, t.description) for t in first.input.tools] == [
        ("ask_clerk", "Let the clerk take over.")
    ]
    assert (first.input.parameters, first.finish_reason) == ({"temperature": 0}, "tool_calls")


@pytest.mark.parametrize("name", ["adk-merged-tool", "resumed-tool-counts-twice"])
def test_a_right_session_passes_its_case(cli, name):
    cli("import", REPORTED / name / "trace.json")
    done = cli("run", "--recorded", "--dataset", REPORTED / name / "cases.json", "--json")
    (case,) = json.loads(done.stdout)["cases"]
    assert case["status"] == "pass"
    assert {(c["name"], c["ok"]) for c in case["trace"]["tool_calls"]} == {("repair_status", True)}
    assert [turn["duration_ms"] for turn in case["trace"]["turns"]] in ([900], [1800])


def test_a_pause_does_not_fail_the_session(cli):
    cli("import", REPORTED / "graph-interrupt-error/trace.json")
    (turn,) = json.loads(cli("trace", "s1", "--json").stdout)["turns"]
    assert [(c["ok"], c["error"]) for c in turn["tool_calls"]] == [(None, None)]
    assert [(s["kind"], s["outcome"], s["error"]) for s in turn["steps"]] == [
        ("agent", "ok", None),
        ("tool", "paused", None),
        ("pause", "paused", None),
    ]


def test_a_turn_that_still_waits_answers_with_its_question():
    root = agent(0, 9, question="Refund me", **PAUSED)
    turn = turn_of(root, tool("refund", 1, 2, root, {"usd": 9}, **PAUSED))
    assert (turn.output, turn.error, len(turn.find("pause"))) == ("Sure?", None, 1)


def test_a_call_that_waits_for_confirmation_is_paused():
    root = agent(0, 9)
    waits = {"error": "This tool call requires confirmation, please approve or reject."}
    (call,) = turn_of(root, tool("refund", 1, 2, root, more={RESULT: waits})).find("tool")
    assert (call.outcome, call.error) == ("paused", None)


def test_a_call_that_the_next_turn_resumes_counts_there():
    first, second = agent(0, 9, question="Refund me"), agent(20, 29, question="Yes", answer="Done")
    trace = read(
        *(first, chat(1, 2, first, "Refund me", asks(("c", "refund", {"usd": 9})))),
        tool("refund", 3, 4, first, {"usd": 9}, **PAUSED),
        *(second, tool("refund", 21, 22, second, {"usd": 9})),
    )
    assert [[call.ok for call in turn.tool_calls] for turn in trace.turns] == [[], [True]]


@pytest.mark.parametrize(
    ("name", "arguments", "result", "is_handoff"),
    [
        ("transfer_to_agent", {"agent_name": "Billing Desk"}, "null", True),
        ("transfer_to_billing_desk", {}, "Successfully transferred", True),
        ("transfer_to_savings", {"usd": 9}, "Successfully transferred to savings", False),
        ("transfer_to_agent", {"agent_name": "Billing Desk"}, "Error: no such agent", False),
    ],
)
def test_a_tool_that_hands_off_is_no_tool_call(name, arguments, result, is_handoff):
    root = agent(0, 9, more=named("Triage"))
    billing = agent(3, 8, root, more=named("Billing Desk"))
    call = tool(name, 1, 2, root, arguments, {RESULT: result})
    turn = turn_of(root, call, billing, chat(4, 5, billing, "q", "a"))
    assert passes(turn) == [("Triage", "Billing Desk")] * is_handoff
    assert (len(turn.tool_calls), turn.agent) == (not is_handoff, "Billing Desk")


def test_a_handoff_that_only_the_messages_show():
    root, request = span("POST", 0, 9), asks(("c", "transfer_to_billing", {}))
    prompt = [says("user", "q"), request, gives("c", '{"assistant": "Billing"}')]
    turn = turn_of(root, chat(1, 2, root, "q", request), chat(3, 4, root, prompt, "a"))
    assert (passes(turn), turn.tool_calls) == ([(None, "Billing")], ())
    assert [call.agent for call in turn.calls] == [None, "Billing"]


def test_a_turn_keeps_every_decision():
    root = agent(0, 9)
    routes = ["billing", "skill_hit", "done"]
    deciding = [
        step("planning", n, n + 1, root, {"spanjury.route": r}) for n, r in enumerate(routes)
    ]
    turn = turn_of(root, *deciding)
    assert [s.decision.route for s in turn.steps if s.decision] == ["billing", "SKILL_HIT", "done"]
    assert turn.plan.route == "SKILL_HIT"


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        (
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
            ("image", None, "image/png"),
        ),
        ({"type": "uri", "modality": "audio", "uri": "s3://a.mp3"}, ("audio", "s3://a.mp3", None)),
        ({"type": "file", "file": {"filename": "a", "file_data": "AAAA"}}, ("file", "a", None)),
        (
            {"type": "image", "source": {"media_type": "image/gif", "data": "AAAA"}},
            ("image", None, "image/gif"),
        ),
    ],
)
def test_attachments_are_named_without_their_bytes(part, expected):
    trace = read(chat(0, 1, None, [{"role": "user", "parts": [part]}], "a"))
    ((attached,),) = (message.attachments for message in trace.calls[0].messages)
    assert (attached.kind, attached.name, attached.media_type) == expected
    assert attached.data is None


def conversation(turns):
    """A graph whose system prompt changes each turn, and whose nodes are given the whole state."""
    tools = {"gen_ai.tool.definitions": [{"name": "look", "description": "One of a kind."}]}
    spans, said = [], []
    for n in range(turns):
        said.append(says("user", f"Question {n}."))
        state = {"openinference.span.kind": "CHAIN", "input.value": {"messages": said}}
        root = span("graph", 10 * n, 10 * n + 9, None, state)
        prompt = [says("system", f"It is {n} o'clock."), *said]
        spans += root, chat(10 * n + 1, 10 * n + 2, root, prompt, f"Answer {n}.", more=tools)
        said.append(says("assistant", f"Answer {n}."))
    return read(*spans)


def test_a_trace_grows_with_the_conversation():
    short, long = conversation(100), conversation(400)
    assert len(stored(long)) < 4.1 * len(stored(short))
    assert len(long.model_dump_json()) < 4.1 * len(short.model_dump_json())
    assert "Question 0." in long.with_messages()["turns"][-1]["history"]
    assert stored(long).count("One of a kind.") == 1
    assert long.model_dump_json().count('"content":"Question 7."') == 1
    loaded = EvalTrace.model_validate_json(stored(long))
    assert len(loaded.calls[-1].messages) == 800
    assert loaded.calls[-1].messages[1] is loaded.calls[0].messages[1]


MESSAGES = st.lists(st.tuples(st.sampled_from(["system", "user"]), st.sampled_from("ab]")))


@settings(max_examples=60, derandomize=True)
@given(st.lists(MESSAGES, min_size=1, max_size=5))
def test_any_prompts_come_back_from_the_stored_form(prompts):
    root = agent(0, 99)
    calls = [chat(n + 1, n + 2, root, [says(*m) for m in p]) for n, p in enumerate(prompts)]
    trace = read(root, *calls)
    for text in (stored(trace), trace.model_dump_json()):
        loaded = EvalTrace.model_validate_json(text)
        assert loaded == trace
        assert [[(m.role, m.content) for m in c.messages or ()] for c in loaded.calls] == prompts


def test_turns_and_attempts_from_several_sessions_keep_their_prompts():
    one, other = (read(chat(0, 1, None, text, "a")) for text in ("one", "other"))
    both = one.model_copy(update={"turns": one.turns + other.turns, "earlier_attempts": (other,)})
    loaded = EvalTrace.model_validate_json(stored(both))
    calls = loaded.calls + loaded.earlier_attempts[0].calls
    assert [call.messages[0].content for call in calls] == ["one", "other", "other"]


def test_a_damaged_table_is_refused():
    text = stored(read(chat(0, 1, None, "q", "a")))
    for old, new in ("[[0,0]]", "[[1,0]]"), ('"conversation_list":1', '"conversation_list":9'):
        with pytest.raises(ValidationError, match="outside"):
            EvalTrace.model_validate_json(text.replace(old, new))


def test_masking_reaches_prompts_and_replies():
    login = asks(("c", "login", {"password": "open-sesame-1"}))
    trace = read(chat(0, 1, None, [says("user", "password: hunter-22"), login], login))
    shown = json.dumps(mask_values(trace).with_messages())
    assert "login" in shown
    assert "hunter-22" not in shown
    assert "open-sesame-1" not in shown


def test_a_copy_shows_its_own_steps():
    turn = turn_of(tool("look", 0, 1))
    assert turn.tool_calls
    assert turn.model_copy(update={"steps": ()}).tool_calls == ()
    with pytest.raises(TypeError, match="view"):
        turn.model_copy(update={"tool_calls": ()})


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_format_1_loads_whole():
    run = json.loads((Path(__file__).parents[1] / "formats/1/run.json").read_text("utf-8"))
    for case in run["cases"]:
        trace = EvalTrace.model_validate(case["trace"])
        assert holds(trace.model_dump(mode="json"), case["trace"])
        assert EvalTrace.model_validate_json(stored(trace)) == trace


def test_format_1_keeps_what_had_no_span_of_its_own():
    turn = {
        "perception": {"span_id": "m", "intents": ["stock"], "skill": None, "inferred": True},
        "plan": {"span_id": "m", "route": "SKILL_MISS"},
        "memory": {"span_id": "t", "context": "", "turns": 2},
        "history": "Be brief.",
        "calls": [{"span_id": "m", "model": "m1", "input_tokens": 7, "ok": True}],
        "tool_calls": [
            {"name": "b", "span_id": "t", "result": "x", "ok": True},
            {"name": "a", "span_id": None, "asked_by": "m", "ok": None},
        ],
        "retrievals": [{"span_id": id_, "chunks": [{"text": "x"}]} for id_ in ("t", None)],
        "module_ms": {"tool": 1.5, "other": 2},
    }
    steps = [{"span_id": "m", "name": "chat"}, {"span_id": "t", "name": "b"}]
    old = {"session_id": "s", "complete": True, "turns": [turn | {"steps": steps}]}
    again = EvalTrace.model_validate_json(stored(EvalTrace.model_validate(old)))
    assert holds(again.model_dump(mode="json")["turns"], [turn])


def test_reading_leaves_no_tree_for_the_garbage_collector():
    def nodes():
        return sum(type(each) is Node for each in gc.get_objects())

    root = agent(0, 100, question="Where is A1?", answer="On its way.")
    outer = tool("get_order", 10, 40, root, {"id": "A1"})
    spans = root, outer, tool("get_order", 11, 39, outer, {"id": "A1"}), chat(50, 90, root)
    gc.disable()
    try:
        before = nodes()
        assert len(turn_of(*spans).tool_calls) == 1
        assert nodes() == before
    finally:
        gc.enable()
