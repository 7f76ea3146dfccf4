"""Sampled results in the store: one a session, which a newer one replaces."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from spanjury_collector.store import Store
from spanjury_collector.store.sessions import rows_for
from spanjury_evaluator.index.checks import held
from spanjury_evaluator.model import Record
from spanjury_evaluator.runs.model import CaseResult

# In `eval_results` each sampled session is a run of its own, so its id is the table's key.
RUN_PREFIX = "sample:"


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
        _replaced(old, version)
        for new in results
        if (old := earlier.get(new.id)) and old.sampling.at != new.sampling.at
    ]
    rows = [
        {
            "SessionId": result.id,
            "Version": version,
            "Status": result.status,
            "Cause": str(result.cause.module) if result.cause else "",
        }
        for result in results
    ]
    pairs = list(zip(rows, results, strict=True))
    store.insert("sampled_sessions", moved + [row | _figures(result) for row, result in pairs])
    store.insert("eval_results", [row | _whole(result) for row, result in pairs])


def withdraw_results(store: Store, results: Sequence[Sampled]) -> None:
    """Remove the results of what turned out to be part of another session."""
    if results:
        store.insert("sampled_sessions", [_replaced(old, time.time_ns()) for old in results])
        runs = {"ids": [RUN_PREFIX + old.id for old in results]}
        store.alter("eval_results", "DELETE WHERE RunId IN {ids:Array(String)}", runs)


def _replaced(old: Sampled, version: int) -> dict[str, Any]:
    return {"At": old.sampling.at, "SessionId": old.id, "Version": version, "Replaced": True}


def _whole(result: Sampled) -> dict[str, Any]:
    return {
        "RunId": RUN_PREFIX + result.id,
        "CaseId": result.id,
        "Body": result.model_dump_json(exclude={"trace"}),
        "Trace": "null",  # the spans are stored
    }


def _figures(result: Sampled) -> dict[str, Any]:
    sampling = result.sampling
    return {
        "At": sampling.at,
        "Agent": sampling.agent,
        "Skipped": sampling.skipped,
        "Judged": bool(sampling.judge),
        "Weight": result.weight,
        "SampleRate": sampling.rate,
        "Drawn": sampling.drawn,
        "Held": held(result, result.case),
    }
