"""Every SQL statement of the indexer. `schema/2/index.sql` describes the tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from spanjury_collector.store import Store
from spanjury_collector.store.migrations import tables
from spanjury_collector.store.sessions import (
    StoredLog,
    StoredSpan,
    batches,
    read_logs,
    read_spans,
    session_of,
)

SESSIONS, TURNS, STEPS, FINDINGS = "index_sessions", "index_turns", "index_steps", "index_findings"
FAILURES = "index_failures"
PARTS = TURNS, STEPS, FINDINGS, FAILURES  # the rows that belong to a session

_OURS = "Fingerprint = {fingerprint:String}"
_IDS = "{ids:Array(String)}"
_ARRIVED = "ReceivedAt >= toDateTime({first:UInt32}) AND ReceivedAt < toDateTime({last:UInt32} + 1)"
_BYTES_A_RECORD = 500  # what a span takes in memory besides its attributes
_ONE_THREAD = {"max_threads": 1}  # receiving comes first


@dataclass
class Cursor:
    """How far an index has followed arrivals. Times are the store's, in seconds."""

    followed_at: int = 0  # when a process that keeps this index up last looked
    checked_at: int = 0
    since: int = 0  # all that was received before this second is queued or indexed
    checksums: dict[int, int] = field(default_factory=dict)  # of the later seconds that are too
    horizon: int = 0  # spans that began before this have expired; 0 if none do


class Second(NamedTuple):
    """The spans and logs that were received in one second."""

    at: int
    records: int
    checksum: int


class Extent(NamedTuple):
    """Where some spans lie in time, in nanoseconds, and about how many bytes they hold."""

    earliest: int
    latest: int
    size: int

    @classmethod
    def around(cls, extents: Iterable["Extent"]) -> "Extent":
        firsts, lasts, sizes = list(zip(*extents, strict=True)) or [(0,), (0,), (0,)]
        return cls(min(firsts), max(lasts), sum(sizes))


# A session's traces by id. Its log records that are in no trace stand under "".
Traces = dict[str, Extent]


class Ruling(NamedTuple):
    """What a judge, or a metric of the user's, made of a sampled session."""

    at_ms: int  # of the last turn that it read
    fault: str  # the cause, as JSON; empty if the session passed


class Shard(NamedTuple):
    """The sessions whose hash leaves `number` when it is divided by `of`."""

    number: int = 0
    of: int = 1


def store_time(store: Store) -> int:
    """In microseconds, by the store's clock, which all machines share."""
    return int(store.table("SELECT toUnixTimestamp64Micro(now64(6))")[1][0][0])


class IndexStorage:
    """The tables of one index."""

    def __init__(self, store: Store, fingerprint: str, session_keys: Sequence[str]) -> None:
        self.store, self.fingerprint, self._keys = store, fingerprint, session_keys

    def cursor(self) -> Cursor:
        rows = self._rows(
            "SELECT FollowedAt, CheckedAt, Since, Checksums, Horizon"
            f" FROM index_cursors FINAL WHERE {_OURS}"
        )
        return Cursor(*rows[0]) if rows else Cursor()

    def save(self, cursor: Cursor) -> None:
        names = "FollowedAt", "CheckedAt", "Since", "Checksums", "Horizon"
        row = dict(zip(names, vars(cursor).values(), strict=True))
        self.store.insert("index_cursors", [{"Fingerprint": self.fingerprint, **row}])

    def arrivals(self, since: int, most: int) -> list[Second]:
        each = """SELECT Timestamp, ReceivedAt FROM {}
            WHERE ReceivedAt >= toDateTime({{since:UInt32}})"""
        sql = f"""
        SELECT toUnixTimestamp(ReceivedAt) AS At, count(), sum(cityHash64(Timestamp, ReceivedAt))
        FROM ({each.format("otel_traces")} UNION ALL {each.format("otel_logs")})
        GROUP BY At ORDER BY At LIMIT {most}"""
        return [Second(*row) for row in self._rows(sql, since=since)]

    def queue_arrivals(self, first: int, last: int) -> None:
        """Link what was received in these seconds to its sessions, and queue them."""
        span_session, keys = session_of("SpanAttributes", self._keys)
        log_session, _ = session_of("LogAttributes", self._keys)
        each = "SELECT TraceId, {} AS Named, Timestamp, ReceivedAt, Bytes FROM {} WHERE"
        link = f"""
        INSERT INTO index_links
            (Fingerprint, TraceId, SessionId, Second, Earliest, Timestamp, Bytes)
        SELECT {{fingerprint:String}}, toValidUTF8(TraceId) AS Trace, toValidUTF8(Named) AS Id,
            toUnixTimestamp(ReceivedAt) AS At, min(Timestamp), max(Timestamp),
            sum(Bytes + {_BYTES_A_RECORD})
        FROM (
            {each.format(span_session, "otel_traces")} {_ARRIVED}
            UNION ALL {each.format(log_session, "otel_logs")} {_ARRIVED}
        ) WHERE Trace != '' OR Id != '' GROUP BY Trace, Id, At"""
        self._run(link, first=first, last=last, **keys)
        arrived = f"""
        SELECT toValidUTF8(TraceId) AS Trace, '' AS Id FROM otel_traces WHERE {_ARRIVED}
        UNION ALL SELECT toValidUTF8(TraceId), if(TraceId = '', toValidUTF8({log_session}), '')
        FROM otel_logs WHERE {_ARRIVED}"""
        self._queue_traces(arrived, first=first, last=last, **keys)

    def queue_expired(self, before: int, after: int) -> None:
        """Queue the sessions that lose a span as the horizon moves."""
        expired = f"""
        SELECT TraceId AS Trace, if(TraceId = '', SessionId, '') AS Id FROM index_links
        WHERE {_OURS} AND Earliest < toDateTime({{after:Int64}})
            AND Timestamp >= toDateTime({{before:Int64}})"""
        self._queue_traces(expired, before=before, after=after)

    def _queue_traces(self, touched: str, **values: Any) -> None:
        """`touched` gives a Trace, or else the Id of a session with a log record in no trace.

        A trace that names no session is one itself. So is queued one that was, to be withdrawn.
        """
        traces = f"(SELECT Trace FROM ({touched}) WHERE Trace != '')"
        known = f"SELECT SessionId FROM {{}} WHERE {_OURS} AND SessionId IN"
        sql = f"""
        INSERT INTO index_queue (Fingerprint, SessionId, Timestamp)
        SELECT {{fingerprint:String}}, Id, min(Began) FROM (
            SELECT Began, arrayJoin(
                if(empty(Names) OR WasSession, arrayPushBack(Names, TraceId), Names)) AS Id
            FROM (
                SELECT TraceId, min(Earliest) AS Began,
                    groupUniqArrayIf(SessionId, SessionId != '') AS Names,
                    max(TraceId IN (
                        {known.replace("{}", "index_queue")} {traces}
                        UNION ALL {known.replace("{}", SESSIONS)} {traces}
                    )) AS WasSession
                FROM index_links WHERE {_OURS} AND TraceId IN {traces} GROUP BY TraceId
            )
            UNION ALL SELECT now64(9, 'UTC'), Id FROM ({touched}) WHERE Id != ''
        ) GROUP BY Id"""
        self._run(sql, **values)

    def queue(self, ids: Iterable[str], at: int) -> None:
        rows = [{"Fingerprint": self.fingerprint, "SessionId": id, "QueuedAt": at} for id in ids]
        self.store.insert("index_queue", rows)

    def waiting(self, shard: Shard, until: int, most: int) -> tuple[list[str], int]:
        """The first sessions that were queued by that time, and the number of them all.

        They are in order of time, as the spans are, so that a batch reads spans that lie together.
        """
        sql = f"""
        SELECT SessionId, count() OVER () FROM index_queue FINAL
        WHERE {_OURS} AND NOT Done AND QueuedAt <= {until}
            AND cityHash64(SessionId) % {shard.of} = {shard.number}
        GROUP BY SessionId ORDER BY toStartOfMinute(min(Timestamp)), SessionId LIMIT {most}"""
        rows = self._rows(sql)
        return [id for id, _ in rows], rows[0][1] if rows else 0

    def count(self) -> int:
        sql = f"SELECT count() FROM {SESSIONS} FINAL WHERE {_OURS} AND NOT Deleted"
        return int(self._rows(sql)[0][0])

    def entries(self, ids: Sequence[str]) -> dict[str, list[int]]:
        """When each of these sessions that still waits was queued."""
        sql = f"""SELECT SessionId, groupArray(QueuedAt) FROM index_queue FINAL
            WHERE {_OURS} AND SessionId IN {_IDS} AND NOT Done GROUP BY SessionId"""
        return {row[0]: row[1] for row in self._rows_for(sql, ids)}

    def finish(self, entries: Mapping[str, Sequence[int]]) -> None:
        done = {"Fingerprint": self.fingerprint, "Done": 1}
        rows = [done | {"SessionId": id, "QueuedAt": at} for id in entries for at in entries[id]]
        self.store.insert("index_queue", rows)

    def traces(self, ids: Sequence[str]) -> dict[str, Traces]:
        """The traces that name each session, or that have its id as their own."""
        sql = f"""
        SELECT {{0}}, toUnixTimestamp64Nano(min(First)), toUnixTimestamp64Nano(max(Last)), sum(Size)
        FROM (
            SELECT SessionId, TraceId, min(Earliest) AS First, max(Timestamp) AS Last,
                max(Bytes) AS Size
            FROM index_links WHERE {_OURS} AND {{1}} IN {_IDS} GROUP BY SessionId, TraceId, Second
        ) GROUP BY {{0}}"""
        by_session = sql.replace("{0}", "SessionId, TraceId").replace("{1}", "SessionId")
        by_trace = sql.replace("{0}", "TraceId").replace("{1}", "TraceId")
        found: dict[str, Traces] = {id: {} for id in ids}
        for id, trace, *extent in self._rows_for(by_session, ids):
            found[id][trace] = Extent(*extent)
        wanted = set(ids).union(*found.values()) - {""}
        whole = {row[0]: Extent(*row[1:]) for row in self._rows_for(by_trace, list(wanted))}
        return {
            id: own | {trace: whole[trace] for trace in (*own, id) if trace in whole}
            for id, own in found.items()
        }

    def telemetry(
        self, sessions: Mapping[str, Traces], horizon_ns: int | None
    ) -> tuple[dict[str, list[StoredSpan]], dict[str, list[StoredLog]]]:
        """The spans and the log records of these sessions, by trace."""
        extents = {trace: each for own in sessions.values() for trace, each in own.items() if trace}
        spans: dict[str, list[StoredSpan]] = {}
        logs: dict[str, list[StoredLog]] = defaultdict(list)

        def within(extents: Iterable[Extent]) -> str:
            earliest, latest, _ = Extent.around(extents)
            return _between(max(earliest, horizon_ns or earliest), latest)

        for batch in batches(sorted(extents, key=extents.__getitem__)):
            traced = f"{within(extents[trace] for trace in batch)} AND TraceId IN {_IDS}"
            spans |= read_spans(self.store, traced, {"ids": batch}, self._keys)
            for each in read_logs(self.store, traced, {"ids": batch}, self._keys):
                logs[each.log.trace_id].append(each)
        named, _ = session_of("LogAttributes", self._keys)
        for batch in batches([id for id, own in sessions.items() if "" in own]):
            times = within(sessions[id][""] for id in batch)
            untraced = f"{times} AND TraceId = '' AND {named} IN {_IDS}"
            logs[""] += read_logs(self.store, untraced, {"ids": batch}, self._keys)
        return spans, logs

    def rulings(self, ids: Sequence[str], extent: Extent) -> dict[str, Ruling]:
        sql = f"""
        SELECT SessionId, toUnixTimestamp64Milli(At), Fault FROM sampled_sessions FINAL
        WHERE At >= fromUnixTimestamp64Milli({{first:Int64}}) - INTERVAL 1 DAY  -- clocks differ
            AND At <= fromUnixTimestamp64Milli({{last:Int64}})
            AND SessionId IN {_IDS} AND NOT Replaced
            AND (Fault != '' OR Judged AND Status = 'pass')"""
        first, last = extent.earliest // 10**6, extent.latest // 10**6
        rows = self._rows_for(sql, ids, first=first, last=last)
        return {id: Ruling(at, fault) for id, at, fault in rows}

    def write(self, table: str, lines: Sequence[bytes]) -> None:
        """Add rows, which are JSON objects."""
        if lines:
            settings = {"input_format_skip_unknown_fields": 0, "input_format_parallel_parsing": 0}
            self.store.load(f"INSERT INTO {table} FORMAT JSONEachRow", lines, settings)

    def withdraw_earlier_rows(self, ids: Sequence[str], extent: Extent) -> None:
        """Mark as deleted the rows of a session's parts that the latest reading did not replace."""
        ours = f"{_OURS} AND SessionId IN {_IDS}"
        # A step's time is rounded, so it may lie just outside those of the spans.
        times = _between(extent.earliest - 10**9, extent.latest + 10**9)
        parts = " UNION ALL ".join(
            f"""SELECT '{table}' AS Part, SessionId, Position, StartNs, Version FROM {table} FINAL
            WHERE {ours} AND {times} AND NOT Deleted"""
            for table in PARTS
        )
        sql = f"""
        SELECT Part, SessionId, Position, StartNs, Version + 1 FROM ({parts}) AS parts JOIN (
            SELECT SessionId, max(Version) AS Latest FROM {SESSIONS} WHERE {ours} GROUP BY SessionId
        ) AS sessions USING SessionId WHERE Version < Latest"""
        names = "SessionId", "Position", "StartNs", "Version"
        stale = defaultdict(list)
        for table, *row in self._rows_for(sql, ids):
            marked = {"Fingerprint": self.fingerprint, "Deleted": True}
            stale[table].append(orjson.dumps(marked | dict(zip(names, row, strict=True))))
        for table, lines in stale.items():
            self.write(table, lines)

    def tidy(self, unused_seconds: int, done_seconds: int) -> None:
        """Remove the indexes that nobody has used for so long, and old entries of the queue."""
        unused = (
            "SELECT Fingerprint FROM index_cursors FINAL WHERE CheckedAt < now() - {age:UInt32}"
        )
        if old := [name for (name,) in self._rows(unused, age=unused_seconds)]:
            self._drop(old)
        waiting = f"""SELECT least(toUnixTimestamp64Micro(now64(6) - {done_seconds}),
            minOrNull(toInt64(QueuedAt))) FROM index_queue FINAL WHERE {_OURS} AND NOT Done"""
        done = f"{_OURS} AND QueuedAt < {self._rows(waiting)[0][0]}"
        if self._rows(f"SELECT 1 FROM index_queue WHERE {done} LIMIT 1"):
            self.store.alter("index_queue", f"DELETE WHERE {done}", self._values({}))

    def _drop(self, fingerprints: Sequence[str]) -> None:
        """If this is cut short, the cursor left behind makes the index start from nothing."""
        rewound = [{"Fingerprint": fingerprint} for fingerprint in fingerprints]
        self.store.insert("index_cursors", rewound)
        for table in sorted(tables(self.store, index=True), key="index_cursors".__eq__):
            self.store.alter(table, f"DELETE WHERE Fingerprint IN {_IDS}", {"ids": fingerprints})

    def _values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"fingerprint": self.fingerprint, **values}

    def _run(self, sql: str, **values: Any) -> None:
        self.store.command(sql, self._values(values), _ONE_THREAD)

    def _rows(self, sql: str, **values: Any) -> Sequence[Sequence[Any]]:
        return self.store.table(sql, self._values(values), _ONE_THREAD)[1]

    def _rows_for(self, sql: str, ids: Sequence[str], **values: Any) -> list[Sequence[Any]]:
        return [row for batch in batches(ids) for row in self._rows(sql, ids=batch, **values)]


def _between(earliest: int, latest: int) -> str:
    """The tables' keys hold the years 1970 to 2105. Other times wrap, and must not use the key."""
    if earliest < 0 or latest >= 2**32 * 10**9:
        return f"identity(toUnixTimestamp64Nano(Timestamp)) BETWEEN {earliest} AND {latest}"
    first, last = (f"fromUnixTimestamp64Nano(toInt64({ns}))" for ns in (earliest, latest))
    return f"Timestamp BETWEEN {first} AND {last}"
