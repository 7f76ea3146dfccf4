"""Small records kept by key in the store: baselines, drafts, reviews, alerts, cursors."""

import time
from collections.abc import Mapping
from typing import Generic, TypeVar

from pydantic import BaseModel

from spanjury_collector.store import Store

Item = TypeVar("Item", bound=BaseModel)


class RecordStore(Generic[Item]):
    """Records of one kind. The last write of a key wins.

    A record's `session_id`, if it has one, ties it to that session, so that deleting the session
    deletes the record too.
    """

    def __init__(self, store: Store, kind: str, model: type[Item]) -> None:
        self._store, self._kind, self._model = store, kind, model

    def put(self, items: Mapping[str, Item]) -> None:
        for_store = [
            self._row(key, item.model_dump_json(), getattr(item, "session_id", None))
            for key, item in items.items()
        ]
        self._store.insert("eval_records", for_store)

    def remove(self, key: str) -> None:
        self._store.insert("eval_records", [self._row(key, "", None)])

    def get(self, key: str) -> Item | None:
        return self._read("Key = {key:String}", key).get(key)

    def all(self, prefix: str = "") -> dict[str, Item]:
        """The records whose key starts with `prefix`, oldest write first."""
        return self._read("startsWith(Key, {key:String})", prefix)

    def _row(self, key: str, body: str, session_id: str | None) -> dict[str, object]:
        return {
            "Kind": self._kind,
            "Key": key,
            "Version": time.time_ns(),
            "SessionId": session_id or "",
            "Body": body,
        }

    def _read(self, condition: str, key: str) -> dict[str, Item]:
        rows = self._store.query(
            "SELECT Key, Body FROM eval_records FINAL"
            f" WHERE Kind = {{kind:String}} AND {condition} AND Body != '' ORDER BY Version",
            {"kind": self._kind, "key": key},
        )
        return {row["Key"]: self._model.model_validate_json(row["Body"]) for row in rows}
