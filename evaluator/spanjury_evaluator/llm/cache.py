"""Usable replies on disk, shared by every process on the same home."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from spanjury_collector.errors import UserError

FILE_NAME = "judge-cache.sqlite"
_TABLE = "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply) WITHOUT ROWID"


class Cache:
    """A cache that cannot be opened, read or written only misses: it never fails a run."""

    def __init__(self, home: Path | None) -> None:
        self._db: sqlite3.Connection | None = None
        if home is None:
            return
        with suppress(sqlite3.Error, OSError):
            with suppress(FileExistsError):
                (home / FILE_NAME).touch(mode=0o600, exist_ok=False)
            self._db = sqlite3.connect(home / FILE_NAME, timeout=2, isolation_level=None)
        self._run("PRAGMA journal_mode = WAL")
        self._run("PRAGMA synchronous = NORMAL")
        self._run(_TABLE)

    def get(self, key: bytes) -> str | None:
        rows = self._run("SELECT reply FROM replies WHERE key = ?", key)
        return rows[0][0] if rows else None

    def put(self, key: bytes, reply: str) -> None:
        self._run("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, reply)

    def close(self) -> None:
        if self._db:
            self._db.close()

    def _run(self, sql: str, *values: object) -> list[tuple[str]]:
        with suppress(sqlite3.Error):
            return self._db.execute(sql, values).fetchall() if self._db else []
        return []


def clear(home: Path) -> None:
    """Forget every reply, and leave none of its text in the file: replies quote sessions."""
    if not (file := home / FILE_NAME).exists():
        return
    try:
        with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as db:
            db.executescript(
                f"PRAGMA secure_delete = ON; {_TABLE}; DELETE FROM replies; VACUUM;"
                " PRAGMA wal_checkpoint(TRUNCATE)"
            )
    except sqlite3.Error as error:
        raise UserError(
            "cannot clear the judge's cache ({error}); delete {file}", error=error, file=file
        ) from None
