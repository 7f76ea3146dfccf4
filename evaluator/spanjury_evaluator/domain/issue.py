"""Where an issue stands in time, and what people have decided about it."""

from datetime import datetime
from typing import Literal

from spanjury_collector.errors import UserError
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.summary import Issue

IssueStatus = Literal["new", "ongoing", "resolved", "regressed", "ignored"]
# What a person can do with an issue, and the status that this gives it.
ACTIONS: dict[str, Literal["resolved", "ignored"] | None] = {
    "resolve": "resolved",
    "ignore": "ignored",
    "reopen": None,
}


class NoSuchIssue(UserError):
    pass


class Decision(Record):
    """It holds no text of any session, so deleting one leaves it alone."""

    status: Literal["resolved", "ignored"]
    at: datetime


class Onset(Record):
    """What had just changed when an issue began."""

    version: str | None = None  # the `service.version`
    prompt: str | None = None  # a checksum of the agent's system prompt
    session_id: str  # the first with the issue


class TrackedIssue(Issue):
    """The times of a run's issue are the run's, and it has no users, services or trend."""

    status: IssueStatus
    resolved_at: datetime | None = None
    first_seen: datetime
    last_seen: datetime
    users: int | None = None  # None where no session names its user
    services: tuple[str, ...] = ()
    trend: tuple[int, ...] = ()  # sessions in equal steps of the list's `trend_period`
    began_with: Onset | None = None

    @property
    def is_open(self) -> bool:
        return self.status not in ("resolved", "ignored")


class IssueList(Record):
    issues: tuple[TrackedIssue, ...] = ()  # the largest first
    total: int = 0  # with those past the limit
    failed: int = 0  # the sessions or cases of them all
    closed: int = 0  # resolved or ignored
    run: str | None = None
    trend_period: tuple[datetime, datetime] | None = None


def status_of(decision: Decision | None, last_seen: datetime, *, is_new: bool) -> IssueStatus:
    if decision is None:
        return "new" if is_new else "ongoing"
    has_returned = decision.status == "resolved" and last_seen > decision.at
    return "regressed" if has_returned else decision.status
