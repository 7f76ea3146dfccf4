import pytest
from pydantic import ValidationError
from pytest import approx

from spanjury_evaluator.runs.measures import measure
from spanjury_evaluator.runs.prices import Prices
from spanjury_evaluator.traces.model import EvalTrace, Load, ModelCall, Step, Turn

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
