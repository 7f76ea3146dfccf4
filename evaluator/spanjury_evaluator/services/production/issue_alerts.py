"""Alerts on issues that are new or have regressed. They need no baseline."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from spanjury_evaluator.domain.alert import ISSUES, Alert, IssueNews
from spanjury_evaluator.domain.settings.sampling import AlertRule
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.issues import (
    NEW_FOR,
    decisions,
    milliseconds,
    production_issues,
)
from spanjury_evaluator.storage.production.figures import EXAMPLES
from spanjury_evaluator.storage.production.issues import IssueStorage

# So many are announced in such a time. The last of them counts those that came with it.
MOST_ANNOUNCED, PAUSE = 3, timedelta(minutes=10)


def issue_changes(
    index: Index, fingerprint: str, rule: AlertRule, earlier: Sequence[Alert], now: datetime
) -> Iterator[Alert]:
    """Those that begin, and those that end: the window no longer has the issue, or it is old news.

    Only failures that happened in the window count, so old traffic raises none when it is
    imported or indexed again. Each service is alerted once, and again after each resolution.
    """
    decided = decisions(index.store).all()
    resolved = {id: each.at for id, each in decided.items() if each.status == "resolved"}
    since = milliseconds(now - timedelta(minutes=rule.window_minutes))
    rows = IssueStorage(index.store, fingerprint, rule.agent).recent(
        since, {id: milliseconds(at) for id, at in resolved.items()}, EXAMPLES
    )
    ignored = decided.keys() - resolved.keys()
    active = {(row["service"], row["id"]): row for row in rows if row["id"] not in ignored}
    told = set()
    for alert in earlier:
        if alert.issue:
            key = alert.agent, alert.issue.id
            is_current = alert.fired_at >= resolved.get(alert.issue.id, alert.fired_at)
            if is_current:
                told.add(key)
            is_news = is_current and key in active and now - alert.fired_at < NEW_FOR
            if alert.firing and alert.rule == rule and not is_news:
                yield alert.model_copy(update={"recovered_at": now})

    due = {k: row for k, row in active.items() if k not in told and row["count"] >= rule.failures}
    lately = sum(a.fired_at > now - PAUSE and a.issue.announced for a in earlier if a.issue)
    if (room := MOST_ANNOUNCED - lately) <= 0:
        return
    news = {
        (service, issue.id): issue
        for service in {service for service, _ in due}
        for issue in production_issues(index, service=service, brief=True).issues
        if issue.status in ("new", "regressed")
    }
    found = [(key, row) for key, row in due.items() if key in news]
    for number, (key, row) in enumerate(found, 1):
        about = news[key].model_dump(include={"id", "status", "name", "name_zh", "certainty"})
        others = len(found) - room if number == room else 0
        yield Alert(
            agent=row["service"],
            watch=ISSUES,
            rule=rule,
            issue=IssueNews(**about, announced=number <= room, others=others),
            sessions=row["count"],
            examples=tuple(row["examples"]),
            fired_at=now,
        )
