"""The ClickHouse store: embedded by default, or a server or cluster."""

from spanjury_collector.store.store import Store, open_store

__all__ = ["Store", "open_store"]
