"""Issues of production and of a run, and people's decisions about them."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.analysis.issues import EXAMPLES, describe
from spanjury_evaluator.domain.issue import (
    ACTIONS,
    Decision,
    IssueList,
    NoSuchIssue,
    TrackedIssue,
    status_of,
)
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.summary import Issue, Spend
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.services.history import RECENT_RUNS, History, previous
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.onset import onsets
from spanjury_evaluator.services.production.window import time_ago
from spanjury_evaluator.storage.production.issues import MOST_SETUPS, IssueStorage
from spanjury_evaluator.storage.records import RecordStore

MOST_LISTED = 1000
# These count back from the latest traffic, which after an import may be long ago.
NEW_FOR = timedelta(days=1)
SHORTEST_TREND, LONGEST_TREND = timedelta(minutes=14), timedelta(days=14)
TREND_STEPS = 14

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


def decisions(store: Store) -> RecordStore[Decision]:
    return RecordStore(store, "issue", Decision)


def list_issues(
    index: Index,
    run: str | None = None,
    since: str | None = None,
    agent: str | None = None,
    limit: int = MOST_LISTED,
    closed: bool = True,
) -> IssueList:
    """Those of the run, or else of production, with options as a user writes them."""
    if run is None:
        start = None if since is None else time_ago(since)
        return production_issues(index, since=start, service=agent, limit=limit, closed=closed)
    if since or agent:
        raise UserError("`since` and `agent` are for production, and do not go with a run")
    history = History(index.store)
    return run_issues(history, history.find(run), limit=limit, closed=closed)


def production_issues(
    index: Index,
    *,
    since: datetime | None = None,
    service: str | None = None,
    id: str | None = None,
    limit: int = MOST_LISTED,
    closed: bool = True,
    brief: bool = False,
) -> IssueList:
    """Of all traffic, or of the failures since a time.

    `closed` lists the resolved and ignored too. `brief` leaves out what each began with.
    """
    storage = IssueStorage(index.store, index.catch_up(), service, id)
    if not (traffic := storage.traffic()):
        return IssueList()
    first, latest = map(_time, traffic)
    start = since or min(max(first, latest - LONGEST_TREND), latest - SHORTEST_TREND)
    decided, since_ms = decisions(index.store).all(), milliseconds(since) if since else 0
    rows = storage.issues(
        since=since_ms,
        start=milliseconds(start),
        step=max((latest - start) / _MILLISECOND, 1) / TREND_STEPS,
        steps=TREND_STEPS,
        examples=EXAMPLES,
        decided=list(decided),
        most=limit + len(decided),
    )
    period = start, max(start, latest)
    if not rows:
        return IssueList(trend_period=period)
    for row in rows:
        is_new = _time(row["first"]) > latest - NEW_FOR
        row["status"] = status_of(decided.get(row["id"]), _time(row["last"]), is_new=is_new)
    still_open = [row for row in rows if row["status"] not in ("resolved", "ignored")]
    listed = sorted(rows if closed else still_open, key=lambda row: -row["count"])[:limit]

    examples = storage.examples(listed, since_ms, EXAMPLES)
    listed = [row for row in listed if row["id"] in examples]  # or it has just been deleted
    issues = {row["id"]: _described(row, examples[row["id"]]) for row in listed}
    began = onsets(storage, [] if brief else listed, {id: i.agent for id, i in issues.items()})
    return IssueList(
        issues=tuple(
            TrackedIssue(
                **dict(issues[row["id"]]),
                status=row["status"],
                resolved_at=_resolved_at(decided.get(row["id"])),
                first_seen=_time(row["first"]),
                last_seen=_time(row["last"]),
                users=row["users"] or None,
                services=tuple(sorted(filter(None, row["services"]))),
                trend=tuple(row["trend"]),
                began_with=began.get(row["id"]),
            )
            for row in listed
        ),
        total=rows[0]["issues"],
        failed=rows[0]["failed"],
        closed=len(rows) - len(still_open),
        trend_period=period,
    )


def run_issues(
    history: History,
    run: Run,
    *,
    id: str | None = None,
    limit: int = MOST_LISTED,
    closed: bool = True,
) -> IssueList:
    """One is new if the run before, of the same agent and scope, did not have it."""
    before = previous(run, history.comparable(run)) if run.summary.issues else None
    known = {issue.id for issue in history.find(before.id).summary.issues} if before else set()
    decided, at = decisions(history.store).all(), run.created_at
    issues = [
        TrackedIssue(
            **dict(issue),
            status=status_of(decided.get(issue.id), at, is_new=issue.id not in known),
            resolved_at=_resolved_at(decided.get(issue.id)),
            first_seen=at,
            last_seen=at,
        )
        for issue in run.summary.issues
        if id in (None, issue.id)
    ]
    return IssueList(
        issues=tuple(issue for issue in issues if closed or issue.is_open)[:limit],
        total=len(issues),
        failed=sum(issue.count for issue in issues),
        closed=sum(not issue.is_open for issue in issues),
        run=run.id,
    )


def find_issue(index: Index, id: str) -> IssueList:
    """The issue alone, as production has it, or else as the latest run that has it does."""
    if id and (found := production_issues(index, id=id)).issues:
        return found
    history = History(index.store)
    for run in history.runs(limit=RECENT_RUNS).items:
        if any(issue.id == id for issue in run.summary.issues):
            return run_issues(history, run, id=id)
    raise NoSuchIssue("there is no issue {id!r}; `spanjury issues` lists them", id=id)


def decide(index: Index, ids: Sequence[str], action: str) -> list[TrackedIssue]:
    """With an unknown id among them, nothing is changed."""
    status = ACTIONS[action]
    for id in ids:
        find_issue(index, id)
    records, at = decisions(index.store), _time(index.now_ms())
    if status:
        records.put(dict.fromkeys(ids, Decision(status=status, at=at)))
    for id in () if status else ids:
        records.remove(id)
    return [find_issue(index, id).issues[0] for id in ids]


def sessions_with(index: Index, id: str, most: int) -> list[str]:
    """The latest production sessions that have the issue."""
    if id and (found := IssueStorage(index.store, index.catch_up(), id=id).sessions(most)):
        return found
    run = find_issue(index, id).run
    raise UserError("issue {id} is of run {run}, which has its cases already", id=id, run=run)


def milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def _time(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND


def _resolved_at(decision: Decision | None) -> datetime | None:
    return decision.at if decision and decision.status == "resolved" else None


def _described(row: Mapping[str, Any], examples: Sequence[tuple[str, str]]) -> Issue:
    names = [json.loads(text) for text in row["names"]]
    return describe(
        Cause.model_validate_json(examples[0][1]),
        modules=dict(zip(*row["modules"], strict=True)),
        certainties=row["certainties"],
        names=names if len(names) <= MOST_SETUPS else [{"tool": names[0].get("tool", "")}],
        wasted=Spend.model_validate(row),
        examples=[session for session, _ in examples],
    )
