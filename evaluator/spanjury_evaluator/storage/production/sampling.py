"""What a sampler reads and writes: candidates, results and its claim to be the only one."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from spanjury_collector.store import Store
from spanjury_collector.store.sessions import batches, rows_for

Row = Mapping[str, Any]

# In `eval_results` each sampled session is a run of its own, so its id is the table's key.
RUN_PREFIX = "sample:"

# A row's Version counts half microseconds.
_NEWS = """index_sessions FINAL WHERE Fingerprint = {fingerprint:String} AND (
    Version >= {began:UInt64} * 2000 OR ReceivedMs > {quiet:Int64}
    OR NOT Complete AND ReceivedMs > {overdue:Int64})"""
_CANDIDATES = f"""
WITH indexOf({{agents:Array(String)}}, ServiceName) AS listed,
    if(listed = 0, -1, toInt64(listed)) AS rule
SELECT SessionId, ServiceName, ReceivedMs, Records, Complete, Failed, SlowestSpanMs / 1000, Liked,
    Deleted
FROM {_NEWS} AND (ReceivedMs, SessionId) > ({{after:Int64}}, {{after_id:String}})
    AND if(Deleted, ReceivedMs > 0, Production AND Turns > 0)
    AND (
        bitShiftRight(halfMD5(SessionId), 11) / {2**53} < {{rates:Array(Float64)}}[rule]
        OR Failed AND {{errors:Array(UInt8)}}[rule]
        OR SlowestSpanMs / 1000 >= {{slow:Array(Float64)}}[rule]
        OR NOT ifNull(Liked, true) AND {{bad_feedback:Array(UInt8)}}[rule]
        OR SessionId IN (
            SELECT SessionId FROM eval_results
            WHERE RunId IN (SELECT concat('{RUN_PREFIX}', SessionId) FROM {_NEWS})
        )
    )
ORDER BY ReceivedMs, SessionId LIMIT {{most:UInt32}}"""
_REQUEUE = """INSERT INTO index_queue (Fingerprint, SessionId, Timestamp)
    SELECT DISTINCT Fingerprint, SessionId, Timestamp FROM index_sessions
    WHERE SessionId IN {ids:Array(String)}"""


def candidate_rows(store: Store, values: Row) -> Sequence[Sequence[Any]]:
    return store.table(_CANDIDATES, values)[1]


def result_bodies(store: Store, session_ids: Sequence[str]) -> dict[str, str]:
    sql = """SELECT SessionId, argMax(Body, Version) FROM eval_results
        WHERE RunId IN {ids:Array(String)} GROUP BY SessionId"""
    return {row[0]: row[1] for row in rows_for(store, sql, [RUN_PREFIX + id for id in session_ids])}


def write_results(
    store: Store, figures: Sequence[Row], results: Sequence[Row], to_index: Sequence[str] = ()
) -> None:
    """The figures go first. Until the result follows, a session counts as not yet scored.

    Every index reads the sessions `to_index` again, to count their failures as these results do.
    """
    store.insert("sampled_sessions", figures)
    for batch in batches(to_index):
        store.command(_REQUEUE, {"ids": batch})
    store.insert("eval_results", results)


def delete_results(store: Store, session_ids: Sequence[str]) -> None:
    runs = {"ids": [RUN_PREFIX + id for id in session_ids]}
    store.alter("eval_results", "DELETE WHERE RunId IN {ids:Array(String)}", runs)


def other_claims(store: Store, holder: str, lapse_seconds: int) -> Sequence[Sequence[Any]]:
    """The host and process id of each other holder."""
    sql = f"""SELECT Host, Pid FROM sampler_claims FINAL
        WHERE Held AND Holder != {{me:String}} AND At > now() - {lapse_seconds:d}"""
    return store.table(sql, {"me": holder})[1]


def write_claim(store: Store, holder: str, host: str, pid: int, *, held: bool) -> None:
    row = {"Holder": holder, "Host": host, "Pid": pid, "Held": held, "Version": time.time_ns()}
    store.insert("sampler_claims", [row])
