"""A worker's parent. It ends the worker and all that it started, when the worker or the run ends.

The worker cannot do that itself: it may have crashed, or be stuck with the interpreter held.
"""

import ctypes
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from spanjury._replay.address import session_link, socket_folder

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    """The arguments are two sockets to the run: the worker's channel, and the lifeline."""
    channel, lifeline = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    del sys.argv[1:]
    channel.set_inheritable(False)
    if sys.platform == "linux":  # orphans become our children, even those of another session
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folder, link = socket_folder(), session_link()
    address = Path(folder) / "host"
    with suppress(OSError):
        link.unlink(missing_ok=True)
        link.symlink_to(address)
    if (worker := os.fork()) == 0:
        lifeline.close()
        os.setpgid(0, 0)
        from spanjury._replay.worker import serve

        serve(channel, address)
        return
    channel.close()
    status = _watch(worker, lifeline)
    _kill_descendants(worker)
    for remove in (link.unlink, address.unlink, address.parent.rmdir):
        with suppress(OSError):
            remove()
    with suppress(OSError):
        lifeline.sendall(str(status).encode())
    os._exit(0)


def _watch(worker: int, lifeline: socket.socket) -> int:
    """Wait until the worker ends or the run lets go. Gives the exit status, or minus the signal."""
    signals, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    watched = select.poll()
    for source in (lifeline, signals):
        watched.register(source, select.POLLIN)
    try:
        while True:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == worker:
                    return os.waitstatus_to_exitcode(ended[1])
            if lifeline.fileno() in dict(watched.poll()) or signal.SIGTERM in signals.recv(4096):
                os.kill(worker, signal.SIGKILL)
                return os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    finally:
        signal.set_wakeup_fd(-1)  # its socket closes on return


def _kill_descendants(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with suppress(ChildProcessError):  # none is left
        os.waitpid(-1, os.WNOHANG)
        while killed := [child for child in _children() if _kill(child)]:
            for child in killed:
                os.waitpid(child, 0)  # its own children are ours from here on


def _children() -> list[int]:
    found = []
    for file in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            _, parent, *_ = (file / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                found.append(int(file.name))
    return found


def _kill(process: int) -> bool:
    try:
        os.kill(process, signal.SIGKILL)
    except OSError:  # it runs as another user
        return False
    return True
