"""Pages of production sessions, the most recently active first."""

import json
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from spanjury_collector.store import Store
from spanjury_evaluator.production.ledger import Sampled, read_results
from spanjury_evaluator.production.sessions import liked, read_masked, started
from spanjury_evaluator.production.window import IS_REQUEST, RATED, SAMPLED, SPANS, Window
from spanjury_evaluator.traces.model import EvalTrace, known_total
from spanjury_evaluator.traces.rules import TraceRules

SEARCHED_SPANS = 10_000  # the newest; further back, a search knows ids and sampled sessions' text

_MOST = "ORDER BY Last DESC, Id LIMIT {most:UInt32}"
_HAS_TEXT = "positionCaseInsensitiveUTF8(Text, {search:String}) > 0"
_HAS_ID = "position(SessionId, {search:String}) > 0"
_MINUTES = f"""
SELECT toStartOfMinute(Timestamp) AS Minute, count() FROM {SPANS}
GROUP BY Minute ORDER BY Minute DESC
"""
_IN_ATTRIBUTES = """max(TraceId = {search:String} OR arrayExists(
    value -> multiSearchAnyCaseInsensitive(value, {spellings:Array(String)}), SpanAttributes.values
))"""


@dataclass(frozen=True)
class SessionRow:
    id: str
    at: datetime  # of its last turn
    agent: str | None
    turns: int
    input: str | None  # the first that the user said
    output: str | None  # the last that the agent said
    error: str | None  # the first that a span reported
    duration_ms: float | None  # of its slowest turn
    tokens: int | None
    liked: bool | None
    comment: str | None  # with a rating
    result: Sampled | None


@dataclass(frozen=True)
class SessionPage:
    items: list[SessionRow]
    more: bool  # counting them all would take a pass over the whole window


def browse(
    store: Store,
    window: Window,
    *,
    search: str = "",
    status: str | None = None,
    module: str | None = None,
    limit: int = 25,
    offset: int = 0,
    rules: TraceRules | None = None,
) -> SessionPage:
    """`status`, and `module` (one that failed, or a metric), keep to the sampled sessions."""
    search, most = search.strip(), offset + limit + 1
    values = {"search": search, "status": status or "", "module": module or "", "most": most}
    found: dict[str, datetime] = {}
    if search or status or module:
        conditions = [f"({_HAS_ID} OR {_HAS_TEXT})"] if search else []
        conditions += ["Status = {status:String}"] if status else []
        failed = "mapContains(Held, {module:String}) AND NOT Held[{module:String}]"
        conditions += [f"(Cause = {{module:String}} OR {failed})"] if module else []
        found |= _sampled(store, window, " AND ".join(conditions), values)
    if not (status or module):
        found |= _searched(store, window, values) if search else _recent(store, window, values)
    return _page(store, found, limit, offset, rules)


def disagreements(
    store: Store,
    window: Window,
    *,
    limit: int = 25,
    offset: int = 0,
    rules: TraceRules | None = None,
) -> SessionPage:
    """Sampled sessions that passed and were rated badly, or failed and were rated well."""
    contrary = f"SELECT SessionId, if(Liked, 'fail', 'pass') FROM {RATED}"
    condition = f"(SessionId, Status) GLOBAL IN ({contrary})"
    found = _sampled(store, window, condition, {"most": offset + limit + 1})
    return _page(store, found, limit, offset, rules)


def _sampled(
    store: Store, window: Window, condition: str, values: dict[str, Any]
) -> dict[str, datetime]:
    sql = f"SELECT SessionId AS Id, At AS Last FROM {SAMPLED} AND {condition} {_MOST}"
    return {row["Id"]: row["Last"] for row in store.query(sql, window.parameters | values)}


def _live(
    store: Store, window: Window, values: dict[str, Any], spans: str = "1", traces: str = "1"
) -> dict[str, datetime]:
    sql = f"""
    SELECT if(Named = '', Trace, Named) AS Id, max(Began) AS Last FROM (
        SELECT argMinIf(SessionId, Timestamp, SessionId != '') AS Named, any(TraceId) AS Trace,
            min(Timestamp) AS Began, max(Replayed) AS InReplay, {IS_REQUEST} AND {traces}
                AND {{agent:String}} IN ('', argMin(ServiceName, Timestamp)) AS Wanted
        FROM {SPANS} AND {spans} GROUP BY TraceKey HAVING Wanted OR InReplay
    ) GROUP BY Id HAVING NOT max(InReplay) {_MOST}"""
    return {row["Id"]: row["Last"] for row in store.query(sql, window.parameters | values)}


def _recent(store: Store, window: Window, values: dict[str, Any]) -> dict[str, datetime]:
    """Read back from the window's end only as far as it takes to fill the page."""
    minutes, spans = _minutes(store, window), 200 * values["most"]
    while True:
        part = _holding(window, minutes, spans)
        found = _live(store, part, values)
        if len(found) >= values["most"] or part == window:
            return found
        spans *= 8


def _searched(store: Store, window: Window, values: dict[str, Any]) -> dict[str, datetime]:
    by_id = _live(store, window, values, spans=_HAS_ID)
    newest = _holding(window, _minutes(store, window), SEARCHED_SPANS)
    # Messages are JSON, in which many senders escape all that is not ASCII.
    spellings = {"spellings": list({values["search"], json.dumps(values["search"])[1:-1]})}
    return by_id | _live(store, newest, values | spellings, traces=_IN_ATTRIBUTES)


def _minutes(store: Store, window: Window) -> list[tuple[datetime, int]]:
    return [(minute, spans) for minute, spans in store.table(_MINUTES, window.parameters)[1]]


def _holding(window: Window, minutes: list[tuple[datetime, int]], spans: int) -> Window:
    """The end of the window, from the minute where this many spans are left."""
    for minute, count in minutes:
        if count >= spans:
            return replace(window, start=max(window.start, minute))
        spans -= count
    return window


def _page(
    store: Store, found: dict[str, datetime], limit: int, offset: int, rules: TraceRules | None
) -> SessionPage:
    ordered = sorted(found, key=lambda id: (-found[id].timestamp(), id))
    ids = ordered[offset : offset + limit]
    traces, results = read_masked(store, ids, rules), read_results(store, ids)
    rows = [
        _row(traces.get(id) or EvalTrace(session_id=id, complete=False), found[id], results.get(id))
        for id in ids
    ]
    return SessionPage(rows, more=len(ordered) > offset + limit)


def _row(trace: EvalTrace, at: datetime, result: Sampled | None) -> SessionRow:
    turns = trace.turns
    errors = (e for turn in turns for e in (turn.error, *(step.error for step in turn.steps)))
    return SessionRow(
        id=trace.session_id,
        at=started(turns[-1]) if turns else at,
        agent=result.sampling.agent if result else trace.agent,
        turns=len(turns),
        input=turns[0].input if turns else result.case.user_input if result else None,
        output=turns[-1].output if turns else None,
        error=next(filter(None, errors), None),
        duration_ms=max((t.duration_ms for t in turns if t.duration_ms is not None), default=None),
        tokens=known_total([trace.input_tokens, trace.output_tokens]),
        liked=liked(trace),
        comment=next((rating.comment for rating in trace.feedback if rating.comment), None),
        result=result,
    )
