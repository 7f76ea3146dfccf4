"""Background work in a child process, which yields the processor and ends with its parent."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spanjury_collector.gc_tuning import collect_rarely
from spanjury_collector.store.embedded import Embedded

RESTART_SECONDS = 30

log = logging.getLogger(__name__)


@contextmanager
def child_process(name: str, module: str, *arguments: str) -> Iterator[None]:
    """Run a module that calls `serve_parent`, and start it again if it ends."""
    stopped = threading.Event()
    reader, writer = os.pipe()  # the child leaves when this closes, or we die

    def keep_alive() -> None:
        command = [sys.executable, "-P", "-m", module, *arguments]
        while not stopped.is_set():
            done = subprocess.run(command, stdin=reader, start_new_session=True)
            if not stopped.is_set():
                log.warning("the %s ended with status %d, and starts again", name, done.returncode)
                stopped.wait(RESTART_SECONDS)
        os.close(reader)

    keeper = threading.Thread(target=keep_alive, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopped.set()
        os.close(writer)
        keeper.join()


def serve_parent(name: str) -> None:
    """Call it once the store is open. If the store ends, the parent starts it again."""

    def leave_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)  # every step of the work is safe to cut short

    collect_rarely()
    threading.Thread(target=leave_with_parent, daemon=True).start()
    logging.basicConfig(format=f"{name}: %(message)s")
    Embedded.may_start = False
    os.nice(19)  # receiving comes first
    # Linux shares the processor out among sessions first, and the store has a session of its own.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text("19")
