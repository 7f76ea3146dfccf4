"""Ways to pause and run a graph, beyond those of the recorded agent in tests/frameworks."""

import asyncio
import json
from functools import partial
from pathlib import Path

import pytest

import spanjury
from spanjury.mocks import Mocks, NoMock
from spanjury.testing import capture
from spanjury_evaluator import evaluate
from tests.scripted_model import Reply, scripted_model

pytest.importorskip("langgraph", reason="needs the `frameworks` dependency group")

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command


def script(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return Reply(last["content"])
    return Reply(tool_calls=[("refund", {"id": "A1"})]) if "refund" in last["content"] else "Hello."


@pytest.fixture
def build():
    @tool
    def refund(id: str) -> str:
        """Refund an order."""
        with spanjury.retrieval(input=id):
            return "refunded"

    with scripted_model(script) as server:
        # Each run has an event loop of its own, which a kept connection would outlive.
        closing = {"connection": "close"}
        model = ChatOpenAI(model="m", base_url=server.url, api_key="none", default_headers=closing)
        yield partial(create_agent, model, [refund], checkpointer=InMemorySaver())


def glue(graph):
    def given(text, session_id):
        return {"messages": [("user", text)]}, {"configurable": {"thread_id": session_id}}

    def invoke(text, session_id):
        return graph.invoke(*given(text, session_id))

    async def ainvoke(text, session_id):
        return await graph.ainvoke(*given(text, session_id))

    def stream(text, session_id):
        return list(graph.stream(*given(text, session_id), stream_mode="values"))[-1]

    async def astream(text, session_id):
        return [s async for s in graph.astream(*given(text, session_id), stream_mode="values")][-1]

    return invoke, ainvoke, stream, astream


def play(agent, *cases):
    Path("cases.json").write_text(json.dumps(cases))
    return evaluate(agent, "cases.json").cases


def test_each_thread_is_one_session_and_each_turn_one_trace(build):
    with capture() as traced:
        for number, agent in enumerate(glue(build())):
            if asyncio.iscoroutine(reply := agent("refund", f"t{number}")):
                asyncio.run(reply)
        spans = traced.spans
    owners = {(span.context.trace_id, span.attributes.get("session.id")) for span in spans}
    assert sorted(session for _, session in owners) == ["t0", "t1", "t2", "t3"]
    names = {span.context.span_id: span.name for span in spans}
    nested = {(s.name, names[s.parent.span_id]) for s in spans if s.name in ("chat m", "retrieval")}
    assert nested == {("chat m", "ChatOpenAI"), ("retrieval", "refund")}


def test_the_middlewares_pause_is_answered_however_the_graph_is_run(build, store):
    graph = build(middleware=[HumanInTheLoopMiddleware({"refund": True})])
    at_once = {"userInput": "refund", "approve": True, "expectedContains": ["refunded"]}
    later = [{"userInput": "refund"}, {"approve": False, "expectedContains": ["rejected"]}]
    unasked = {"userInput": "hi", "approve": True, "expectedContains": ["Hello"]}
    for agent in glue(graph):
        results = play(agent, at_once, {"conversationChain": later}, unasked)
        assert [result.status for result in results] == ["pass", "pass", "fail"], agent
        assert "did not pause" in results[2].trace.turns[0].error


def test_a_breakpoint_is_passed_only_if_approved(build, store):
    invoke, *_ = glue(build(interrupt_before=["tools"]))
    results = play(invoke, *({"userInput": "refund", "approve": it} for it in (True, False)))
    assert [[c.name for c in r.trace.tool_calls if c.ok] for r in results] == [["refund"], []]


def test_only_a_tool_that_goes_to_another_agent_runs_with_no_mock():
    @tool
    def transfer_to_billing() -> Command:
        """Hand over."""
        return Command(goto="billing", graph=Command.PARENT)

    @tool
    def transfer_to_savings() -> Command:
        """Move money."""
        return Command(update={"balance": 0})

    with Mocks({}).active():
        assert transfer_to_billing.invoke({}).goto == "billing"
        with pytest.raises(NoMock):
            transfer_to_savings.invoke({})
