"""A file that keeps disk space in reserve, because deleting rows first needs room to rewrite them.

The store process imports this, so it uses only the standard library.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

MIB = 1 << 20
LEAST_TO_WRITE = MIB  # ClickHouse writes no part with less than this free
_MOST_RESERVED = 128 * MIB


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def needed_to_rewrite(largest_part: int) -> int:
    """ClickHouse starts on a part only with its size and a tenth more to spare."""
    return largest_part * 6 // 5 + LEAST_TO_WRITE * 5 // 4


def fill_reserve(folder: Path, largest_part: int) -> None:
    """Let the reserve grow with the store, but never take a disk's last free space."""
    wanted = min(needed_to_rewrite(largest_part) + 3 * MIB, _MOST_RESERVED)
    with suppress(OSError), _reserve(folder, fcntl.LOCK_SH | fcntl.LOCK_NB) as file:
        if free_bytes(folder) > 2 * (wanted - file.tell()):
            _grow(file, wanted)


@contextmanager
def lending_reserve(folder: Path) -> Iterator[None]:
    """Free the reserve's space while the block lasts."""
    with _reserve(folder, fcntl.LOCK_EX) as file:
        size = file.seek(0, os.SEEK_END)
        file.truncate(file.seek(0))
        os.fsync(file.fileno())  # some file systems free the blocks only now
        try:
            yield
        finally:
            with suppress(OSError):
                _grow(file, size)


def is_lent(folder: Path) -> bool:
    try:
        with _reserve(folder, fcntl.LOCK_SH | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


@contextmanager
def _reserve(folder: Path, lock: int) -> Iterator[BinaryIO]:
    with (folder / "reserve").open("ab", 0) as file:
        fcntl.flock(file, lock)
        yield file


def _grow(file: BinaryIO, size: int) -> None:
    block = os.urandom(1 << 18)  # zeros would take no room on a disk that compresses
    while (missing := size - file.tell()) > 0:
        file.write(block[:missing])
