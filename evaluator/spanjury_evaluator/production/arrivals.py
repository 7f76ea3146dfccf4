"""Which sessions deserve a look, decided in SQL on small columns. Times are receive times in ms."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from spanjury.attributes import FEEDBACK_EVENT, FEEDBACK_NAME
from spanjury_collector.sql.columns import first_filled
from spanjury_collector.store import Store
from spanjury_collector.store.sessions import rows_for, traces_of
from spanjury_evaluator.production.ledger import RUN_PREFIX
from spanjury_evaluator.production.settings import SamplingSettings

RECORDS_A_SLICE = 1_000_000  # bounds the memory of one query, and what a restart does again

_NEW = """ReceivedAt > fromUnixTimestamp64Milli({after:Int64})
    AND ReceivedAt <= fromUnixTimestamp64Milli({until:Int64})"""
_IN_TRACES = "TraceId IN {ids:Array(String)}"
_IS_RATING = f"['gen_ai.evaluation.name'] = '{FEEDBACK_NAME}'"
_MINUTES = f"""
SELECT max(toUnixTimestamp64Milli(ReceivedAt)) AS Last, count() FROM (
    SELECT ReceivedAt FROM otel_traces WHERE {_NEW}
    UNION ALL SELECT ReceivedAt FROM otel_logs WHERE {_NEW}
) GROUP BY toStartOfInterval(ReceivedAt, INTERVAL 10 SECOND) ORDER BY Last
"""


@dataclass(frozen=True, slots=True)
class Facts:
    """A whole session, as far as it shows without being rebuilt."""

    agent: str
    received_ms: int  # of its last span or log
    records: int
    failed: bool
    slowest_seconds: float
    rated: bool
    replayed: bool


def draw(session_id: str) -> float:
    """A session is drawn at every rate above this. It is ClickHouse's halfMD5, scaled to 1."""
    digest = hashlib.md5(session_id.encode(), usedforsecurity=False).digest()
    return (int.from_bytes(digest[:8]) >> 11) / 2**53


class Arrivals:
    def __init__(self, store: Store, settings: SamplingSettings, keys: Sequence[str]) -> None:
        self._store, self._settings, self._keys = store, settings, keys
        self._key_values = {f"key{number}": key for number, key in enumerate(keys)}

    def now(self) -> int:
        """By the store's clock, which also sets the receive times."""
        return int(self._store.table("SELECT toUnixTimestamp64Milli(now64(3))")[1][0][0])

    def slices(self, after: int, until: int) -> Iterator[tuple[int, int]]:
        """Stretches of (after, until] that together hold all that arrived in it."""
        _, steps = self._store.table(_MINUTES, {"after": after, "until": until})
        held = 0
        for last, count in steps:
            if held >= RECORDS_A_SLICE and last - 10_000 > after:
                yield after, (after := last // 10_000 * 10_000 - 1)
                held = 0
            held += count
        if held:
            yield after, until

    def nominate(self, after: int, until: int) -> list[str]:
        """Sessions with news that are drawn, or that a rule may take, or that have a result."""
        rules = [*map(self._settings.rule, self._settings.agents), self._settings]
        values = {
            "after": after,
            "until": until,
            "agents": list(self._settings.agents),
            "rates": [rule.rate for rule in rules],
            "errors": [int("errors" in rule.always) for rule in rules],
            "slow": [rule.slow_seconds if "slow" in rule.always else 1e30 for rule in rules],
        }
        _, rows = self._store.table(self._nominating(), values | self._key_values)
        return [id for (id,) in rows]

    def sessions_of(self, ids: Sequence[str]) -> list[str]:
        """The ids, with a session in the place of each trace that turns out to belong to one."""
        sql = f"""SELECT TraceId, argMin(Session, Timestamp) FROM ({self._records(_IN_TRACES)})
            WHERE Session != '' GROUP BY TraceId"""
        traces = [id for id in ids if len(id) == 32]
        named = {row[0]: row[1] for row in self._rows(sql, traces)}
        return list(dict.fromkeys(named.get(id, id) for id in ids))

    def examine(self, ids: Sequence[str]) -> dict[str, Facts]:
        """The facts of each session that has any span."""
        traces = traces_of(self._store, ids, self._keys)
        sql = f"""
        SELECT TraceId, countIf(IsSpan) = 0 OR min(Rated), minIf(Timestamp, IsSpan),
            argMinIf(Service, Timestamp, IsSpan), max(toUnixTimestamp64Milli(ReceivedAt)), count(),
            max(Failed), max(Seconds), max(Rated), max(InReplay)
        FROM ({self._records(_IN_TRACES)}) GROUP BY TraceId"""
        wanted = list(set().union(*traces.values()))
        by_trace = {row[0]: tuple(row[1:]) for row in self._rows(sql, wanted)}
        loose: dict[str, list[Sequence[Any]]] = defaultdict(list)
        untraced = self._records("TraceId = '' AND SessionId IN {ids:Array(String)}", spans=False)
        for id, received in self._rows(
            f"SELECT Session, toUnixTimestamp64Milli(ReceivedAt) FROM ({untraced})", ids
        ):
            loose[id].append((received, 1, False, 0, True, False))
        facts = {}
        for id in ids:
            if own := sorted(by_trace[trace] for trace in traces[id] if trace in by_trace):
                columns = zip(*(row[3:] for row in own), *loose[id], strict=True)
                received, records, failed, seconds, rated, replayed = columns
                facts[id] = Facts(
                    agent=own[0][2],
                    received_ms=max(received),
                    records=sum(records),
                    failed=any(failed),
                    slowest_seconds=max(seconds),
                    rated=any(rated),
                    replayed=any(replayed),
                )
        return facts

    def _rows(self, sql: str, ids: Sequence[str]) -> Iterator[Sequence[Any]]:
        return rows_for(self._store, sql, ids, **self._key_values)

    def _records(self, condition: str, *, spans: bool = True) -> str:
        """Spans, and those log records that name a session or rate one, in one shape."""
        logs = f"""
        SELECT TraceId, {self._session("LogAttributes")} AS Session, Timestamp, ReceivedAt,
            toString(ServiceName) AS Service, false AS IsSpan, false AS Failed, 0. AS Seconds,
            toBool(LogAttributes{_IS_RATING}) AS Rated, false AS InReplay
        FROM otel_logs WHERE {condition}"""
        if not spans:
            return f"{logs} AND Rated"
        return f"""
        SELECT TraceId, {self._session("SpanAttributes")} AS Session, Timestamp, ReceivedAt,
            toString(ServiceName) AS Service, true AS IsSpan,
            toBool(StatusCode = 'Error') AS Failed, if(Untimed, 0, Duration / 1e9) AS Seconds,
            toBool(arrayExists((name, stated) -> name = '{FEEDBACK_EVENT}' AND stated{_IS_RATING},
                `Events.Name`, `Events.Attributes`)) AS Rated, Replayed AS InReplay
        FROM otel_traces WHERE {condition} UNION ALL {logs}"""

    def _session(self, attributes: str) -> str:
        """Only session keys of the user's own make a pass read the attribute map."""
        own = [
            f"{where}[{{{key}:String}}]"
            for key in self._key_values
            for where in (attributes, "ResourceAttributes")
        ]
        return first_filled([*own, "SessionId"]) if own else "SessionId"

    def _nominating(self) -> str:
        # A trace belongs to the first session that it names. Others count where they rate, or run
        # after that one has ended: within it they are a framework's own ids for the same work.
        return f"""
        WITH news AS (
            SELECT if(part.3 = '', TraceId, part.3) AS Id, max(part.4 OR TraceTaken) AS Always,
                max(TraceRate) AS Rate
            FROM (
                SELECT TraceId, max(Taken) AS TraceTaken, max(PartRate) AS TraceRate,
                    arraySort(p -> (p.3 = '', p.1), groupArray((Began, Ended, Session, Rates)))
                        AS parts
                FROM (
                    WITH indexOf({{agents:Array(String)}}, Service) AS listed,
                        if(listed = 0, -1, toInt64(listed)) AS rule
                    SELECT TraceId, Session, min(toFloat64(Timestamp)) AS Began,
                        max(toFloat64(Timestamp) + Seconds) AS Ended, max(Rated) AS Rates,
                        max(InReplay) AS Replay, max({{rates:Array(Float64)}}[rule]) AS PartRate,
                        max(Failed AND {{errors:Array(UInt8)}}[rule]
                            OR Seconds >= {{slow:Array(Float64)}}[rule]) AS Taken
                    FROM ({self._records(_NEW)}) GROUP BY TraceId, Session
                ) GROUP BY TraceId HAVING NOT max(Replay)
            ) ARRAY JOIN parts AS part
            WHERE part.4 OR TraceId = '' OR part.3 = parts[1].3
                OR part.3 != '' AND part.1 >= parts[1].2
            GROUP BY Id HAVING Id != ''
        )
        SELECT Id FROM news
        WHERE Always OR bitShiftRight(halfMD5(Id), 11) / {2**53} < Rate OR Id GLOBAL IN (
            SELECT SessionId FROM eval_results WHERE RunId GLOBAL IN (
                SELECT concat('{RUN_PREFIX}', Session) FROM ({self._records(_NEW)})
            )
        ) ORDER BY Id"""
