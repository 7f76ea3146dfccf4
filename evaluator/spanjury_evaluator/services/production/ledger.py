"""Sampled results in the store: one a session, which a newer one replaces."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from spanjury_collector.store import Store
from spanjury_evaluator.analysis.folding import blamed
from spanjury_evaluator.analysis.issues import cause_to_group
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.services.index.checks import held
from spanjury_evaluator.storage.production.sampling import (
    RUN_PREFIX,
    delete_results,
    result_bodies,
    write_results,
)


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
    bodies = result_bodies(store, session_ids)
    return {id: Sampled.model_validate_json(body) for id, body in bodies.items()}


def save_results(store: Store, results: Sequence[Sampled], earlier: Mapping[str, Sampled]) -> None:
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
            "Cause": blamed(result.cause) if result.cause else "",
        }
        for result in results
    ]
    pairs = list(zip(rows, results, strict=True))
    figures = [row | _figures(result) for row, result in pairs]
    ruled = [new.id for new in results if _knows_more(new) or _knows_more(earlier.get(new.id))]
    write_results(store, moved + figures, [row | _whole(result) for row, result in pairs], ruled)


def _knows_more(result: Sampled | None) -> bool:
    """Whether what the index lacks decided it: a judge, or a metric of the user's."""
    if result is None:
        return False
    return bool(result.sampling.judge or (result.primary and result.primary not in METRICS))


def withdraw_results(store: Store, results: Sequence[Sampled]) -> None:
    """Remove the results of what turned out to be part of another session."""
    if results:
        write_results(store, [_replaced(old, time.time_ns()) for old in results], [])
        delete_results(store, [old.id for old in results])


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
    sampling, cause = result.sampling, cause_to_group(result)
    return {
        "At": sampling.at,
        "Agent": sampling.agent,
        "Skipped": sampling.skipped,
        "Judged": bool(sampling.judge),
        "Weight": result.weight,
        "SampleRate": sampling.rate,
        "Drawn": sampling.drawn,
        "Held": held(result, result.case),
        "Fault": cause.model_dump_json() if cause and _knows_more(result) else "",
    }
