"""How a run hands mocks to an agent or a proxy in another process.

Every message is an HTTP request to the agent's own URL with a signed `Spanjury-Mocks` header, which
names a case. OPTIONS asks which tools can be mocked, PUT gives a case's mocks and DELETE ends the
case. On the agent's own requests, small mocks travel in place of the case's name.
"""

import base64
import hmac
import json
import time
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from spanjury.mocks import Mocks, Spec

HEADER = "spanjury-mocks"
# On a response that refuses a request, so that a run can tell it from the agent's own failure.
ERROR_HEADER = "spanjury-mocks-error"
SECRET_VARIABLE = "SPANJURY_MOCK_SECRET"
# The baggage key that names the case, which holds even where an agent sets a session of its own.
CASE = "spanjury.case"
# Begins the error of a call that a proxy turned down for want of a case, not of a mock.
REFUSED = "the MCP proxy refused"
CONTROL_METHODS = ("OPTIONS", "PUT", "DELETE")
MAX_BODY_BYTES = 64 << 20

_VALID_SECONDS = 24 * 3600
_MAX_INLINE_BYTES = 3000  # servers commonly allow 8 kB for all headers
_MAX_CASES = 10_000
_INLINE = "inline:"


class Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def sign(secret: str, purpose: str, ticket: str, body: bytes = b"") -> str:
    """The header for a control method, or for the purpose "use". The secret itself stays here."""
    claim = f"{ticket}.{int(time.time()) + _VALID_SECONDS}"
    return f"{claim}.{_signature(secret, purpose, claim, body)}"


def _signature(secret: str, purpose: str, claim: str, body: bytes) -> str:
    return hmac.digest(secret.encode(), f"{purpose} {claim}\n".encode() + body, "sha256").hex()


def inline_ticket(spec: Spec) -> str | None:
    """The mocks themselves, if they fit a header and keep no state. Any worker can serve those."""
    if any("sequence" in rule for rules in spec.values() for rule in rules):
        return None
    packed = base64.urlsafe_b64encode(zlib.compress(json.dumps(spec).encode())).decode()
    return _INLINE + packed if len(packed) <= _MAX_INLINE_BYTES else None


@dataclass
class HeldCase:
    name: str
    mocks: Mocks | None  # None for a case that uses the real tools
    calls: int = 0  # that a proxy has served for it


class Host:
    """The receiving end: it checks signatures and holds the open cases."""

    def __init__(self, secret: str | None, tools: Callable[[], Collection[str]]) -> None:
        self.secret = secret
        self.cases: dict[str, HeldCase] = {}
        self.strays: set[str] = set()
        self.has_mocked = False
        self._tools = tools

    def is_control(self, method: str, header: str) -> bool:
        """An agent may itself be called with PUT, and is then signed for use."""
        return method in CONTROL_METHODS and not self._is_signed(header, "use")

    def control(self, method: str, header: str, body: bytes) -> dict[str, Any]:
        ticket = self._verified(header, method, body)
        if method == "PUT":
            given = json.loads(body)
            mocks = None if given["mocks"] is None else Mocks(given["mocks"])
            self.has_mocked |= mocks is not None
            self.cases[ticket] = HeldCase(given["name"], mocks)
            if len(self.cases) > _MAX_CASES:  # left by runs that were killed
                del self.cases[next(iter(self.cases))]
            return {"held": True}
        if method == "DELETE":
            case = self.cases.pop(ticket, None)
            strays, self.strays = self.strays, set()
            return {"ended": {"strays": sorted(strays), "calls": case.calls if case else 0}}
        return {"mockable_tools": sorted(self._tools())}

    def mocks(self, header: str) -> Mocks:
        ticket = self._verified(header, "use")
        if ticket.startswith(_INLINE):
            packed = base64.urlsafe_b64decode(ticket.removeprefix(_INLINE))
            return Mocks(json.loads(zlib.decompress(packed)))
        if (case := self.cases.get(ticket)) and case.mocks:
            return case.mocks
        raise Refused(409, "this worker was not given the case's mocks; run the agent with one")

    def _verified(self, header: str, purpose: str, body: bytes = b"") -> str:
        if not self.secret:
            raise Refused(403, f"mocks are off here, since {SECRET_VARIABLE} is not set")
        if not self._is_signed(header, purpose, body):
            raise Refused(403, f"the request was not signed with this side's {SECRET_VARIABLE}")
        ticket, expires, _ = header.rsplit(".", 2)
        if int(expires) < time.time():
            raise Refused(403, "the signature has expired; check both clocks")
        return ticket

    def _is_signed(self, header: str, purpose: str, body: bytes = b"") -> bool:
        claim, _, signature = header.rpartition(".")
        if not self.secret or not header.isascii():
            return False
        return hmac.compare_digest(signature, _signature(self.secret, purpose, claim, body))
