"""Which of the indexed sessions the sampling rules take. Times are the store's, in ms."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from spanjury_collector.store import Store
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.settings.sampling import Rule, SamplingSettings
from spanjury_evaluator.storage.production.sampling import candidate_rows

SESSIONS_A_LISTING = 50_000


class Pass(Record):
    """What a finished pass covered. Other rules start again, and skip what has a result."""

    began: int = 0
    quiet: int = 0  # a session that received something after this was left for later
    overdue: int = 0  # and so, if it lacked a span, was one that did after this


class Candidate(NamedTuple):
    id: str
    agent: str
    received_ms: int  # of its last span or log
    records: int
    complete: bool
    failed: bool
    slowest_seconds: float
    liked: bool | None
    withdrawn: bool  # its spans have turned out to be another session's

    def reasons(self, rule: Rule) -> list[str]:
        """The rules that always take it."""
        met = {
            "errors": self.failed,
            "slow": self.slowest_seconds >= rule.slow_seconds,
            "bad_feedback": self.liked is False,
        }
        return [reason for reason, is_met in met.items() if is_met and reason in rule.always]


def draw(session_id: str) -> float:
    """A session is drawn at every rate above this. It is ClickHouse's halfMD5, scaled to 1."""
    digest = hashlib.md5(session_id.encode(), usedforsecurity=False).digest()
    return (int.from_bytes(digest[:8]) >> 11) / 2**53


def candidates(
    store: Store, fingerprint: str, settings: SamplingSettings, last: Pass
) -> Iterator[list[Candidate]]:
    """Sessions with news since the last pass that are taken or have a result, oldest first."""
    rules = [*map(settings.rule, settings.agents), settings]
    values = {
        **last.model_dump(),
        "fingerprint": fingerprint,
        "agents": list(settings.agents),
        "rates": [rule.rate for rule in rules],
        "slow": [rule.slow_seconds if "slow" in rule.always else 1e30 for rule in rules],
        **{why: [int(why in rule.always) for rule in rules] for why in ("errors", "bad_feedback")},
        "after": -1,
        "after_id": "",
        "most": SESSIONS_A_LISTING,
    }
    while True:
        found = [Candidate(*row) for row in candidate_rows(store, values)]
        yield found
        if len(found) < SESSIONS_A_LISTING:
            return
        values |= {"after": found[-1].received_ms, "after_id": found[-1].id}
