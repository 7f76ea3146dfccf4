"""Finding sessions, the most recently active first."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from spanjury_collector.store import Store
from spanjury_collector.store.sessions import batches
from spanjury_evaluator.storage.production.sources import INDEXED, RATED, SAMPLED, SESSIONS, TIMED

_HAS_TEXT = " OR ".join(
    f"positionCaseInsensitiveUTF8({column}, {{search:String}}) > 0"
    for column in ("Input", "Output", "Error")
)
_MATCHES = f"""(position(SessionId, {{search:String}}) > 0 OR SessionId IN (
    SELECT SessionId FROM index_turns FINAL
    WHERE {TIMED} AND (TraceId = {{search:String}} OR {_HAS_TEXT})
    UNION ALL SELECT SessionId FROM index_steps FINAL WHERE {TIMED} AND ({_HAS_TEXT})
    UNION ALL SELECT SessionId FROM {SESSIONS}
    WHERE UserId = {{search:String}} OR positionCaseInsensitiveUTF8(Comment, {{search:String}}) > 0
))"""
_FAILED_IN = """(Cause = {module:String}
    OR mapContains(Held, {module:String}) AND NOT Held[{module:String}])"""
# A sampled session's result stands in for what the rules alone found, and outlives its spans.
_LISTED = f"""(
    SELECT SessionId, At, toString(Status) AS Status, toString(Cause) AS Cause, Held FROM {SAMPLED}
    UNION ALL SELECT SessionId, At, toString(Status), toString(Cause), Held FROM {SESSIONS}
    WHERE SessionId NOT IN (SELECT SessionId FROM {SAMPLED}))"""
_ROWS = f"""
SELECT SessionId, ServiceName, Turns, Input, Output, Error, SlowestTurnMs, InputTokens,
    OutputTokens, Liked, Comment, Status, Fault
FROM index_sessions FINAL WHERE {INDEXED} AND SessionId IN {{ids:Array(String)}}"""
_FILTERS = {
    "search": _MATCHES,
    "status": "Status = {status:String}",
    "module": _FAILED_IN,
    "issue": f"""SessionId IN (
        SELECT SessionId FROM index_failures FINAL WHERE {INDEXED} AND Issue = {{issue:String}})""",
    "disputed": f"(SessionId, Status) IN (SELECT SessionId, if(Good, 'fail', 'pass') FROM {RATED})",
}


def find_sessions(
    store: Store, window: Mapping[str, Any], filters: Mapping[str, Any], limit: int, offset: int
) -> list[tuple[str, datetime]]:
    """Each session's id and the time of its last turn. A filter that is empty is not applied."""
    given = {name: value for name, value in filters.items() if value}
    condition = " AND ".join(_FILTERS[name] for name in given) or "true"
    sql = f"""SELECT SessionId, max(At) AS Last FROM {_LISTED} WHERE {condition} GROUP BY SessionId
        ORDER BY Last DESC, SessionId LIMIT {limit:d} OFFSET {offset:d}"""
    return [(id, at) for id, at in store.table(sql, {**window, **given})[1]]


def indexed_rows(store: Store, fingerprint: str, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    values = ({"fingerprint": fingerprint, "ids": batch} for batch in batches(ids))
    return {row["SessionId"]: row for each in values for row in store.query(_ROWS, each)}
