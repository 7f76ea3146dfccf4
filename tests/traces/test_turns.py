"""Where turns begin and end, and when a session is complete."""

import pytest

from spanjury_collector.records import Event, Log
from tests.traces.spans import agent, asks, chat, gives, read, says, span, step, tool, turn_of

REPLAYED = {"spanjury.run.id": "r"}


def inputs(*spans):
    return [turn.input for turn in read(*spans).turns]


def test_the_evaluators_span_is_the_turn():
    root = agent(0, 100, None, "", None, REPLAYED, status="Error", status_message="timed out")
    inner = agent(1, 90, root, "rewritten", "draft", {"session.id": "its own"}, scope="spanjury")
    turn = turn_of(root, inner, chat(2, 50, inner, "prompt", "draft"))
    assert (turn.input, turn.output, turn.error) == ("", None, "timed out")
    assert (turn.span_id, len(turn.calls)) == (root.span_id, 1)


def test_an_agent_with_no_spans_has_unknown_calls():
    trace = read(agent(0, 9, None, "Hi", "Hello", REPLAYED))
    shown = trace.model_dump()
    assert not trace.turns[0].traced
    assert [shown[key] for key in ("model_calls", "tool_calls", "retrieved")] == [None] * 3


@pytest.mark.parametrize("mark", [{"more": REPLAYED}, {"scope": "spanjury"}])
def test_marked_turns_adopt_traces_that_lost_their_parent(mark):
    first, second = agent(10, 20, None, "one", **mark), agent(30, 40, None, "two", **mark)
    remote = agent(31, 39, None, "two")
    trace = read(first, second, chat(9, 15), remote, tool("t", 32, 33, remote), chat(45, 50))
    assert [(len(turn.calls), len(turn.tool_calls)) for turn in trace.turns] == [(1, 0), (1, 1)]


def test_agents_in_a_pipeline_share_a_turn():
    web = span("POST /chat", 0, 30)
    triage = agent(1, 10, web, "Help", "billing", name="triage")
    turn = turn_of(web, triage, agent(11, 29, web, "billing", "Paid.", name="writer"))
    assert (turn.input, turn.output) == ("Help", "Paid.")


def test_one_agent_run_again_under_one_span_is_a_new_turn():
    socket = span("websocket", 0, 100)
    assert inputs(socket, agent(1, 9, socket, "one"), agent(50, 60, socket, "two")) == [
        "one",
        "two",
    ]


def test_a_crash_that_the_web_framework_handled_fails_the_turn():
    web = span("POST /chat", 0, 30)
    crashed = agent(1, 9, web, "Hi", status="Error", status_message="boom")
    assert turn_of(web, crashed).error == "boom"


def test_other_sessions_in_the_same_trace_are_left_out():
    job = span("batch", 0, 100)
    ours, theirs = (
        agent(n, n + 9, job, id_, more={"session.id": id_}) for n, id_ in [(0, "s"), (20, "t")]
    )
    turn = turn_of(job, ours, theirs, chat(21, 22, theirs))
    assert (turn.input, turn.duration_ms, turn.calls) == ("s", 9, ())


def test_bare_calls_split_where_the_user_speaks_again():
    yes, wait = says("user", "yes"), asks(("1", "look", {}))
    trace = read(
        chat(0, 1, None, [yes], wait),
        tool("look", 2, 3, None, {}),
        chat(4, 5, None, [yes, wait, gives("1", "x")], "Sure?"),
        step("retrieval", 8, 9),
        chat(10, 11, None, [yes, says("assistant", "Sure?"), yes], None, status="Error"),
        chat(12, 13, None, [yes, says("assistant", "Sure?"), yes], "Done."),
        chat(20, 21, None, "no history this time", "Fine."),
    )
    assert [(t.output, len(t.steps), t.error) for t in trace.turns] == [
        ("Sure?", 3, None),
        ("Done.", 3, None),
        ("Fine.", 1, None),
    ]


def test_bare_steps_split_at_perception():
    steps = [step("perception", 0, 1), tool("a", 2, 3), step("perception", 5, 6), tool("b", 7, 8)]
    assert [[call.name for call in turn.tool_calls] for turn in read(*steps).turns] == [
        ["a"],
        ["b"],
    ]


def test_loads_feedback_and_housekeeping_make_no_turn():
    rating = {"gen_ai.evaluation.name": "user_feedback", "gen_ai.evaluation.score.value": "0"}
    event = Event(5, "gen_ai.evaluation.result", rating | {"gen_ai.evaluation.explanation": "慢"})
    liked = rating | {"gen_ai.evaluation.score.label": "positive"}
    log = Log("", "", 9, "gen_ai.evaluation.result", "", liked)
    judged = Log("", "", 9, log.event_name, "", {"gen_ai.evaluation.name": "relevance"})
    load = {"spanjury.load.kind": "mcp", "spanjury.load.name": "crm"}
    trace = read(
        span("load", 0, 4, None, load, status="Error"),
        span("feedback", 5, 5, events=(event,)),
        span("GET /health", 6, 7),
        span("embed", 7, 8, None, {"gen_ai.operation.name": "embeddings"}),
        span("save", 8, 9, None, {"gen_ai.operation.name": "update_memory"}),
        logs=[log, log, judged],
    )
    assert (trace.turns, trace.complete) == ((), True)
    assert [(each.kind, each.name, each.ok) for each in trace.loads] == [("mcp", "crm", False)]
    assert [(each.positive, each.comment) for each in trace.feedback] == [
        (False, "慢"),
        (True, None),
    ]


@pytest.mark.parametrize(
    ("orphan", "complete"),
    [
        (agent(0, 9, parent_id="gateway", remote_parent=True), True),
        (agent(0, 9, parent_id="unfinished", remote_parent=False), False),
        (agent(0, 9, parent_id="unflagged"), True),
        (span("POST /chat", 0, 9, parent_id="unflagged", kind="Server"), True),
        (chat(0, 9, parent_id="unflagged"), False),
        (tool("served", 0, 9, parent_id="client", kind="Server", remote_parent=True), False),
    ],
)
def test_a_missing_parent_is_awaited_unless_it_is_upstream(orphan, complete):
    assert read(orphan).complete is complete


def test_nothing_is_not_complete():
    assert not read().complete


def test_sessions_under_a_parent_that_was_never_sent_stay_apart():
    gateway = span("gateway", 0, 9)
    ours = agent(1, 2, gateway, "Mine", "a", {"session.id": "s"})
    theirs = agent(3, 4, gateway, "Theirs", "b", {"session.id": "other"})
    assert [turn.input for turn in read(ours, theirs).turns] == ["Mine"]


@pytest.mark.parametrize(
    ("messages", "question"),
    [
        (["Is it ready?", "<system-reminder>Be brief.</system-reminder>"], "Is it ready?"),
        (["Old", "For context: [desk] said: no", "Is it ready?"], "Is it ready?"),
        (["Hello", "Is it ready?"], "Hello\nIs it ready?"),
        (["<task-notification>done</task-notification>"], None),
    ],
)
def test_the_question_is_what_the_user_last_sent(messages, question):
    prompt = [says("user", "Hi"), says("assistant", "Hi"), *(says("user", m) for m in messages)]
    assert turn_of(agent(0, 9, question=prompt)).input == (question or messages[0])


def test_a_message_that_got_no_reply_is_not_part_of_the_next():
    again = agent(20, 29, question=[says("user", "One"), says("user", "Two")], answer="Yes")
    trace = read(agent(0, 9, question="One", status="Error"), again)
    assert [turn.input for turn in trace.turns] == ["One", "Two"]


def behind_gateway(start, end, caller, **fields):
    link = {"trace_id": caller.trace_id, "parent_id": f"{start:016x}"[::-1], "kind": "Server"}
    return agent(start, end, **link, **fields)


def test_an_agent_behind_a_gateway_is_part_of_the_call_that_reached_it():
    root = agent(0, 90, question="q", answer="a")
    asking = tool("ask_expert", 10, 50, root)
    expert = behind_gateway(20, 40, root, question="sub", name="expert")
    turn = turn_of(root, asking, expert, chat(21, 39, expert, "sub", "b"))
    assert (turn.input, turn.output, turn.find("model")[0].in_tool) == ("q", "a", True)


def test_a_front_that_only_queues_the_request_makes_no_turn():
    front = agent(0, 5, name="front")
    assert turn_of(front, behind_gateway(20, 40, front, question="q", answer="a")).input == "q"


def test_requests_that_share_a_trace_stay_apart():
    caller = span("unsent", 0, 1)
    spans = behind_gateway(1, 40, caller, question="a"), behind_gateway(2, 9, caller, question="b")
    assert [turn.input for turn in read(*spans).turns] == ["a", "b"]


def test_a_turn_names_the_nodes_and_agents_that_it_went_through():
    root = agent(0, 90, name="invoke_agent desk")
    names = "execute_task classify", "RunnableSequence", "spring.ai.alibaba.graph.node.退款"
    nodes = [span(name, at, at + 1, root) for at, name in enumerate(names, 1)]
    router = step("planning", 9, 10, root, {"spanjury.route": "refunds"})
    assert turn_of(root, *nodes, router).route_names == (
        *("desk", "classify", "退款", "planning", "refunds"),
    )


@pytest.mark.parametrize("last", [["user", "Now?"], ["human", "Now?"], "Now?"])
def test_langgraphs_short_forms_of_a_message(last):
    given = {"messages": [["user", "Earlier"], {"role": "assistant", "content": "Yes"}, last]}
    graph = {"openinference.span.kind": "AGENT", "input.value": given}
    assert turn_of(span("LangGraph", 0, 9, None, graph)).input == "Now?"
