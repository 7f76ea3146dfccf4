"""The one aggregator: results of a replay, of recorded sessions or of a sample, to a `Summary`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from spanjury.attributes import Module
from spanjury_evaluator.analysis.folding import (
    VERDICT_PRECEDENCE,
    FoldedCase,
    Tally,
    blamed,
    fold,
    own_status,
)
from spanjury_evaluator.analysis.issues import group
from spanjury_evaluator.domain import statistics
from spanjury_evaluator.domain.run import CaseResult, Measures
from spanjury_evaluator.domain.summary import CauseCount, Rate, Spend, Spread, Summary
from spanjury_evaluator.domain.trace import OTHER
from spanjury_evaluator.domain.verdict import Cause, Verdict
from spanjury_evaluator.metrics.measures import add_to, reported_costs, with_free_requests

COSTS = ("model_calls", "tool_calls", "input_tokens", "output_tokens", "usd")
MODULES = tuple(module.value for module in Module)
LATENCIES = ("first_token", "end_to_end", *MODULES, "hot_reload")
NO_LABEL = "(none)"

Weighted = tuple[Mapping[str, float], float]


def summarize(results: Iterable[CaseResult], *, unlabelled: bool = False) -> Summary:
    """`unlabelled` is for production sessions."""
    cases = fold(_with_free_requests(list(results)))
    if not cases:
        return Summary()
    every = [result for case in cases for result in case.results]
    statuses = Counter(case.status for case in cases)
    headline, metrics = pass_rate(cases), _metrics(cases)
    repeated = len(every) > len(cases)
    requests = _requests(cases, "cost")
    spent = [request["usd"] for request, _ in requests if "usd" in request]
    retried = [result.retried_usd for result in every if result.retried_usd is not None]
    agents, agent_times = _agents(cases), _requests(cases, "agent_ms")
    return Summary(
        total=len(cases),
        passed=statuses["pass"],
        failed=statuses["fail"],
        unscored=statuses["unscored"],
        cancelled=statuses["pending"],
        flaky=sum(case.status == "fail" and case.share > 0 for case in cases) if repeated else 0,
        lucky=sum(any(r.lucky for r in case.results) and case.status == "pass" for case in cases),
        retries=sum(result.retries for result in every),
        pass_rate=headline.rate,
        low=headline.low,
        high=headline.high,
        pass_at_k=_share(cases, [case.share > 0 for case in cases]) if repeated else None,
        pass_all_k=_share(cases, [case.share == 1 for case in cases]) if repeated else None,
        issues=group(cases),
        causes=_causes(cases),
        metrics=metrics,
        modules=_modules(cases, unlabelled),
        response_rate=_response_rate(cases) if "user_satisfaction" in metrics else None,
        scenes=_scenes(cases),
        skills=_skills(cases),
        confusion=_confusion(cases),
        memory_decay=_memory_decay(cases),
        requests=len(requests),
        cost=_spreads(requests, COSTS),
        conversation_cost=_spreads(_conversations(cases), COSTS),
        spend_usd=sum(spent + retried) if spent or retried else None,
        retried_usd=sum(retried) if retried else None,
        model_calls=round(sum(request.get("model_calls", 0) for request, _ in requests)),
        unpriced_calls=sum(result.measures.unpriced_calls for result in every),
        cost_by_module=_spends(every, "cost_by_module", MODULES),
        cost_by_agent=_spends(every, "cost_by_agent", agents) if agents else {},
        latency=_spreads(_requests(cases, "latency"), LATENCIES),
        breakdown_ms=_breakdown(_requests(cases, "breakdown"), MODULES),
        agents=agents,
        agent_latency=_spreads(agent_times, [*agents]),
        agent_breakdown_ms=_breakdown(agent_times, agents) if agents else {},
    )


def _with_free_requests(results: Sequence[CaseResult]) -> Iterator[CaseResult]:
    """Requests that called no model count too, once the run shows that model calls are traced."""
    reported = reported_costs(request for result in results for request in result.measures.cost)
    for result in results:
        measures = result.measures
        if not reported or all(request.get("model_calls") for request in measures.cost):
            yield result
            continue
        cost = with_free_requests(measures.cost, measures.no_model_span, reported)
        times = {part: _with_untraced_time(measures, part) for part in ("breakdown", "agent_ms")}
        known = measures.model_copy(update={"cost": cost, **times})
        yield result.model_copy(update={"measures": known})


def _with_untraced_time(measures: Measures, part: str) -> tuple[dict[str, float], ...]:
    """All the time of a request with no span of its own is "other"."""
    times, free = getattr(measures, part), set(measures.no_model_span)
    return tuple(
        {OTHER: whole["end_to_end"]} if n in free and not traced and "end_to_end" in whole else own
        for n, (own, traced, whole) in enumerate(
            zip(times, measures.breakdown, measures.latency, strict=False)
        )
    )


def pass_rate(cases: Iterable[FoldedCase]) -> Rate:
    """Passed over planned: unscored and cancelled cases stay in the denominator."""
    tally = Tally()
    for case in cases:
        tally.add(case, case.status, case.share)
    return tally.rate()


def _share(cases: Sequence[FoldedCase], flags: Sequence[bool]) -> float:
    return statistics.mean(flags, [case.weight for case in cases])


def _rates(tallies: Mapping[str, Tally]) -> dict[str, Rate]:
    return {name: tally.rate() for name, tally in tallies.items()}


def _verdicts(case: FoldedCase, metric: str) -> list[Verdict]:
    """The metric's passes and failures on this case."""
    found = (result.verdicts.get(metric) for result in case.results)
    return [verdict for verdict in found if verdict and own_status(verdict) in ("pass", "fail")]


def _metrics(cases: Sequence[FoldedCase]) -> dict[str, Rate]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    for case in cases:
        by_name: dict[str, list[Verdict]] = defaultdict(list)
        for result in case.results:
            for name, verdict in result.verdicts.items():
                by_name[name].append(verdict)
        for name, verdicts in by_name.items():
            tallies[name].add_verdicts(case, verdicts)
    return _rates(tallies)


def _modules(cases: Sequence[FoldedCase], unlabelled: bool) -> dict[str, Rate]:
    from spanjury_evaluator.metrics.catalog import METRICS  # reading runs needs no metric

    owners = {name: metric.module for name, metric in METRICS.items() if metric.module}
    tallies = {module.value: Tally() for module in Module}
    for case in cases:
        repeats = [_module_statuses(result, owners, unlabelled) for result in case.results]
        for module, tally in tallies.items():
            tally.add_statuses(case, [each.get(module, "not_applicable") for each in repeats])
    return _rates(tallies)


def _module_statuses(
    result: CaseResult, owners: Mapping[str, str], unlabelled: bool
) -> dict[str, str]:
    """A module fails where it is blamed or one of its metrics fails; else it holds if one passes.

    Generation has next to no metric of its own: it holds where the case passes with no fault.
    A fault of unknown cause may have been its own. What the provider or the user caused fails none.
    With no labels, planning and a conversation's memory are checked in that way too.
    """
    found = "pass" if result.status == "pass" else "unscored"
    is_excused = result.cause is not None and not result.cause.counts_against
    if fault := result.cause or result.lucky:
        found = "unscored" if blamed(fault) == "unknown" else "blocked"
    statuses: dict[str, str] = {Module.GENERATION: found}
    rank = VERDICT_PRECEDENCE.index
    for name, verdict in result.verdicts.items():
        if verdict.status != "not_applicable" and (module := verdict.module or owners.get(name)):
            status = "blocked" if is_excused and verdict.status == "fail" else own_status(verdict)
            if module not in statuses or rank(status) < rank(statuses[module]):
                statuses[module] = status
    if unlabelled:
        statuses.setdefault(Module.PLANNING, found)
        if result.case.conversation_chain and statuses.get(Module.MEMORY) in (None, "unscored"):
            statuses[Module.MEMORY] = found
    if fault:
        statuses[blamed(fault)] = "fail"
    return statuses


def _agents(cases: Sequence[FoldedCase]) -> dict[str, Rate]:
    """In the order in which they first acted."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    for case in cases:
        statuses = defaultdict(list)
        for result in case.results:
            for agent in result.measures.agents:
                statuses[agent].append(_agent_status(result, agent))
        for agent, repeats in statuses.items():
            tallies[agent].add_statuses(case, repeats)
    return _rates(tallies)


def _agent_status(result: CaseResult, agent: str) -> str:
    """A failure that lies in no known agent's step clears none of them."""
    if result.cause and not result.cause.counts_against:
        return "blocked"
    if at_fault := result.cause and result.cause.agent:
        return "fail" if at_fault == agent else "pass"
    return "pass" if result.status == "pass" else "unscored"


def _spends(results: Sequence[CaseResult], part: str, names: Iterable[str]) -> dict[str, Spend]:
    """Nothing if a result was stored without its parts, since the rest would not add up."""
    totals: dict[str, dict[str, float]] = {name: {} for name in (*names, OTHER)}
    for result in results:
        parts = getattr(result.measures, part)
        if not parts and any(request.get("model_calls") for request in result.measures.cost):
            return {}
        for name, amounts in parts.items():
            add_to(totals.setdefault(name, {}), amounts)
    return {name: Spend.model_validate(total) for name, total in totals.items() if total}


def _response_rate(cases: Sequence[FoldedCase]) -> float:
    return _share(cases, [bool(_verdicts(case, "user_satisfaction")) for case in cases])


def _causes(cases: Sequence[FoldedCase]) -> tuple[CauseCount, ...]:
    by_module: dict[str, list[tuple[str, Cause]]] = defaultdict(list)
    for case in cases:
        if case.status == "fail" and (cause := case.cause):
            by_module[blamed(cause)].append((case.results[0].id, cause))
    counts = []
    for module, found in by_module.items():
        kinds = Counter(cause.kind for _, cause in found)
        case_id, example = max(found, key=lambda each: kinds[each[1].kind])
        counts.append(
            CauseCount(
                module=module,
                cases=len(found),
                example_id=case_id,
                evidence=example.evidence,
                evidence_zh=example.phrase.in_language("zh"),
            )
        )
    return tuple(sorted(counts, key=lambda count: -count.cases))


def _scenes(cases: Sequence[FoldedCase]) -> dict[str, Rate]:
    by_scene = defaultdict(list)
    for case in cases:
        if scene := case.results[0].case.scene:
            by_scene[scene].append(case)
    rates = {scene: pass_rate(members) for scene, members in by_scene.items()}
    return dict(sorted(rates.items(), key=lambda item: (-(item[1].rate or 0), item[0])))


def _label(value: object) -> str:
    if isinstance(value, list | tuple):
        value = " + ".join(sorted(map(str, value)))
    return str(value) if value else NO_LABEL


def _skills(cases: Sequence[FoldedCase]) -> dict[str, Rate]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    for case in cases:
        verdicts = _verdicts(case, "intent_recall")
        if verdicts and "expected" in verdicts[0].detail:
            skill = _label(verdicts[0].detail["expected"])
            tallies[skill].add_statuses(case, [verdict.status for verdict in verdicts])
    return dict(sorted(_rates(tallies).items()))


def _confusion(cases: Sequence[FoldedCase]) -> dict[str, dict[str, int]]:
    """A repeated case counts once, under its most frequent prediction."""
    matrix: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        verdicts = _verdicts(case, "intent_accuracy") or _verdicts(case, "intent_recall")
        pairs = [
            (_label(verdict.detail["expected"]), _label(verdict.detail.get("predicted")))
            for verdict in verdicts
            if "expected" in verdict.detail
        ]
        if pairs:
            expected, predicted = max(pairs, key=pairs.count)
            matrix[expected][predicted] += 1
    return {expected: dict(row) for expected, row in sorted(matrix.items())}


def _memory_decay(cases: Sequence[FoldedCase]) -> dict[int, Rate]:
    tallies: dict[int, Tally] = defaultdict(Tally)
    for case in cases:
        by_turn = defaultdict(list)
        for verdict in _verdicts(case, "short_term_retention"):
            for turn, kept in verdict.turns.items():
                by_turn[turn].append("pass" if kept else "fail")
        for turn, statuses in by_turn.items():
            tallies[turn].add_statuses(case, statuses)
    return {turn: tallies[turn].rate() for turn in sorted(tallies)}


def _requests(cases: Sequence[FoldedCase], part: str) -> list[Weighted]:
    """Every request's measures. A case's repeats share its weight."""
    requests: list[Weighted] = []
    for case in cases:
        measured = [found for result in case.results if (found := getattr(result.measures, part))]
        requests += [(one, case.weight / len(measured)) for found in measured for one in found]
    return requests


def _conversations(cases: Sequence[FoldedCase]) -> list[Weighted]:
    """Totals of sessions with several turns. A figure that one turn lacks has no total."""
    totals: list[Weighted] = []
    for case in cases:
        sessions = [r.measures.cost for r in case.results if len(r.measures.cost) > 1]
        for turns in sessions:
            names = [name for name in COSTS if all(name in turn for turn in turns)]
            total = {name: sum(turn[name] for turn in turns) for name in names}
            totals.append((total, case.weight / len(sessions)))
    return totals


def _spreads(rows: Sequence[Weighted], names: Sequence[str]) -> dict[str, Spread]:
    spreads = {}
    for name in names:
        if values := [row[name] for row, _ in rows if name in row]:
            weights = [weight for row, weight in rows if name in row]
            p50, p95 = statistics.quantiles(values, weights, (0.5, 0.95))
            mean = statistics.mean(values, weights)
            spreads[name] = Spread(count=len(values), mean=mean, p50=p50, p95=p95)
    return spreads


def _breakdown(requests: Sequence[Weighted], names: Iterable[str]) -> dict[str, float]:
    """What did not run in a request took no time in it, so that the means add up."""
    rows = [row for row, _ in requests if row]
    weights = [weight for row, weight in requests if row]
    seen = {name for row in rows for name in row}
    return {
        name: statistics.mean([row.get(name, 0.0) for row in rows], weights)
        for name in (*names, OTHER)
        if name in seen
    }
