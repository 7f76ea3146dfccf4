"""What one session cost and how long it took, request by request."""

from collections.abc import Iterable, Mapping, Sequence

from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import Measures
from spanjury_evaluator.domain.trace import OTHER, EvalTrace, ModelCall, Turn, known_total


def measure(trace: EvalTrace, prices: Prices) -> Measures:
    """A trace that did not arrive whole keeps only its turns' own times: the rest is unknown."""
    latency, breakdown = [], []
    by_module: dict[str, dict[str, float]] = {}
    by_agent: dict[str, dict[str, float]] = {}
    for turn in trace.turns:
        known = _is_known(turn, trace)
        latency.append(_turn_times(turn) | (_module_times(turn) if known else {}))
        breakdown.append(dict(turn.module_ms) if known else {})
        for call in turn.calls if known else ():
            spend = _spend(call, _usd(call, prices))
            add_to(by_module.setdefault(call.module.value, {}), spend)
            add_to(by_agent.setdefault(call.agent or OTHER, {}), spend)
    _add_reloads(trace, latency)
    agents = {step.agent: None for turn in trace.turns for step in turn.steps if step.agent}
    return Measures(
        **measure_spend(trace, prices).model_dump(exclude_unset=True),
        latency=tuple(latency),
        breakdown=tuple(breakdown),
        cost_by_module=by_module,
        cost_by_agent=by_agent,
        agents=tuple(agents),
    )


def measure_spend(trace: EvalTrace, prices: Prices) -> Measures:
    """Only each request's cost and each agent's time. The index takes the rest from the steps."""
    cost, agent_ms, unpriced = [], [], 0
    for turn in trace.turns:
        known = _is_known(turn, trace)
        money = [_usd(call, prices) for call in turn.calls] if known else []
        unpriced += money.count(None)
        cost.append(_cost(turn, money) if known else {})
        # Format 1 kept no step's own time.
        agent_ms.append(turn.agent_ms if known and not turn.format_1 else {})
    if trace.model_calls is None:  # only its tools, or only its totals, are traced
        for request in cost:
            request.pop("model_calls", None)
    # A turn that crashed or timed out may have left its model's span open.
    ended = [(n, turn) for n, turn in enumerate(trace.turns) if trace.complete and not turn.error]
    no_model_span = tuple(n for n, turn in ended if not turn.calls)
    return Measures(
        cost=with_free_requests(cost, no_model_span, reported_costs(cost)),
        unpriced_calls=unpriced,
        no_model_span=no_model_span,
        agent_ms=tuple(agent_ms),
    )


def _is_known(turn: Turn, trace: EvalTrace) -> bool:
    return trace.complete and turn.traced


def add_to(totals: dict[str, float], amounts: Mapping[str, float]) -> None:
    """A figure that nothing reports stays absent, and so unknown."""
    for name, amount in amounts.items():
        totals[name] = totals.get(name, 0) + amount


def _spend(call: ModelCall, usd: float | None) -> dict[str, float]:
    usage = {"input_tokens": call.input_tokens, "output_tokens": call.output_tokens, "usd": usd}
    return {"model_calls": 1, "unpriced_calls": int(usd is None), **_known(usage)}


def _usd(call: ModelCall, prices: Prices) -> float | None:
    tokens = call.input_tokens, call.output_tokens, call.cached_tokens, call.cache_write_tokens
    return prices.usd(call.model, *tokens)


def _cost(turn: Turn, money: list[float | None]) -> dict[str, float]:
    counts: dict[str, float] = {"model_calls": len(turn.calls), "tool_calls": len(turn.tool_calls)}
    if not turn.shows_tools:
        del counts["tool_calls"]
    priced = [usd for usd in money if usd is not None]
    usage = {
        "input_tokens": known_total(call.input_tokens for call in turn.calls),
        "output_tokens": known_total(call.output_tokens for call in turn.calls),
        "usd": sum(priced) if priced else None,
    }
    return counts | _known(usage)


def reported_costs(requests: Iterable[Mapping[str, float]]) -> set[str]:
    """The figures that an agent is seen to report. None, unless its model calls are traced."""
    return {name for request in requests if request.get("model_calls") for name in request}


def with_free_requests(
    cost: Sequence[dict[str, float]], no_model_span: Iterable[int], reported: set[str]
) -> tuple[dict[str, float], ...]:
    """A request that called no model used 0 of whatever the agent's other requests report."""
    free, nothing = set(no_model_span), dict.fromkeys(sorted(reported), 0.0)
    return tuple(
        nothing | request if index in free or request.get("model_calls") == 0 else request
        for index, request in enumerate(cost)
    )


def _turn_times(turn: Turn) -> dict[str, float]:
    return _known({"first_token": turn.first_token_ms, "end_to_end": turn.duration_ms})


def _module_times(turn: Turn) -> dict[str, float]:
    return {module: ms for module, ms in turn.module_ms.items() if module != "other"}


def _add_reloads(trace: EvalTrace, latency: list[dict[str, float]]) -> None:
    """A reload belongs to the turn that it ran in, or else to the first."""
    reloads = [load for load in trace.loads if load.kind == "hot_reload"]
    if not reloads or not latency:
        return
    turn_of = {step.span_id: n for n, turn in enumerate(trace.turns) for step in turn.steps}
    for load in reloads:
        if load.duration_ms is not None:
            times = latency[turn_of.get(load.span_id, 0)]
            times["hot_reload"] = times.get("hot_reload", 0) + load.duration_ms


def _known(values: Mapping[str, float | None]) -> dict[str, float]:
    return {name: value for name, value in values.items() if value is not None}
