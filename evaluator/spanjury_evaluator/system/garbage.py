"""Moved to the collector."""

from spanjury_collector.gc_tuning import collect_rarely

__all__ = ["collect_rarely"]
