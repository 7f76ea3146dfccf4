"""What one turn's spans add up to."""

import pytest

from tests.traces.spans import (
    OPERATION,
    agent,
    asks,
    chat,
    gives,
    read,
    says,
    span,
    step,
    tool,
    turn_of,
)

ROOT = agent(0, 100, None, "Q", "A", {"gen_ai.usage.input_tokens": 300})


def test_our_own_attributes():
    seen = step(
        "perception", 0, 9, ROOT, {"spanjury.intents": ["退款"], "spanjury.skill": "refund"}
    )
    found = [{"id": 7, "content": "text", "score": 0.5}]
    turn = turn_of(
        ROOT,
        seen,
        step("planning", 10, 19, ROOT, {"spanjury.route": "CLARIFY"}),
        step(
            "memory", 20, 29, ROOT, {"spanjury.memory.context": "[1]", "spanjury.memory.turns": 2}
        ),
        span("kb", 30, 39, ROOT, {OPERATION: "retrieval", "gen_ai.retrieval.documents": found}),
    )
    assert (turn.perception.intents, turn.perception.skill) == (("退款",), "refund")
    assert (turn.plan.route, turn.memory.context, turn.memory.turns) == ("CLARIFY", "[1]", 2)
    assert [(c.id, c.text, c.score) for c in turn.retrievals[0].chunks] == [("7", "text", 0.5)]


def test_totals_on_the_agent_and_embeddings_are_not_calls():
    embed = span("embed", 0, 1, ROOT, {OPERATION: "embeddings", "gen_ai.usage.input_tokens": 9})
    trace = read(ROOT, embed, chat(1, 2, ROOT, tokens=100), chat(3, 4, ROOT, tokens=200))
    assert (trace.model_calls, trace.input_tokens, trace.output_tokens) == (2, 300, None)


def test_time_is_exclusive_and_adds_up():
    seen, search = step("perception", 0, 20, ROOT), tool("search", 30, 70, ROOT)
    turn = turn_of(
        ROOT,
        seen,
        chat(5, 15, seen),
        search,
        tool("beside", 30, 75, ROOT),
        step("retrieval", 40, 50, search),
        chat(50, 60, search),
        chat(90, 130, ROOT),  # outlives the turn
        chat(80, 10, ROOT),  # ends before it starts
    )
    assert turn.module_ms == {
        "perception": 20,
        "tool": 25,
        "retrieval": 10,
        "generation": 20,
        "other": 25,
    }
    assert [(call.module, call.duration_ms) for call in turn.calls] == [
        ("perception", 10),
        ("generation", 10),
        ("generation", None),
        ("generation", 40),
    ]


def test_plan_and_memory_operations_imply_modules():
    plan = span("plan", 0, 10, ROOT, {OPERATION: "plan"})
    records = {OPERATION: "search_memory", "gen_ai.memory.records": [{"content": "likes tea"}]}
    turn = turn_of(ROOT, plan, chat(1, 9, plan), span("recall", 10, 15, ROOT, records))
    assert turn.module_ms == {"planning": 10, "memory": 5, "other": 85}
    assert (turn.memory.context, turn.plan.route) == ("likes tea", None)


def test_first_token_is_the_first_text_after_the_turn_began():
    wait = {"gen_ai.response.time_to_first_chunk": 0.005}
    calls = (
        chat(10, 20, ROOT, "Q", asks(("1", "t", {})), more=wait),
        chat(50, 60, ROOT, "Q", "A", more=wait),
    )
    turn = turn_of(ROOT, *calls)
    assert (turn.first_token_ms, turn.calls[1].first_token_ms) == (55, 5)


def test_retries_under_a_wrapper_are_the_calls():
    wrapper = chat(0, 50, ROOT, tokens=7)
    turn = turn_of(
        ROOT, wrapper, chat(1, 9, wrapper, status="Error"), chat(10, 49, wrapper, tokens=7)
    )
    assert [(call.ok, call.input_tokens) for call in turn.calls] == [(False, None), (True, 7)]


def test_parallel_calls_are_not_twins():
    same = [chat(n, 20 - n, ROOT, tokens=5, scope=scope) for n, scope in enumerate("aabb")]
    assert len(turn_of(ROOT, *same).calls) == 2
    assert len(turn_of(ROOT, *same[:2], chat(5, 9, ROOT, tokens=6, scope="b")).calls) == 3


@pytest.mark.parametrize("nested", [True, False])
def test_a_tool_under_two_decorators_is_one_call(nested):
    outer = tool("pay", 0, 9, ROOT, "A1", scope="framework")
    mocked = {"spanjury.mocked": True}
    inner = tool("pay", 1, 8, outer if nested else ROOT, {"id": "A1"}, mocked, scope="spanjury")
    (call,) = turn_of(ROOT, outer, inner).tool_calls
    assert (call.arguments, call.mocked) == ({"id": "A1"}, True)


def test_tool_calls_follow_the_clock_unless_they_overlap():
    asked = chat(0, 1, ROOT, "Q", asks(("1", "get", {}), ("2", "put", {})))
    retried = (
        tool("get", 2, 3, ROOT, status="Error"),
        tool("get", 4, 5, ROOT),
        tool("put", 6, 7, ROOT),
    )
    together = tool("put", 2, 9, ROOT), tool("get", 3, 9, ROOT)
    assert [c.name for c in turn_of(ROOT, asked, *retried).tool_calls] == ["get", "get", "put"]
    assert [c.name for c in turn_of(ROOT, asked, *together).tool_calls] == ["get", "put"]


@pytest.mark.parametrize("call_id", ["call_0", None])
def test_results_in_messages_with_reused_or_no_ids(call_id):
    prompt, calls = [says("user", "Q")], []
    for n in range(3):
        calls.append(chat(n * 2, n * 2 + 1, ROOT, prompt, wish := asks((call_id, "roll", {}))))
        prompt = [*prompt, wish, gives(call_id, str(n))]
    assert [call.result for call in turn_of(ROOT, *calls).tool_calls] == ["0", "1", None]


def test_a_classifiers_function_call_is_not_a_tool_call():
    seen = step("perception", 0, 9, ROOT)
    assert turn_of(ROOT, seen, chat(1, 8, seen, "Q", asks(("1", "Intent", {})))).tool_calls == ()


@pytest.mark.parametrize(
    ("ran", "rules", "route"),
    [
        (["cancel_order"], {}, "SKILL_HIT"),
        (["retrieval"], {}, "SKILL_MISS"),
        (["retrieval", "cancel_order"], {}, None),
        ([], {}, None),
        (["search_faq"], {}, None),
        (["search_faq"], {"modules": {"retrieval": "search_faq"}}, "SKILL_MISS"),
        (["query_order"], {"modules": {"retrieval": "search_faq"}}, "SKILL_HIT"),
    ],
)
def test_the_route_is_inferred_only_where_it_is_certain(ran, rules, route):
    spans = [(step if name == "retrieval" else tool)(name, 1, 2, ROOT) for name in ran]
    plan = turn_of(ROOT, *spans, rules=rules).plan
    assert (plan and plan.route) == route


def test_rules_read_attributes():
    node = span(
        "execute_task nlu", 0, 9, ROOT, {"app.step": "nlu-2", "app.out": {"top": [{"label": "a"}]}}
    )
    rules = {
        "modules": {"perception": {"attributes": {"app.step": "nlu*"}}},
        "intent": {"attribute": "app.out", "path": "top.0.label", "values": {"a": "refund"}},
        "skill": {
            "span": "nlu",
            "attribute": "app.out",
            "path": "top.0.label",
            "values": {"a": None},
        },
    }
    turn = turn_of(ROOT, node, rules=rules)
    assert (turn.perception.intents, turn.perception.skill) == (("refund",), None)
    assert turn.module_ms["perception"] == 9


def test_history_is_what_the_model_was_given():
    later = agent(200, 300, None, "Cancel it")
    prompt = [says("user", "Order A1?"), asks(("1", "get", {"id": "A1"})), gives("1", "in Lyon")]
    prompt += [says("user", "Cancel it"), asks(("2", "cancel", {"id": "B2"}))]
    history = read(ROOT, later, chat(210, 220, later, prompt)).turns[1].history
    assert history == 'Order A1?\n{"id":"A1"}\nin Lyon\nCancel it'
    assert read(ROOT, later, chat(210, 220, later)).turns[1].history is None


@pytest.mark.parametrize("version", ["framework", "execute_tool"])
def test_spring_ai_from_its_attribute_tables(version):
    def spring(kind, start, parent, more):
        return span(
            kind, start, start + 9, parent, {OPERATION: "framework", "spring.ai.kind": kind} | more
        )

    client = spring("chat_client", 0, None, {})
    call = {
        OPERATION: version,
        "spring.ai.tool.definition.name": "weather",
        "spring.ai.tool.call.arguments": {"city": "杭州"},
        "spring.ai.tool.call.result": '"晴"',
    }
    turn = turn_of(
        client,
        spring(
            "vector_store",
            1,
            client,
            {"db.operation.name": "query", "db.vector.query.content": "雨"},
        ),
        spring("vector_store", 2, client, {"db.operation.name": "add"}),
        spring("tool_call", 3, client, call),
        chat(4, 5, client, tokens="12"),
    )
    assert [(c.name, c.arguments, c.result) for c in turn.tool_calls] == [
        ("weather", {"city": "杭州"}, "晴")
    ]
    assert [(search.query, search.chunks) for search in turn.retrievals] == [("雨", None)]
    assert (turn.input, turn.calls[0].input_tokens) == (None, 12)


def test_spring_ai_alibaba_from_its_attribute_tables():
    def state(text):
        return {"gen_ai.prompt": "input=退货; 怎么办; ", "gen_ai.completion": text}

    graph = span(
        "spring.ai.alibaba.graph.graph-execution", 0, 9, None, state("intent=x; answer=可以; ")
    )
    node = span("spring.ai.alibaba.graph.node.classify", 1, 5, graph, state("intent=refund; "))
    arms = {"gen_ai.span.kind": "TOOL", "tool.name": "refund", "input.value": {"id": 1}}
    rules = {"intent": {"span": "classify", "path": "intent"}}
    turn = turn_of(graph, node, span("tool", 6, 7, graph, arms), rules=rules)
    assert (turn.input, turn.output, turn.perception.intents) == (
        "退货; 怎么办",
        "可以",
        ("refund",),
    )
    assert [(call.name, call.arguments) for call in turn.tool_calls] == [("refund", {"id": 1})]


def test_positional_arguments_take_their_names_from_the_schema():
    call = {
        "openinference.span.kind": "TOOL",
        "tool.parameters": {"sku": {"type": "string"}, "units": {"type": "integer"}},
        "input.value": {"args": ["K-7"], "kwargs": {"units": 2}},
    }
    assert turn_of(span("t", 0, 1, None, call)).tool_calls[0].arguments == {
        "sku": "K-7",
        "units": 2,
    }


def test_structured_output_is_the_answer_and_no_tool_call():
    state = {"messages": [says("user", "Q"), wish := asks(("1", "Count", {"n": 4}))]}
    graph = {
        "openinference.span.kind": "AGENT",
        "output.value": state | {"structured_response": {"n": 4}},
    }
    root = span("graph", 0, 9, None, graph, scope="framework")
    turn = turn_of(root, chat(1, 8, root, "Q", wish, scope="framework"))
    assert (turn.input, turn.output, turn.tool_calls) == ("Q", '{"n":4}', ())


def test_building_an_index_is_no_turn():
    root = span(
        "split", 0, 9, None, {"openinference.span.kind": "CHAIN", "input.value": {"nodes": ["a"]}}
    )
    assert (
        read(root, span("embed", 1, 2, root, {"openinference.span.kind": "EMBEDDING"})).turns == ()
    )


def test_a_short_call_beside_a_long_one_finds_its_own_twin():
    spans = [(0, 90, "a"), (2, 20, "a"), (5, 19, "b"), (6, 89, "b")]
    calls = [chat(start, end, ROOT, tokens=5, scope=scope) for start, end, scope in spans]
    assert [call.duration_ms for call in turn_of(ROOT, *calls).calls] == [14, 83]


def test_langfuses_langchain_handler():
    offered = {"type": "function", "function": {"name": "weather"}}
    given = [{"role": "user", "content": "Tokyo?"}, {"role": "tool", "content": offered}]
    root = agent(0, 9)

    def observed(kind, start, value):
        stated = {"langfuse.observation.type": kind, "langfuse.observation.input": value}
        return span("weather", start, start + 1, root, stated)

    turn = turn_of(root, observed("generation", 1, given), observed("tool", 3, "{'city': '东京'}"))
    prompt = turn.calls[0].prompt
    assert ([m.role for m in prompt.messages], prompt.tools[0].name) == (["user"], "weather")
    assert turn.tool_calls[0].arguments == {"city": "东京"}
