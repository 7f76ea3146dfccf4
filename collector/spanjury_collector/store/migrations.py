"""Bringing a store's tables and views up to date.

`schema/N/*.sql` holds version N, as plain ClickHouse SQL for one machine. Every statement must
be safe to repeat, so that an interrupted migration is finished by the next start. On a cluster
each table becomes a Replicated table under a Distributed one.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from spanjury_collector.errors import QueryError, UserError
from spanjury_collector.sql.columns import derived_columns
from spanjury_collector.sql.keys import SESSION_KEYS
from spanjury_collector.sql.views import views
from spanjury_collector.store.embedded import Embedded

if TYPE_CHECKING:
    from spanjury_collector.store import Store

SCHEMA = Path(__file__).with_name("schema")
_MISSING = (60, 81)  # no such table, no such database
_TABLE = re.compile(
    r"CREATE TABLE IF NOT EXISTS (?P<name>\w+)(?P<columns>.*)"
    r"\bENGINE = (?P<engine>\w*MergeTree)(?:\((?P<arguments>.*?)\))?(?P<layout>\s.*?)"
    r"(?:\sSHARD BY (?P<shard>.*?))?(?:\sSETTINGS (?P<settings>.*))?$",
    re.DOTALL,
)
_DURABLE = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1"


def migrate(store: "Store") -> None:
    database, cluster = store.connection.database, store.connection.cluster
    versions = range(1, latest_version() + 1)
    scripts = {version: list(statements(version, database, cluster)) for version in versions}
    replacements = [
        f"CREATE OR REPLACE VIEW {name}{_on(cluster)} AS {select}"
        for name, select in views().items()
    ]
    wanted = versions[-1], zlib.crc32(repr((scripts, replacements)).encode())
    if _applied(store, wanted[0]) == wanted:
        return
    target = store.connection.target
    with target.turn("migration") if isinstance(target, Embedded) else nullcontext():
        if (applied := _applied(store, wanted[0])) == wanted:
            return
        if not applied[0]:
            create = f"CREATE DATABASE IF NOT EXISTS `{database}`{_on(cluster)}"
            store.connection.run(lambda client: client.raw_query(create, use_database=False))
        pending = [sql for version in versions if version >= applied[0] for sql in scripts[version]]
        for sql in pending + replacements:
            store.command(sql)
        store.insert("schema_versions", [{"Version": wanted[0], "Checksum": wanted[1]}])


def latest_version() -> int:
    return max(int(folder.name) for folder in SCHEMA.iterdir() if folder.name.isdigit())


def tables(store: "Store", *, index: bool = False) -> dict[str, list[str]]:
    """The tables that hold users' data, or else those of the index, with their columns."""
    scripts = [sql for n in range(latest_version()) for sql in statements(n + 1, "", "")]
    names = {table["name"] for sql in scripts if (table := _TABLE.match(sql))} - {"schema_versions"}
    ours = {name for name in names if name.startswith("index_") == index}
    _, rows = store.table(
        "SELECT table, groupArray(name) FROM system.columns"
        " WHERE database = currentDatabase() GROUP BY table ORDER BY table"
    )
    return {table: columns for table, columns in rows if table in ours}  # a database may be shared


def statements(version: int, database: str, cluster: str) -> Iterator[str]:
    for file in sorted((SCHEMA / str(version)).glob("*.sql")):
        text = Template(re.sub(r"--.*", "", file.read_text("utf-8"))).substitute(
            span_session=_session("SpanAttributes"),
            log_session=_session("LogAttributes"),
            derived_columns=", ".join(
                f"{name} {kind} MATERIALIZED {value}"
                for name, (kind, value) in derived_columns().items()
            ),
        )
        for sql in filter(None, map(str.strip, text.split(";"))):
            yield from _render(sql, database, cluster)


def _render(sql: str, database: str, cluster: str) -> Iterator[str]:
    if table := _TABLE.match(sql):
        name, engine, arguments = table["name"], table["engine"], table["arguments"] or ""
        settings = ", ".join(filter(None, (table["settings"], _DURABLE)))
        local = f"{name}_local{_on(cluster)}" if cluster else name
        if cluster:
            engine = f"Replicated{engine}"
            replica = f"'/clickhouse/tables/{{shard}}/{database}/{name}', '{{replica}}'"
            arguments = ", ".join(filter(None, (replica, arguments)))
        yield (
            f"CREATE TABLE IF NOT EXISTS {local}{table['columns']}"
            f"ENGINE = {engine}({arguments}){table['layout']} SETTINGS {settings}"
        )
        if cluster:
            # Rows that replace each other must meet on one shard.
            key = table["shard"] or table["layout"].partition("ORDER BY")[2].partition("TTL")[0]
            yield (
                f"CREATE TABLE IF NOT EXISTS {name}{_on(cluster)} AS `{database}`.{name}_local "
                f"ENGINE = Distributed('{cluster}', '{database}', '{name}_local', "
                f"cityHash64({key.strip()}))"
            )
    elif cluster and (alter := re.match(r"ALTER TABLE (\w+)(.*)", sql, re.DOTALL)):
        yield f"ALTER TABLE {alter[1]}_local{_on(cluster)}{alter[2]}"
        if " COLUMN " in sql:
            yield f"ALTER TABLE {alter[1]}{_on(cluster)}{alter[2]}"
    else:
        yield sql


def _on(cluster: str) -> str:
    return f" ON CLUSTER '{cluster}'" if cluster else ""


def _session(attributes: str) -> str:
    values = [
        f"{where}['{key}']" for where in (attributes, "ResourceAttributes") for key in SESSION_KEYS
    ]
    return f"arrayFirst(id -> id != '', [{', '.join(values)}])"


def _applied(store: "Store", known: int) -> tuple[int, int]:
    """The version and checksum of the store's schema; zeros for a new store."""
    try:
        _, rows = store.table(
            "SELECT Version, Checksum FROM schema_versions ORDER BY Version DESC, At DESC LIMIT 1"
        )
    except QueryError as error:
        if error.code not in _MISSING:
            raise
        return 0, 0
    version, checksum = rows[0] if rows else (0, 0)
    if version > known:
        raise UserError(
            "the store at {store} has schema version {version}, and this Spanjury knows only up"
            " to {known}: upgrade Spanjury",
            store=str(store.connection),
            version=version,
            known=known,
        )
    return version, checksum
