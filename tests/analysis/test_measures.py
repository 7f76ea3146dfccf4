from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from pydantic import ValidationError
from pytest import approx

from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.trace import EvalTrace, Load, ModelCall, Step, ToolCall, Turn
from spanjury_evaluator.metrics.measures import measure

OWN = Prices.model_validate(
    {
        "qwen*": {"input": 9, "output": 9},
        "Qwen-Plus*": {"input": 2, "output": 10, "cached_input": 0.5},
        "gpt-4o": {"input": 1, "output": 1},
    }
)


def call(model="qwen-plus", **usage):
    return ModelCall(span_id="m", model=model, **{"input_tokens": 1000, "output_tokens": 0} | usage)


def measured(*turns, complete=True, loads=()):
    return measure(EvalTrace(session_id="s", complete=complete, turns=turns, loads=loads), OWN)


def test_cached_input_is_charged_at_the_cache_price():
    (request,) = measured(Turn(calls=(call(cached_tokens=800),))).cost
    assert request["input_tokens"] == 1000
    assert request["usd"] == approx((200 * 2 + 800 * 0.5) / 1e6)


def test_list_prices_are_found_by_the_models_name():
    listed = Prices()
    assert listed.usd("gpt-4o-2024-08-06", 1000, 100, 800) == approx(0.0025)
    assert listed.usd("openai/gpt-4o", 1000, 100, 800) == approx(0.0025)
    assert listed.usd("deepseek-chat", 1000, 100) > 0
    assert OWN.usd("gpt-4o", 1000, 100) == approx(0.0011)


def test_an_unknown_price_or_usage_is_unpriced_and_never_free():
    measures = measured(Turn(calls=(call(), call("house-model"))))
    assert measures.cost[0]["usd"] == approx(0.002)
    assert (measures.unpriced_calls, measures.cost[0]["model_calls"]) == (1, 2)
    silent = measured(Turn(calls=(call(input_tokens=None, output_tokens=None),)))
    assert (silent.cost, silent.unpriced_calls) == (({"model_calls": 1, "tool_calls": 0},), 1)
    assert OWN.usd("qwen-plus", 100, 0, cached_tokens=800) is None


def test_a_turn_without_model_calls_is_free_only_where_usage_is_reported():
    assert measured(Turn(calls=(call(),)), Turn()).cost[1]["input_tokens"] == 0
    assert "input_tokens" not in measured(Turn()).cost[0]


def test_an_untraced_or_partial_session_keeps_only_its_own_time():
    turn = Turn(duration_ms=50, module_ms={"other": 50}, calls=(call(),))
    for measures in measured(turn, complete=False), measured(Turn(duration_ms=50, traced=False)):
        assert (measures.cost, measures.breakdown) == (({},), ({},))
        assert measures.latency == ({"end_to_end": 50},)


def test_latency_by_module_and_reload():
    reload = Load(span_id="r", kind="hot_reload", name="skills", ok=True, duration_ms=7)
    steps = (Step(span_id="r", name="reload"),)
    second = Turn(
        duration_ms=50, first_token_ms=9, module_ms={"tool": 30, "other": 20}, steps=steps
    )
    assert measured(Turn(), second, loads=(reload,)).latency == (
        {},
        {"first_token": 9, "end_to_end": 50, "tool": 30, "hot_reload": 7},
    )


@pytest.mark.parametrize("price", [{"input": 1}, {"input": -1, "output": 1}, {"in": 1}])
def test_a_wrong_price_is_refused(price):
    with pytest.raises(ValidationError):
        Prices.model_validate({"m": price})


@pytest.mark.parametrize(
    ("typed", "listed"),
    [
        ("qwen-plus", "openrouter/qwen/qwen-plus"),
        ("Qwen-Plus-latest", "openrouter/qwen/qwen-plus"),
        ("dashscope/qwen-max", "openrouter/qwen/qwen-max"),
        ("deepseek-ai/DeepSeek-R1", "deepseek-r1"),
        ("GPT-4o-mini", "openai/gpt-4o-mini"),
    ],
)
def test_a_name_as_people_type_it_gets_its_list_price(typed, listed):
    assert Prices().usd(typed, 1000, 100) == Prices().usd(listed, 1000, 100) > 0


@pytest.mark.parametrize("name", ["deepseek-r1:7b", "qwen3:8b", "qwen-ours", "x/", "/"])
def test_a_local_model_has_no_list_price(name):
    assert Prices().usd(name, 1000, 100) is None


def test_a_price_that_changes_by_the_hour_is_taken_at_its_peak():
    usage = Usage(input_tokens=1000, output_tokens=100)
    hours = (datetime.now(UTC).replace(hour=hour, minute=0) for hour in range(24))
    costs = [calc_price(usage, "deepseek-r1", genai_request_timestamp=at) for at in hours]
    assert Prices().usd("deepseek-r1", 1000, 100) == float(max(c.total_price for c in costs))


@pytest.mark.parametrize("model", ["gpt-4o-mini", "claude-3-5-haiku", "gemini-2.5-pro", "o3"])
@pytest.mark.parametrize("tokens", [1000, 900_000])
def test_flat_and_tiered_rates_agree_with_the_price_list(model, tokens):
    usage = Usage(
        input_tokens=tokens, output_tokens=70, cache_read_tokens=500, cache_write_tokens=9
    )
    assert Prices().usd(model, tokens, 70, 500, 9) == approx(
        float(calc_price(usage, model).total_price)
    )


def test_model_calls_are_unknown_where_only_tools_are_traced():
    trace = EvalTrace(
        session_id="s",
        complete=True,
        turns=(
            Turn(
                tool_calls=(ToolCall(name="t", span_id="t"),),
                steps=(Step(span_id="t", name="t", module="tool"),),
            ),
        ),
    )
    assert measure(trace, OWN).cost == ({"tool_calls": 1},)
