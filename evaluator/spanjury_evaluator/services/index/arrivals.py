"""Following the spans that arrive or expire, and queueing their sessions."""

from contextlib import suppress
from dataclasses import replace

from spanjury_collector.errors import StoreUnavailable
from spanjury_evaluator.storage.index import Cursor, IndexStorage, Second, store_time

# A receive time is set before its commit shows. So the seconds of this last stretch are looked at
# again, and a checksum tells whether one has changed.
COMMIT_SLACK_SECONDS = 120
RECORDS_A_SLICE = 500_000  # bounds the memory of one statement, and what a restart does again
SECONDS_A_LISTING = 50_000
HEARTBEAT_SECONDS = 60  # how often a cursor is saved when nothing arrives


def queue_changes(
    storage: IndexStorage, saved: Cursor, retention: int, *, following: bool
) -> Cursor:
    """Queue every session that has changed since the cursor, and move the cursor."""
    now = store_time(storage.store) // 10**6
    cursor = replace(saved, horizon=horizon(now, retention), checked_at=now)
    if following:
        cursor.followed_at = now
    if saved.horizon and saved.horizon < cursor.horizon:
        storage.queue_expired(saved.horizon, cursor.horizon)

    settled, start = now - COMMIT_SLACK_SECONDS, cursor.since
    while True:
        seconds = storage.arrivals(start, SECONDS_A_LISTING)
        changed = [each for each in seconds if cursor.checksums.get(each.at) != each.checksum]
        for part in _slices(changed):
            storage.queue_arrivals(part[0].at, part[-1].at)
            checksums = cursor.checksums | {each.at: each.checksum for each in part}
            saved = cursor = _moved(replace(cursor, checksums=checksums), part[-1].at + 1, settled)
            storage.save(cursor)
        if len(seconds) < SECONDS_A_LISTING:
            break
        start = seconds[-1].at + 1

    is_due = now - (saved.followed_at if following else saved.checked_at) >= HEARTBEAT_SECONDS
    if is_due or saved.horizon != cursor.horizon:
        with suppress(StoreUnavailable):  # an index that is current can be read on a full disk
            storage.save(cursor := _moved(cursor, now, settled))
    return cursor


def horizon(now: int, retention: int) -> int:
    """The time before which spans count as expired, whether or not the store has dropped them yet.

    It moves in steps, or a session would be read again as each of its spans expires.
    """
    step = max(min(retention // 24, 3600), 1)
    return max((now - retention) // step * step, 0) if retention else 0


def _moved(cursor: Cursor, reached: int, settled: int) -> Cursor:
    since = max(cursor.since, min(reached, settled))
    checksums = {at: checksum for at, checksum in cursor.checksums.items() if at >= since}
    return replace(cursor, since=since, checksums=checksums)


def _slices(seconds: list[Second]) -> list[list[Second]]:
    slices: list[list[Second]] = []
    held = RECORDS_A_SLICE
    for second in seconds:
        if held >= RECORDS_A_SLICE:
            slices.append([])
            held = 0
        slices[-1].append(second)
        held += second.records
    return slices
