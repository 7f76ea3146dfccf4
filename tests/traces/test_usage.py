import random

import pytest

from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.traces.rebuild import read_traces
from tests.traces.spans import OPERATION, agent, chat, read, span

MODEL = "gen_ai.request.model"


def counts(attributes, model="gpt-4o"):
    (call,) = read(chat(0, 1, more={MODEL: model, **attributes})).calls
    return call.input_tokens, call.output_tokens, call.cached_tokens


def named(**stated):
    return {f"gen_ai.usage.{name}_tokens": count for name, count in stated.items()}


def test_a_total_settles_whether_the_parts_are_inside():
    chance = random.Random(1)
    for _ in range(300):
        fresh, hit, written, text, thought = (chance.randint(1, 5000) for _ in range(5))
        whole = fresh + hit + written, text + thought
        stated = named(
            input=chance.choice([fresh, whole[0]]),
            output=chance.choice([text, whole[1]]),
            cache_read_input=hit,
            cache_creation_input=written,
            reasoning=thought,
            total=sum(whole),
        )
        assert counts(stated) == (*whole, hit)


@pytest.mark.parametrize(
    ("model", "stated", "expected"),
    [
        ("gemini-2.5-pro", named(input=100, output=12, total=1012), (100, 912, None)),
        ("us.amazon.nova-pro-v1:0", named(input=100, output=12, total=1012), (1000, 12, None)),
        ("gpt-5", named(input=100, output=12, reasoning=900), (100, 912, None)),
        ("gpt-4o", named(input=0, output=0), (None, None, None)),
        ("gpt-4o", named(input=900, output=1, cached=600), (900, 1, 600)),
        ("deepseek-chat", named(input=900, output=1, prompt_cache_hit=600), (900, 1, 600)),
        (
            "claude-sonnet-4-5",
            named(input=900, output=1) | {"agentscope.usage.cache_input_tokens": 600},
            (1500, 1, 600),
        ),
    ],
)
def test_conventions(model, stated, expected):
    assert counts(stated, model) == expected


@pytest.mark.parametrize(
    "usage",
    [
        {"input": 400, "input_cached_tokens": 600, "output": 20, "output_reasoning_tokens": 300},
        {"input": 1000, "input_cache_read": 600, "output": 320, "total": 1320},
        {"input": 400, "input_cache_read": 600, "input_priority": 1000, "output": 320},
        {"input": 400, "cache_read_input_tokens": 600, "output": 320},
        {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 320},
        {
            "input_tokens": 1000,
            "input_tokens_details": {"cached_tokens": 600},
            "output_tokens": 320,
        },
        {
            "prompt_token_count": 1000,
            "cached_content_token_count": 600,
            "candidates_token_count": 20,
            "thoughts_token_count": 300,
            "total_token_count": 1320,
        },
    ],
)
def test_usage_objects(usage):
    assert counts({"langfuse.observation.usage_details": usage}) == (1000, 320, 600)


def test_an_agents_totals_count_only_where_it_has_no_model_span():
    outer = agent(0, 90, more=named(input=500, output=50))
    remote = agent(30, 60, outer, more=named(input=7, output=3))
    spans = outer, chat(1, 20, outer, more=named(input=100, output=10)), remote
    trace = read(*spans, agent(31, 59, remote, more=named(input=7, output=3)))
    assert (trace.input_tokens, trace.output_tokens, trace.model_calls) == (107, 13, None)


def test_only_the_innermost_span_that_names_a_model_is_an_unlabelled_call():
    totals = {MODEL: "gpt-4o"} | named(prompt=30, completion=6)
    run = span("run", 0, 90, None, totals)
    vectors = {MODEL: "text-embedding-3-small"} | named(prompt=9, completion=0)
    trace = read(
        run,
        span("ask", 1, 20, run, totals),
        span("index", 21, 30, run, vectors),
        span("create", 31, 40, run, totals | {OPERATION: "create_agent"}),
    )
    assert (trace.model_calls, trace.input_tokens) == (1, 30)


@pytest.mark.parametrize(
    ("name", "same_as"),
    [
        ("us.amazon.nova-pro-v1:0", "bedrock/amazon.nova-pro-v1:0"),
        ("anthropic.claude-3-5-haiku-20241022-v1:0", "claude-3-5-haiku-20241022"),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.deepseek.r1-v1:0", "deepseek.r1-v1:0"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
        ("google-gla:gemini-2.5-flash", "models/gemini-2.5-flash"),
        ("glm-4.6", "zai/glm-4.6"),
    ],
)
def test_a_providers_name_for_a_model_has_its_price(name, same_as):
    assert Prices().usd(name, 1000, 100) == Prices().usd(same_as, 1000, 100) > 0


@pytest.mark.parametrize("name", ["ollama_chat/deepseek-r1", "deepseek-r1:latest", "my.model"])
def test_a_local_model_has_no_list_price(name):
    assert Prices().usd(name, 1000, 100) is None


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("litellm-v1", [(100, 11), (200, 12), (300, 13), (400, 14), (0, 0)]),
        # This logger is for LiteLLM's proxy, and records only async calls.
        ("litellm-v2", [(200, 12), (400, 14), (0, 0)]),
        # Nothing in these spans shows that the last reply came from the cache.
        ("litellm-openinference", [(100, 11), (200, 12), (300, 13), (400, 14), (200, 12)]),
    ],
)
def test_litellm(recorded, name, tokens):
    trace = read_traces(recorded, [name])[name]
    assert [(call.input_tokens, call.output_tokens) for call in trace.calls] == tokens
    assert [turn.output for turn in trace.turns] == [
        "还有 4 件。",
        "Only 4 are left.",
        "还有 4 件。",
    ]
    assert trace.turns[0].calls[-1].cached_tokens == 64


def test_the_claude_agent_sdk(recorded):
    trace = read_traces(recorded, ["claude-code"])["claude-code"]
    assert [(turn.input, turn.output) for turn in trace.turns] == [
        ("K-7 还有货吗？", "还有 4 件。")
    ]
    assert (trace.model_calls, trace.input_tokens, trace.output_tokens) == (3, 3 * 9104, 240)
    found, missing = trace.tool_calls
    assert (found.arguments, found.result) == ({"file_path": "/shop/stock.txt"}, "K-7: 4")
    assert missing.error.startswith("File does not exist")
