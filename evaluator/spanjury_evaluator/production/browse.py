"""Pages of production sessions, the most recently active first."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spanjury_collector.store import Store
from spanjury_collector.store.sessions import rows_for
from spanjury_evaluator.index import Index
from spanjury_evaluator.metrics.verdict import Cause
from spanjury_evaluator.production.ledger import Sampled, read_results
from spanjury_evaluator.production.scoring import fault_of
from spanjury_evaluator.production.window import INDEXED, RATED, SAMPLED, SESSIONS, TIMED, Window
from spanjury_evaluator.settings import load_settings
from spanjury_evaluator.traces.model import known_total
from spanjury_evaluator.traces.rules import TraceRules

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
    status: str  # of its result, or else by the rules
    fault: Cause | None
    judged: bool  # where no judge read it, "pass" means only that no fault was found


@dataclass(frozen=True)
class SessionPage:
    items: list[SessionRow]
    more: bool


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
    """`module` keeps the sessions in which that module, or metric, failed."""
    values = {"search": search.strip(), "status": status or "", "module": module or ""}
    filters = {"search": _MATCHES, "status": "Status = {status:String}", "module": _FAILED_IN}
    condition = " AND ".join(filters[name] for name in filters if values[name]) or "true"
    return _page(store, window, f"{_LISTED} WHERE {condition}", values, limit, offset, rules)


def disagreements(
    store: Store,
    window: Window,
    *,
    limit: int = 25,
    offset: int = 0,
    rules: TraceRules | None = None,
) -> SessionPage:
    """Sessions that passed and were rated badly, or failed and were rated well."""
    contrary = f"SELECT SessionId, if(Good, 'fail', 'pass') FROM {RATED}"
    source = f"{_LISTED} WHERE (SessionId, Status) IN ({contrary})"
    return _page(store, window, source, {}, limit, offset, rules)


def _page(
    store: Store,
    window: Window,
    source: str,
    values: dict[str, Any],
    limit: int,
    offset: int,
    rules: TraceRules | None,
) -> SessionPage:
    settings = load_settings()
    index = Index(store, settings.model_copy(update={"traces": rules or settings.traces}))
    values = values | window.parameters(fingerprint := index.catch_up())
    sql = f"""SELECT SessionId, max(At) AS Last FROM {source} GROUP BY SessionId
        ORDER BY Last DESC, SessionId LIMIT {limit + 1:d} OFFSET {offset:d}"""
    found = store.table(sql, values)[1]
    ids = [id for id, _ in found[:limit]]
    indexed = {row[0]: row[1:] for row in rows_for(store, _ROWS, ids, fingerprint=fingerprint)}
    results = read_results(store, ids)
    rows = [_row(id, at, indexed.get(id), results.get(id)) for id, at in found[:limit]]
    return SessionPage(rows, more=len(found) > limit)


def _row(id: str, at: datetime, indexed: Any, result: Sampled | None) -> SessionRow:
    if indexed is None:  # its spans have expired
        indexed = "", 0, result and result.case.user_input, *[None] * 7, "unscored", ""
    agent, turns, asked, answered, error, slowest, *tokens, liked, comment, status, fault = indexed
    found = Cause.model_validate_json(fault) if fault else None
    return SessionRow(
        id=id,
        at=at,
        agent=result.sampling.agent if result else agent or None,
        turns=turns,
        input=asked,
        output=answered,
        error=error,
        duration_ms=slowest,
        tokens=known_total(tokens),
        liked=liked,
        comment=comment,
        result=result,
        status=result.status if result else status,
        fault=fault_of(result) if result else found,
        judged=bool(result and result.sampling.judge),
    )
