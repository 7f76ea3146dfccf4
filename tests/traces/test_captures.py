"""Real libraries' spans against what their model server and tools recorded."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_collector.records import Telemetry
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.traces.rebuild import read_traces, rebuild

CAPTURES = [
    *("langfuse", "llamaindex-openinference", "openai-agents-openinference"),
    *("openinference-langgraph", "openinference-langgraph-plus-openai", "openinference-openai"),
    *("openllmetry-langgraph", "openllmetry-openai", "openllmetry-openai-2025"),
    *("otel-genai-langgraph", "otel-genai-openai-events", "otel-openai-v2-logs"),
    *("otel-openai-v2-spans", "pydantic-ai", "pydantic-ai-plus-openinference"),
    *("smolagents-openinference", "strands", "strands-latest-semconv"),
    *("vercel-ai-v6", "vercel-ai-v7"),
]
UNNAMED = [  # Their spans name no agent.
    *("llamaindex-openinference", "openinference-openai", "openllmetry-openai"),
    *("openllmetry-openai-2025", "otel-genai-openai-events"),
    *("otel-openai-v2-logs", "otel-openai-v2-spans"),
]


@pytest.fixture(scope="module")
def stored(recorded, captures):
    return recorded.sessions([each["session_id"] for each in captures.values()])


@pytest.mark.parametrize("name", CAPTURES)
def test_rebuilds_exactly(name, captures, stored):
    truth = captures[name]
    absent = {entry.partition(":")[0] for entry in truth["not_in_spans"]}
    trace = rebuild(truth["session_id"], stored[truth["session_id"]])
    shown = trace.model_dump(mode="json")

    assert trace.complete
    assert [{"input": t.input, "output": t.output} for t in trace.turns] == truth["turns"]
    for total in ("model_calls", "input_tokens", "output_tokens"):
        assert shown[total] == truth[total]
    uncached = absent & {"cached_tokens", "cached_tokens_attribute"}
    assert trace.cached_input_tokens == (None if uncached else truth["cached_input_tokens"])
    if "reasoning_tokens" not in absent:
        assert sum(c.reasoning_tokens or 0 for c in trace.calls) == truth["reasoning_tokens"]

    calls = [(n, call) for n, turn in enumerate(trace.turns) for call in turn.calls]
    for (turn, call), served in zip(calls, truth["calls"], strict=True):
        assert turn == served["turn"]
        assert call.input_tokens == (served["usage"] and served["usage"]["input"])
        assert call.model in (truth["request_model"], truth["response_model"])
        if served["stream"] and "ttft" not in absent:
            assert 149 <= call.first_token_ms < 800
        else:
            assert call.first_token_ms is None

    tools = [(n, call) for n, turn in enumerate(trace.turns) for call in turn.tool_calls]
    for (turn, call), ran in zip(tools, truth["tool_calls"], strict=True):
        assert (turn, call.name, call.arguments) == (ran["turn"], ran["name"], ran["arguments"])
        assert call.id == ran["id"]
        assert call.ok is (None if "tool_ok" in absent and ran["ok"] else ran["ok"])
        if ran["ok"]:
            is_text = isinstance(ran["result"], str)
            assert (call.result if is_text else json.loads(call.result)) == ran["result"]
        elif "tool_error_text" not in absent:
            assert ran["error"] in (call.error or call.result)
            assert "Traceback" not in (call.error or "")

    if "retriever_span" in absent:
        assert shown["retrieved"] is None
    else:
        texts = [None if "retrieved_text" in absent else text for text in truth["retrieved"]]
        assert [chunk.text for chunk in trace.retrieved] == texts

    for turn in trace.turns:
        assert sum(turn.module_ms.values()) == pytest.approx(turn.duration_ms)
        assert min(turn.module_ms.values()) >= 0
    forgets = name == "llamaindex-openinference"  # that agent sends its model no earlier turn
    assert (truth["turns"][0]["input"] in trace.turns[1].history) is not forgets


@pytest.mark.parametrize("name", CAPTURES)
def test_prompts_replies_and_agents(name, captures, stored):
    truth = captures[name]
    trace = rebuild(truth["session_id"], stored[truth["session_id"]])
    assert EvalTrace.model_validate_json(trace.model_dump_json()) == trace
    for turn, said in zip(trace.turns, truth["turns"], strict=True):
        for call in turn.calls:
            assert call.messages[0].role == "system"
            assert any(said["input"] in m.content for m in call.messages if m.role == "user")
            assert call.agent == turn.agent
        *requests, last = (call.reply for call in turn.calls)
        asked = [(call.name, call.arguments) for reply in requests for call in reply.tool_calls]
        assert asked == [(call.name, call.arguments) for call in turn.tool_calls]
        assert said["output"] == (last.content or last.tool_calls[0].arguments["answer"])
        assert (turn.agent or "").endswith("_agent") is (name not in UNNAMED)
        assert turn.handoffs == ()


@settings(max_examples=3)
@given(random=st.randoms(use_true_random=True))
def test_order_and_repeats_change_nothing(random, stored):
    def jumbled(items):
        items = items + random.sample(items, len(items) // 2)
        return random.sample(items, len(items))

    for session, sent in stored.items():
        again = Telemetry(jumbled(sent.spans), jumbled(sent.logs))
        assert rebuild(session, again) == rebuild(session, sent)


def test_children_without_their_root_are_incomplete(stored):
    for session, sent in stored.items():
        if children := [span for span in sent.spans if span.parent_id]:
            assert not rebuild(session, Telemetry(children, sent.logs)).complete, session


def test_a_tool_can_be_named_as_the_search(recorded, captures):
    rules = TraceRules.model_validate({"modules": {"retrieval": "search_*"}})
    for name in ("vercel-ai-v6", "openinference-openai", "smolagents-openinference", "langfuse"):
        truth = captures[name]
        (trace,) = read_traces(recorded, [truth["session_id"]], rules).values()
        assert "\n".join(chunk.text for chunk in trace.retrieved) == "\n".join(truth["retrieved"])
        assert len(trace.tool_calls) == len(truth["tool_calls"])
