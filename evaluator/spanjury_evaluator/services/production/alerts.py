"""Alerts: a rate under its threshold, or significantly under what it was, until it recovers."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from spanjury.attributes import Module
from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.domain.alert import ISSUES
from spanjury_evaluator.domain.alert import Alert as Alert
from spanjury_evaluator.domain.settings.sampling import AlertRule, SamplingSettings
from spanjury_evaluator.domain.statistics import wilson
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.index.checks import OVERALL
from spanjury_evaluator.services.production.issue_alerts import issue_changes
from spanjury_evaluator.services.production.window import Window, basis_of, rate_of
from spanjury_evaluator.storage.production.figures import Figures
from spanjury_evaluator.storage.production.sources import Basis
from spanjury_evaluator.storage.records import RecordStore

SATISFACTION = "user_satisfaction"
# The test is repeated all day for every module, so its intervals are wide: 99.9%, and disjoint.
Z = 3.29
# A draw that should have found this many healthy sessions finds none less than 1% of the time.
MISSED_DRAWS = 5
RECOVERY_MARGIN = 0.02  # so that a rate at its threshold does not alert again and again

Tally = Mapping[str, Any]


def alert_records(store: Store) -> RecordStore[Alert]:
    return RecordStore(store, "alert", Alert)


def list_alerts(store: Store, window: Window | None = None) -> list[Alert]:
    """Those that are firing, then the rest; newest first. With a window, those that touch it."""
    alerts = [
        alert
        for alert in alert_records(store).all().values()
        if window is None
        or (
            window.agent in (None, "", alert.agent)
            and alert.fired_at <= window.end
            and (alert.recovered_at or window.end) >= window.start
        )
    ]
    return sorted(alerts, key=lambda alert: (alert.firing, alert.fired_at), reverse=True)


def check_watched(settings: SamplingSettings, metrics: Sequence[str]) -> None:
    known = [OVERALL, ISSUES, *map(str, Module), *metrics]
    for rule in settings.alerts:
        if rule.watch and rule.watch not in known:
            raise UserError(
                "an alert cannot watch {name!r}; there are: {known}",
                name=rule.watch,
                known=", ".join(known),
            )


def check_alerts(
    index: Index, settings: SamplingSettings, now: datetime, *, has_judge: bool
) -> list[Alert]:
    """Store and return the alerts that have just fired or recovered."""
    store, fingerprint = index.store, index.catch_up()
    earlier = list_alerts(store)
    firing = [alert for alert in earlier if alert.firing]
    changed = [
        alert.model_copy(update={"recovered_at": now})
        for alert in firing
        if alert.rule not in settings.alerts
    ]
    for rule in dict.fromkeys(settings.alerts):
        own = {(alert.agent, alert.watch): alert for alert in firing if alert.rule == rule}
        found: list[Alert] = []
        if rule.watch != ISSUES:
            found += _changes(store, fingerprint, rule, own, now, has_judge)
        if rule.watch == ISSUES or (rule.watch is None and rule.below is None):
            found += issue_changes(index, fingerprint, rule, [*earlier, *changed], now)
        for alert in found:
            news = _news(alert) if settings.webhook else ()
            changed.append(alert.model_copy(update={"unposted": alert.unposted + news}))
    alert_records(store).put({alert.id: alert for alert in changed})
    return changed


def _news(alert: Alert) -> tuple[str, ...]:
    if alert.issue:
        return ("fired",) if alert.firing and alert.issue.announced else ()
    return ("fired" if alert.firing else "recovered",)


def _changes(
    store: Store,
    fingerprint: str,
    rule: AlertRule,
    firing: Mapping[tuple[str, str], Alert],
    now: datetime,
    has_judge: bool,
) -> Iterator[Alert]:
    start = now - timedelta(minutes=rule.window_minutes)
    window = Figures(store, Window(start, now, rule.agent).parameters(fingerprint))
    # The baseline is taken on the same basis, or adding a judge would look like a drop.
    basis = "judge" if has_judge else basis_of(window)
    recent = _tallies(window, rule, basis)
    earlier = None
    for key, tally in recent.items():
        if tally["passed"] + tally["failed"] < rule.min_sessions:
            continue
        rate = tally["good"] / tally["total"]
        if alert := firing.get(key):
            if rate >= _recovery_level(alert):
                yield alert.model_copy(update={"recovered_at": now, "recovered_rate": rate})
            continue
        baseline = None
        if rule.below is not None:
            if _hopeful(tally, rule) >= rule.below:
                continue
        else:
            if earlier is None and tally["failed"]:
                first = start - timedelta(hours=rule.baseline_hours)
                before = Window(first, start, rule.agent).parameters(fingerprint)
                earlier = _tallies(Figures(store, before), rule, basis)
            if not (earlier and key in earlier and has_dropped(earlier[key], tally, rule)):
                continue
            baseline = rate_of(earlier[key]).rate
        yield Alert(
            agent=key[0],
            watch=key[1],
            rule=rule,
            rate=rate,
            sessions=tally["passed"] + tally["failed"],
            judged=bool(tally["judged"]),
            baseline=baseline,
            examples=tuple(tally["examples"]),
            fired_at=now,
        )


def has_dropped(before: Tally, after: Tally, rule: AlertRule) -> bool:
    was, is_ = before["good"] / before["total"], _hopeful(after, rule)
    low, _ = wilson(was, before["total"] ** 2 / before["squares"], Z)
    _, high = wilson(is_, after["total"] ** 2 / after["squares"], Z)
    return bool(high < low and was - is_ >= rule.drop)


def _hopeful(tally: Tally, rule: AlertRule) -> float:
    """The rate, allowing for healthy sessions that a thin draw may have missed.

    Otherwise a quiet hour at 1% would hold nothing but the errors, and look like an outage.
    """
    if tally["drawn"] >= rule.min_sessions:
        return float(tally["good"] / tally["total"])
    if not tally["sample_rate"]:
        return 1.0
    missed = MISSED_DRAWS * (1 / tally["sample_rate"] - 1)
    return float((tally["good"] + missed) / (tally["total"] + missed))


def _recovery_level(alert: Alert) -> float:
    if alert.rule.below is not None:
        return min(alert.rule.below + RECOVERY_MARGIN, 1.0)
    return (alert.baseline or 0) - alert.rule.drop / 2


def _tallies(figures: Figures, rule: AlertRule, basis: Basis) -> dict[tuple[str, str], Tally]:
    if rule.watch == SATISFACTION:
        return {(row["Service"], SATISFACTION): row for row in figures.ratings_by_agent()}
    watched = {rule.watch} if rule.watch else {OVERALL, *Module}
    rows = figures.rates_by_agent(basis)
    return {(row["Service"], row["Name"]): row for row in rows if row["Name"] in watched}
