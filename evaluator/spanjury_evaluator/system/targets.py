"""Importing the user's own code into our process, which keeps its `sys.path`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from spanjury._replay import targets
from spanjury._replay.targets import is_url as is_url
from spanjury._replay.wire import SetupError
from spanjury_collector.errors import UserError


class _Neighbours:
    """The last resort of an import, so that a loaded function can still import what is by it."""

    def __init__(self) -> None:
        self.folders: list[str] = []

    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> ModuleSpec | None:
        return None if path else PathFinder.find_spec(name, self.folders)


_neighbours = _Neighbours()


def load_target(target: str, folder: Path) -> Any:
    """Import `module:name` or `file.py:name`, which is looked for from `folder`."""
    before = list(sys.path)
    try:
        with setup_errors():
            return targets.load_target(target, folder)
    finally:
        _neighbours.folders[:0] = [entry for entry in sys.path if entry not in before]
        sys.path[:] = before
        if _neighbours not in sys.meta_path:
            sys.meta_path.append(_neighbours)


@contextmanager
def setup_errors() -> Iterator[None]:
    """The SDK cannot know our errors, so it has one of its own."""
    try:
        yield
    except SetupError as error:
        raise UserError(str(error)) from error
