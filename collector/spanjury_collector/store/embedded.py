"""Finding, starting and outliving the store process of one home.

Three files in the store's folder carry locks, which the system frees even after kill -9:

- `lease`: each client holds it shared. The store process ends once it gets it for itself.
- `owner`: held by the store process while it lives.
- `address`: its port and token. Clients take turns on it when they arrive and leave.
"""

import fcntl
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from spanjury_collector import disk
from spanjury_collector.errors import StoreUnavailable
from spanjury_collector.home import private_folder
from spanjury_collector.phrases import Phrase


class Embedded:
    may_start = True  # not from a process of low priority, which the store's would inherit

    def __init__(self, home: Path | None) -> None:
        self.folder = private_folder("store", home)
        with self._reporting():
            self._lease = self._open("lease")

    def address(self) -> tuple[int, str]:
        """The port and token of the store process, which is started if there is none."""
        with self._reporting(), self.turn("address") as address, self._open("owner") as owner:
            fcntl.flock(self._lease, fcntl.LOCK_SH)
            if _try_lock(owner):
                if not self.may_start:
                    raise StoreUnavailable("the store is not running")
                self._start(owner, address)
            port, token = os.pread(address.fileno(), 100, 0).decode().split()
        return int(port), token

    def is_full(self) -> bool:
        with self._reporting():
            return disk.free_bytes(self.folder) < disk.LEAST_TO_WRITE

    def last_words(self) -> Phrase | str:
        """The last line that the store process printed, which is why it ended."""
        with self._reporting():
            lines = (self.folder / "log").read_text(errors="replace").strip().splitlines()
        return lines[-1][:500] if lines else Phrase("it ended without a word")

    def close(self) -> None:
        """Give up the lease. The last client waits until the folder is at rest."""
        with self._lease, suppress(FileNotFoundError), self.turn("address"):
            fcntl.flock(self._lease, fcntl.LOCK_UN)
            if _try_lock(self._lease):
                fcntl.flock(self._lease, fcntl.LOCK_UN)
                with self.turn("owner"):
                    return
            # Either others hold leases, or the store process is ending and this waits for it.
            fcntl.flock(self._lease, fcntl.LOCK_SH)
            fcntl.flock(self._lease, fcntl.LOCK_UN)

    @contextmanager
    def turn(self, name: str) -> Iterator[BinaryIO]:
        """Exclude this home's other clients."""
        with self._open(name) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield file
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # a forked child may share the descriptor

    def _start(self, owner: BinaryIO, address: BinaryIO) -> None:
        # The socket listens before the process exists, so clients need not poll for it.
        with (
            socket.create_server(("127.0.0.1", 0), backlog=512) as listener,
            (self.folder / "log").open("wb") as log,
        ):
            token = secrets.token_hex(24)
            address.write(f"{listener.getsockname()[1]:5} {token}".encode())
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    Path(__file__).with_name("engine.py"),
                    str(listener.fileno()),
                ],
                cwd=self.folder,
                env={**os.environ, "SPANJURY_STORE_TOKEN": token, "TZ": "UTC"},
                pass_fds=(listener.fileno(), owner.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
        threading.Thread(target=process.wait, daemon=True).start()

    def _open(self, name: str) -> BinaryIO:
        return os.fdopen(os.open(self.folder / name, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnavailable(
                "cannot open the store in {folder}: {reason}",
                folder=self.folder,
                reason=error.strerror,
            ) from error


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
