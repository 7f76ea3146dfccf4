"""Only one process works on a run at a time."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

from spanjury_collector.errors import UserError
from spanjury_collector.home import private_folder
from spanjury_collector.phrases import Phrase


class StillRunning(UserError):
    def __init__(self, run_id: str) -> None:
        super().__init__(
            Phrase("run {run} is still running: another process is playing its cases", run=run_id)
        )


@contextmanager
def locked(run_id: str) -> Iterator[None]:
    """The system lets go of the lock when its process ends, however it ends."""
    folder = private_folder("locks")
    # An imported run's id may be any text. The file stays, or two could each lock one.
    with (folder / sha256(run_id.encode()).hexdigest()[:16]).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StillRunning(run_id) from None
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)
