"""Lists of names in messages."""

from collections.abc import Sequence


def listing(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + and_more(len(names), most)


def and_more(count: int, shown: int) -> str:
    return f" and {count - shown} more" if count > shown else ""
