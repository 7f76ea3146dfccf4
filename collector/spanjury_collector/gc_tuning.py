"""Garbage collection in Spanjury's own processes."""

import gc


def collect_rarely() -> None:
    """Imports, runs and samples make many objects that stay, and by default Python would spend
    a fifth of its time or more looking them over."""
    gc.set_threshold(100_000, 20, 20)
