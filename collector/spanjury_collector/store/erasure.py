"""Deleting data: on request, and by age."""

import json
import re
import time
from collections import Counter
from collections.abc import Sequence

from spanjury_collector.store import Store
from spanjury_collector.store.embedded import Embedded
from spanjury_collector.store.migrations import tables
from spanjury_collector.store.sessions import batches, rows_for, traces_of

USER_KEYS = (
    "user.id",
    "enduser.id",
    "langfuse.user.id",
    "traceloop.association.properties.user_id",
    "ai.telemetry.metadata.userId",
    "ai.settings.context.userId",
)
_ATTRIBUTES = {"otel_logs": "LogAttributes", "otel_traces": "SpanAttributes"}
_IDS = "{ids:Array(String)}"
_REQUEUE = f"""
INSERT INTO index_queue (Fingerprint, SessionId, Timestamp)
SELECT Fingerprint, Id, min(Earliest) FROM index_links ARRAY JOIN [SessionId, TraceId] AS Id
WHERE Id IN {_IDS} GROUP BY Fingerprint, Id
"""
_EXPIRY = "TTL toDateTime(Timestamp) + toIntervalSecond"  # an administrator's own rule stays
_INDEX_GRACE = 86400  # the indexer sees to expired sessions first, and the rule clears their text


def erase(
    store: Store, sessions: Sequence[str] = (), users: Sequence[str] = (), keys: Sequence[str] = ()
) -> dict[str, int]:
    """Delete sessions, and all sessions of users: whole traces, logs and what was made of them.

    Returns the number of rows deleted from each table that had any.
    """
    users, ids = [user for user in users if user], {id for id in sessions if id}
    traces: set[str] = set()
    for table, attributes in _ATTRIBUTES.items():
        sql = f"SELECT DISTINCT SessionId, TraceId FROM {table} WHERE {_about_users(attributes)}"
        for session, trace in rows_for(store, sql, users):
            ids.add(session)
            traces.add(trace)
    traces.discard("")
    ids |= _sessions_of(store, sorted(traces), keys)
    ids.discard("")
    traces = traces.union(*traces_of(store, sorted(ids), keys).values())

    _blank_evidence(store, sorted(ids | traces))
    _unindex(store, ids, traces)
    # Spans go last: they are how an interrupted deletion finds the rest again.
    steps = [
        (table, f"SessionId IN {_IDS}", sorted(ids | traces))
        for table, columns in tables(store).items()
        if "SessionId" in columns and table != "otel_traces"
    ]
    steps += [
        ("otel_logs", f"LogAttributes['{key}'] IN {_IDS}", sorted(ids))
        for key in map(_escaped, keys)
    ]
    steps.append(("otel_logs", _about_users("LogAttributes"), users))
    steps += [(table, f"TraceId IN {_IDS}", sorted(traces)) for table in _ATTRIBUTES]
    rows = Counter[str]()
    for table, condition, values in steps:
        rows[table] += _delete(store, table, condition, values)
    _unindex(store, ids, traces)  # an indexer may have read the spans in the meantime
    if rows.total() and isinstance(store.connection.target, Embedded):
        _outlast_old_parts(store)
    return dict(+rows)


def delete_index_rows(store: Store, sessions: Sequence[str]) -> None:
    """Remove from every index all that it says of these sessions."""
    for table, columns in tables(store, index=True).items():
        if "SessionId" in columns and table != "index_links":
            _delete(store, table, f"SessionId IN {_IDS}", sessions)
    for batch in batches(sessions):  # those that still have a trace are read again
        store.command(_REQUEUE, {"ids": batch})


def _unindex(store: Store, sessions: set[str], traces: set[str]) -> None:
    """Under other session keys a trace may be part of another session, whose rows quote it too."""
    sql = f"SELECT DISTINCT SessionId FROM index_links WHERE TraceId IN {_IDS} AND SessionId != ''"
    holders = {session for (session,) in rows_for(store, sql, sorted(traces))}
    # Links go first. An indexer that has just written looks for them, and undoes its work.
    _delete(store, "index_links", f"TraceId IN {_IDS}", sorted(traces))
    _delete(store, "index_links", f"SessionId IN {_IDS}", sorted(sessions))
    delete_index_rows(store, sorted(sessions | traces | holders))


def _delete(store: Store, table: str, condition: str, values: Sequence[str]) -> int:
    deleted = 0
    for batch in batches(values):
        count = f"SELECT count() FROM {table} WHERE {condition}"
        if found := store.table(count, {"ids": batch})[1][0][0]:
            store.alter(table, f"DELETE WHERE {condition}", {"ids": batch})
            deleted += found
    return deleted


def _blank_evidence(store: Store, sessions: Sequence[str]) -> None:
    """A run's summary quotes its results. Its issues are grouped again when it is next read."""
    sql = f"SELECT DISTINCT RunId, Position FROM eval_results WHERE SessionId IN {_IDS}"
    results = list(rows_for(store, sql, sessions))
    plays = [f"{run} {position}" for run, position in results if not run.startswith("sample:")]
    for runs in batches(sorted({run for run, _ in results} | _drop_contrasts(store, plays))):
        ids = {"ids": runs}
        rows = store.query(f"SELECT * FROM eval_runs FINAL WHERE RunId IN {_IDS}", ids)
        for row in rows:
            body = json.loads(row["Body"], object_hook=_unquoted)
            row["Body"] = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
            row["Version"] += 1
            store.insert("eval_runs", [row])
            older = "DELETE WHERE RunId = {RunId:String} AND Version < {Version:UInt64}"
            store.alter("eval_runs", older, {name: row[name] for name in ("RunId", "Version")})


def _drop_contrasts(store: Store, plays: Sequence[str]) -> set[str]:
    """A failed result quotes the play that it was laid beside. Returns the runs that had one."""
    named = f"""concat(JSONExtractString(Body, 'contrast', 'run_id'), ' ',
        JSONExtractUInt(Body, 'contrast', 'position')) IN {_IDS}"""
    condition, runs = f"Status = 'fail' AND {named}", set[str]()
    update = "UPDATE Body = replaceRegexpAll(Body, {contrast:String}, '\"contrast\":null')"
    for batch in batches(plays):
        values = {"ids": batch, "contrast": r'"contrast":\{"kind":(?:"(?:[^"\\]|\\.)*"|[^"{}])*\}'}
        if found := store.table(f"SELECT RunId FROM eval_results WHERE {condition}", values)[1]:
            runs.update(run for (run,) in found)
            store.alter("eval_results", f"{update} WHERE {condition}", values)
    return runs


def _unquoted(fields: dict[str, object]) -> dict[str, object]:
    if "causes" in fields:
        fields.pop("issues", None)
    quotes = (n for n, text in fields.items() if n.startswith("evidence") and isinstance(text, str))
    return fields | dict.fromkeys(quotes, "")


def _outlast_old_parts(store: Store) -> None:
    """Replaced files are removed in the background, which would stop when this command ends."""
    sql = "SELECT table, name, _state FROM system.parts WHERE NOT active"  # _state shows them all
    old, deadline = {row[:2] for row in store.table(sql)[1]}, time.monotonic() + 60
    while old and time.monotonic() < deadline:  # a long query can hold them for longer
        for table in {table for table, _ in old}:
            store.command(f"SYSTEM START CLEANUP {table}")  # wakes it
        time.sleep(0.05)
        old &= {row[:2] for row in store.table(sql)[1]}


def _about_users(attributes: str) -> str:
    values = [
        f"{where}['{key}']" for where in (attributes, "ResourceAttributes") for key in USER_KEYS
    ]
    return f"hasAny([{', '.join(values)}], {_IDS})"


def _sessions_of(store: Store, traces: Sequence[str], keys: Sequence[str]) -> set[str]:
    named = "arrayMap(key -> SpanAttributes[key], {keys:Array(String)})"
    session = f"arrayJoin(arrayConcat([SessionId], {named}))"
    sql = f"SELECT DISTINCT {session} FROM otel_traces WHERE TraceId IN {_IDS}"
    return {session for (session,) in rows_for(store, sql, traces, keys=list(keys))}


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("'", "\\'")


def set_retention(store: Store, seconds: int) -> None:
    """Let spans and logs, and the index of them, expire at this age; never, if it is 0."""
    index = [name for name, columns in tables(store, index=True).items() if "Timestamp" in columns]
    index.remove("index_queue")  # an entry must outlive the spans that it is about
    ages = dict.fromkeys(index, seconds and seconds + _INDEX_GRACE)
    for table, age in (ages | dict.fromkeys(_ATTRIBUTES, seconds)).items():
        if retention(store, table) != age:
            action = f"MODIFY {_EXPIRY}({age})" if age else "REMOVE TTL"
            store.alter(table, action, wait=not age)


def retention(store: Store, table: str = "otel_traces") -> int:
    """The age in seconds at which the table's rows expire; 0 for never."""
    name = f"{table}_local" if store.connection.cluster else table
    definition = store.table(f"SHOW CREATE TABLE {name}")[1][0][0]
    rule = re.search(rf"{re.escape(_EXPIRY)}\((\d+)\)", definition)
    return int(rule[1]) if rule else 0
