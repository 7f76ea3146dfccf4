"""Copying every table to an archive, from one, or to another store.

Rows travel as JSON lines, which any version of ClickHouse reads. Copying into a store adds to
it, and a row that is already there is not doubled.
"""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from urllib3.exceptions import HTTPError

from spanjury_collector.errors import StoreUnavailable, UserError
from spanjury_collector.files import replacing, reporting_write_errors
from spanjury_collector.store import Store, open_store
from spanjury_collector.store.connection import Connection
from spanjury_collector.store.embedded import Embedded
from spanjury_collector.store.migrations import latest_version, tables

_MANIFEST = "spanjury-backup.json"
_BATCH_BYTES = 16 << 20


def open_to_back_up() -> Store:
    """Open the store, even one that a full disk keeps from being upgraded to this release."""
    try:
        return open_store()
    except StoreUnavailable:
        if os.environ.get("SPANJURY_CLICKHOUSE_URL"):
            raise
        return Store(Connection(Embedded(None)))


def back_up(store: Store, path: Path) -> dict[str, int]:
    """Write a zip archive, and return the number of rows by table."""
    if path.exists():
        raise UserError("{path} exists already; choose a new name for the backup", path=path)
    with reporting_write_errors(path), replacing(path, mode=0o600) as draft:
        return _write_archive(store, draft)


def restore(store: Store, path: Path) -> dict[str, int]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] > latest_version():
                raise UserError(
                    "{path} was written by a newer Spanjury: upgrade to restore it", path=path
                )
            return {
                table: _fill(store, table, _batches(archive.open(f"{table}.jsonl")))
                for table in _spans_last(store)
                if table in manifest["rows"]
            }
    except OSError as error:
        raise UserError("cannot read {path}: {reason}", path=path, reason=error.strerror) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise UserError("{path} is not a Spanjury backup, or is damaged", path=path) from error


def copy(source: Store, target: Store) -> dict[str, int]:
    return {table: _fill(target, table, _rows(source, table)) for table in _spans_last(source)}


def _spans_last(store: Store) -> list[str]:
    """An indexer that is running must find a session's judged results when its spans arrive."""
    return sorted(tables(store), key=lambda table: table.startswith("otel_"))


def _write_archive(store: Store, file: IO[bytes]) -> dict[str, int]:
    counts = dict.fromkeys(tables(store), 0)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for table in counts:
            with archive.open(f"{table}.jsonl", "w", force_zip64=True) as entry:
                for batch in _rows(store, table):
                    entry.write(batch)
                    counts[table] += batch.count(b"\n")
        archive.writestr(_MANIFEST, json.dumps({"version": latest_version(), "rows": counts}))
    return counts


def _rows(store: Store, table: str) -> Iterator[bytes]:
    settings = {"max_threads": 1, "max_block_size": 2048}
    sql = f"SELECT * FROM {table}"
    stream: Any = store.connection.run(
        lambda client: client.raw_stream(sql, settings=settings, fmt="JSONEachRow")
    )
    broken = StoreUnavailable(
        "the store stopped while {table} was being read; try again", table=table
    )
    try:
        stream.auto_close = False
        with io.BufferedReader(stream, 1 << 20) as lines:
            for batch in _batches(lines):
                if not batch.endswith(b"}\n"):  # a server appends its error to the rows
                    raise broken
                yield batch
    except HTTPError as error:
        raise broken from error


def _batches(lines: IO[bytes]) -> Iterator[bytes]:
    while batch := lines.read(_BATCH_BYTES):
        yield batch + lines.readline()


def _fill(store: Store, table: str, batches: Iterable[bytes]) -> int:
    count = 0
    for batch in batches:
        settings = {"max_partitions_per_insert_block": 0, "input_format_skip_unknown_fields": 1}
        # A span counts as received now, so that the indexer and the sampler take it up.
        columns = " (* EXCEPT ReceivedAt)" if table in ("otel_traces", "otel_logs") else ""
        store.load(f"INSERT INTO {table}{columns} FORMAT JSONEachRow", [batch], settings)
        count += batch.count(b"\n")
    return count
