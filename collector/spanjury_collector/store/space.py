"""Whether the store can write, and making room to delete when its disk is full."""

from collections.abc import Iterator
from contextlib import contextmanager

from spanjury_collector import disk
from spanjury_collector.errors import StoreUnavailable
from spanjury_collector.store import Store
from spanjury_collector.store.embedded import Embedded


def check_health(store: Store, *, try_writing: bool) -> None:
    """Raise if spans would be refused. A trial write is for when the last real one failed."""
    store.command("SELECT 1")
    if isinstance(target := store.connection.target, Embedded) and target.is_full():
        raise StoreUnavailable("the disk is full")
    if try_writing:
        # An empty insert meets the table's own refusals, such as too many parts.
        store.load("INSERT INTO otel_traces FORMAT JSONEachRow", [])
        store.insert("eval_records", [{"Kind": "health"}])  # each such row replaces the last


@contextmanager
def room_to_delete(store: Store) -> Iterator[None]:
    """With too little room to rewrite a part, ClickHouse would wait for ever and say nothing."""
    if not isinstance(target := store.connection.target, Embedded):
        yield
        return
    [[largest]] = store.table("SELECT max(bytes_on_disk) FROM system.parts WHERE active")[1]
    needed = disk.needed_to_rewrite(largest)
    if disk.free_bytes(target.folder) >= 2 * needed:
        yield
        return
    with disk.lending_reserve(target.folder):
        if (missing := needed - disk.free_bytes(target.folder)) > 0:
            raise StoreUnavailable(
                "the disk that holds {folder} is full, and deleting rewrites files: free "
                "{megabytes} MB and try again. Nothing was deleted",
                folder=target.folder,
                megabytes=missing // 10**6 + 1,
            )
        yield
