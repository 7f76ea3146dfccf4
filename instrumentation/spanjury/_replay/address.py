"""How a child process learns where its replay's host is. Every process that traces looks here."""

import json
import os
import socket
from dataclasses import asdict, dataclass, field
from pathlib import Path

VARIABLE = "SPANJURY_REPLAY"

_SHARED = Path("/tmp")  # not TMPDIR, which a child may lack and which may be too long for a socket


@dataclass(frozen=True)
class Ticket:
    """What a process is handed, to join the case that started it."""

    address: str
    context: dict[str, str] = field(default_factory=dict)  # as W3C headers; empty outside a case
    mocked: bool = False

    def __str__(self) -> str:
        return json.dumps(asdict(self))


def socket_folder() -> str:
    """A new folder that only this user can enter."""
    from tempfile import mkdtemp

    return mkdtemp(prefix="spanjury-", dir=_SHARED if os.access(_SHARED, os.W_OK) else None)


def session_link() -> Path:
    """A worker has a Unix session to itself, which its children keep even under `env -i`."""
    return _SHARED / f"spanjury-{os.getuid()}-{os.getsid(0)}"


def inherited_ticket() -> Ticket | None:
    if text := os.environ.get(VARIABLE):
        return Ticket(**json.loads(text))
    try:
        link = session_link()
        if link.lstat().st_uid != os.getuid():
            return None
        with socket.socket(socket.AF_UNIX) as probe:  # the link may be left from an older session
            probe.connect(str(link))
    except (OSError, AttributeError):  # Windows has no sessions, and no replays
        return None
    return Ticket(str(link))
