"""The store as its users see it."""

import json
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spanjury_collector.records import Receipt, Signal, Telemetry
from spanjury_collector.store.connection import Connection, Server
from spanjury_collector.store.embedded import Embedded
from spanjury_collector.store.migrations import migrate
from spanjury_collector.store.sessions import read_sessions

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

    from spanjury_collector.store.commits import Committer

Values = Mapping[str, Any] | None


class Store:
    """Thread-safe. Raises `StoreUnavailable` where trying again may work, else `QueryError`.

    A statement is repeated when the embedded store dies under it, so writes must be idempotent.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._committers: dict[Signal, Committer] = {}
        self._lock = threading.Lock()

    def query(
        self, sql: str, parameters: Values = None, settings: Values = None
    ) -> list[dict[str, Any]]:
        columns, rows = self.table(sql, parameters, settings)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def table(
        self, sql: str, parameters: Values = None, settings: Values = None
    ) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
        """Column names and rows. Times come back aware, in UTC."""

        def read(client: "Client") -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
            result = client.query(sql, dict(parameters or {}), dict(settings or {}))
            return result.column_names, result.result_rows

        return self.connection.run(read)

    def raw(
        self,
        sql: str,
        parameters: Values = None,
        settings: Values = None,
        format: str | None = None,
    ) -> bytes:
        """The result as ClickHouse writes it in `format`."""
        return self.connection.run(
            lambda client: client.raw_query(
                sql, dict(parameters or {}), dict(settings or {}), format
            )
        )

    def command(self, sql: str, parameters: Values = None, settings: Values = None) -> None:
        self.raw(sql, parameters, settings)

    def insert(self, table: str, rows: Sequence[Mapping[str, object]]) -> None:
        """Durable on return. A column that a row leaves out takes its default."""
        if rows:
            encoder = json.JSONEncoder(ensure_ascii=False, default=_timestamp)
            data = "\n".join(map(encoder.encode, rows)).encode(errors="replace")
            settings = {"input_format_skip_unknown_fields": 0}
            self.load(f"INSERT INTO {table} FORMAT JSONEachRow", [data], settings)

    def load(self, insert: str, data: Iterable[bytes], settings: Values = None) -> None:
        """Run a one-line `INSERT ... FORMAT name` statement on the pieces of `data`."""
        body = b"".join([insert.encode(), b"\n", *data])  # in the URL it costs milliseconds
        self.connection.run(
            lambda client: client.raw_insert("", insert_block=body, settings=dict(settings or {}))
        )

    def alter(self, table: str, action: str, parameters: Values = None, wait: bool = True) -> None:
        """Change a table's stored data (`DELETE WHERE ...`) on every shard."""
        if cluster := self.connection.cluster:
            table = f"{table}_local ON CLUSTER '{cluster}'"
        self.command(
            f"ALTER TABLE {table} {action}",
            parameters,
            {"mutations_sync": 2 if wait else 0, "alter_sync": int(wait)},
        )

    def ingest(self, signal: Signal, request: bytes) -> Receipt:
        """Store one OTLP protobuf request. It is durable and queryable on return."""
        return self.submit(signal, request).result()

    def submit(self, signal: Signal, request: bytes) -> Future[Receipt]:
        """`ingest` without the wait. Requests that wait together share a commit."""
        from spanjury_collector.store.commits import Committer

        with self._lock:
            if signal not in self._committers:
                self._committers[signal] = Committer(self, signal)
        return self._committers[signal].submit(request)

    def sessions(self, ids: Sequence[str], keys: Sequence[str] = ()) -> dict[str, Telemetry]:
        """Each session's whole traces and logs, in time order. `keys` are further session keys."""
        return read_sessions(self, ids, keys)

    def close(self) -> None:
        for committer in self._committers.values():
            committer.close()
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(home: Path | None = None, *, url: str | None = None) -> Store:
    """Open the server at `url` or SPANJURY_CLICKHOUSE_URL, or else the store in the home."""
    if url is None:
        url = os.environ.get("SPANJURY_CLICKHOUSE_URL")
    store = Store(Connection(Server.parse(url) if url else Embedded(home)))
    try:
        migrate(store)
    except BaseException:
        store.close()
        raise
    return store


def _timestamp(value: datetime) -> str:
    return value.astimezone(UTC).isoformat()
