"""Sampled results in the store: one a session, which a newer one replaces."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from spanjury_collector.store import Store
from spanjury_collector.store.sessions import rows_for
from spanjury_evaluator.model import Record
from spanjury_evaluator.runs.aggregate import summarize
from spanjury_evaluator.runs.folding import own_status
from spanjury_evaluator.runs.model import CaseResult

# In `eval_results` each sampled session is a run of its own, so its id is the table's key.
RUN_PREFIX = "sample:"
OVERALL = "overall"
SEARCHED_CHARACTERS = 4000

_held_by_outcome: dict[object, dict[str, bool]] = {}


class Sampling(Record):
    """How a session came to be scored."""

    agent: str
    at: datetime  # of its last turn
    records: int  # the spans and logs that the result took account of
    complete: bool = True
    rate: float  # the highest that its agent's sessions of that time were sampled at
    drawn: bool  # by its hash, whether or not a rule took it as well
    taken_for: tuple[str, ...] = ()  # the rules that always take such a session
    judge: str | None = None
    skipped: bool = False  # the judge's budget had run out

    @property
    def weight(self) -> float:
        return 1.0 if self.taken_for or not self.rate else 1 / self.rate


class Sampled(CaseResult):
    sampling: Sampling


def sampled_result(store: Store, session_id: str) -> Sampled | None:
    """A session's result, without its trace; None if it was not sampled."""
    return read_results(store, [session_id]).get(session_id)


def read_results(store: Store, session_ids: Sequence[str]) -> dict[str, Sampled]:
    sql = """SELECT SessionId, argMax(Body, Version) FROM eval_results
        WHERE RunId IN {ids:Array(String)} GROUP BY SessionId"""
    rows = rows_for(store, sql, [RUN_PREFIX + id for id in session_ids])
    return {id: Sampled.model_validate_json(body) for id, body in rows}


def save_results(store: Store, results: Sequence[Sampled], earlier: Mapping[str, Sampled]) -> None:
    """The figures go first. Until the result follows, a session counts as not yet scored."""
    version = time.time_ns()
    moved = [
        {"At": old.sampling.at, "SessionId": old.id, "Version": version, "Replaced": True}
        for new in results
        if (old := earlier.get(new.id)) and old.sampling.at != new.sampling.at
    ]
    rows = [
        {
            "SessionId": result.id,
            "Version": version,
            "Status": result.status,
            "Cause": str(result.cause.module) if result.cause else "",
            "Text": _text(result),
        }
        for result in results
    ]
    pairs = list(zip(rows, results, strict=True))
    store.insert("sampled_sessions", moved + [row | _figures(result) for row, result in pairs])
    store.insert("eval_results", [row | _whole(result) for row, result in pairs])


def _whole(result: Sampled) -> dict[str, Any]:
    return {
        "RunId": RUN_PREFIX + result.id,
        "CaseId": result.id,
        "Body": result.model_dump_json(exclude={"trace"}),
        "Trace": "null",  # the spans are stored
    }


def _text(result: Sampled) -> str:
    answers = [turn.output or "" for turn in result.trace.turns] if result.trace else []
    return "\n".join([*result.case.messages, *answers, result.reason])[:SEARCHED_CHARACTERS]


def _figures(result: Sampled) -> dict[str, Any]:
    sampling, measures = result.sampling, result.measures
    amounts: dict[str, float] = {}
    requests = Counter[str]()
    modules = [{f"{name}_ms": ms for name, ms in each.items()} for each in measures.breakdown]
    timed = [{"timed": 1.0} for each in measures.breakdown if each]
    for request in (*measures.cost, *modules, *timed):
        requests.update(request.keys())
        for name, amount in request.items():
            amounts[name] = amounts.get(name, 0) + amount
    return {
        "At": sampling.at,
        "Agent": sampling.agent,
        "Skipped": sampling.skipped,
        "Weight": result.weight,
        "SampleRate": sampling.rate,
        "Drawn": sampling.drawn,
        "Held": _held(result),
        "Amounts": amounts,
        "Requests": requests,
    }


def _held(result: Sampled) -> dict[str, bool]:
    """Whether the session, each module and each metric passed, where that is known.

    The aggregator decides, once for each combination of statuses.
    """
    fault = result.cause or result.lucky
    statuses = tuple((name, own_status(verdict)) for name, verdict in result.verdicts.items())
    outcome = result.status, fault and fault.module, statuses
    if outcome not in _held_by_outcome:
        summary = summarize([result])
        rates = summary.metrics | summary.modules
        held = {name: bool(rate.passed) for name, rate in rates.items() if rate.scored}
        if result.status != "unscored":
            held[OVERALL] = result.status == "pass"
        _held_by_outcome[outcome] = held
    return _held_by_outcome[outcome]
