"""Pages of production sessions, the most recently active first."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spanjury_collector.store import Store
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import known_total
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.ledger import Sampled, read_results
from spanjury_evaluator.services.production.scoring import fault_of
from spanjury_evaluator.services.production.window import Window
from spanjury_evaluator.services.settings import load_settings
from spanjury_evaluator.storage.production.listing import find_sessions, indexed_rows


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
    issue: str | None = None,
    limit: int = 25,
    offset: int = 0,
    rules: TraceRules | None = None,
) -> SessionPage:
    """`module` keeps the sessions in which that module, or metric, failed."""
    filters = {"search": search.strip(), "status": status, "module": module, "issue": issue}
    return _page(store, window, filters, limit, offset, rules)


def disagreements(
    store: Store,
    window: Window,
    *,
    limit: int = 25,
    offset: int = 0,
    rules: TraceRules | None = None,
) -> SessionPage:
    """Sessions that passed and were rated badly, or failed and were rated well."""
    return _page(store, window, {"disputed": True}, limit, offset, rules)


def _page(
    store: Store,
    window: Window,
    filters: dict[str, Any],
    limit: int,
    offset: int,
    rules: TraceRules | None,
) -> SessionPage:
    settings = load_settings()
    index = Index(store, settings.model_copy(update={"traces": rules or settings.traces}))
    fingerprint = index.catch_up()
    found = find_sessions(store, window.parameters(fingerprint), filters, limit + 1, offset)
    ids = [id for id, _ in found[:limit]]
    indexed, results = indexed_rows(store, fingerprint, ids), read_results(store, ids)
    rows = [_row(id, at, indexed.get(id, {}), results.get(id)) for id, at in found[:limit]]
    return SessionPage(rows, more=len(found) > limit)


def _row(id: str, at: datetime, indexed: dict[str, Any], result: Sampled | None) -> SessionRow:
    """`indexed` is empty for a sampled session whose spans have expired."""
    found = Cause.model_validate_json(indexed["Fault"]) if indexed.get("Fault") else None
    return SessionRow(
        id=id,
        at=at,
        agent=result.sampling.agent if result else indexed.get("ServiceName") or None,
        turns=indexed.get("Turns", 0),
        input=indexed.get("Input", result and result.case.user_input),
        output=indexed.get("Output"),
        error=indexed.get("Error"),
        duration_ms=indexed.get("SlowestTurnMs"),
        tokens=known_total([indexed.get("InputTokens"), indexed.get("OutputTokens")]),
        liked=indexed.get("Liked"),
        comment=indexed.get("Comment"),
        result=result,
        status=result.status if result else indexed.get("Status", "unscored"),
        fault=fault_of(result) if result else found,
        judged=bool(result and result.sampling.judge),
    )
