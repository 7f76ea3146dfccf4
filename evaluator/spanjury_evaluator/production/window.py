"""A stretch of time, and the sampled pass rates in it. ClickHouse does the adding up."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from spanjury_evaluator.runs.model import now
from spanjury_evaluator.runs.summary import Rate
from spanjury_evaluator.statistics import wilson

_FROM, _UNTIL = "{start:DateTime64(3, 'UTC')}", "{end:DateTime64(3, 'UTC')}"
_OF_AGENT = "({agent:String} = '' OR Agent = {agent:String})"

SPANS = f"otel_traces WHERE Timestamp >= {_FROM} AND Timestamp < {_UNTIL}"
RATED = f"rated_sessions FINAL WHERE At >= {_FROM} AND At < {_UNTIL} AND {_OF_AGENT}"
_SAMPLED_IN = f"WHERE At >= {_FROM} AND At < {_UNTIL} AND {_OF_AGENT} AND NOT Replaced"
SAMPLED = f"sampled_sessions FINAL {_SAMPLED_IN}"

# Over a trace's spans: whether an agent did work in it for a user.
IS_REQUEST = "max(Role = 'agent' OR Module NOT IN ('', 'memory')) AND NOT max(Replayed)"

OUTCOMES = f"sampled_sessions FINAL ARRAY JOIN Held.keys AS Name, Held.values AS Ok {_SAMPLED_IN}"
TALLY = """countIf(Ok) AS passed, countIf(NOT Ok) AS failed, sumIf(Weight, Ok) AS good,
    sum(Weight) AS total, sum(Weight * Weight) AS squares"""


@dataclass(frozen=True)
class Window:
    start: datetime
    end: datetime
    agent: str | None = None  # a `service.name`

    @classmethod
    def last(cls, length: timedelta, agent: str | None = None) -> Self:
        end = now()
        return cls(end - length, end, agent)

    @property
    def parameters(self) -> dict[str, Any]:
        times = {name: getattr(self, name).timestamp() for name in ("start", "end")}
        return {name: f"{at:.3f}" for name, at in times.items()} | {"agent": self.agent or ""}


def rate_of(tally: Mapping[str, Any]) -> Rate:
    """The weighted rate in a row of TALLY, with the interval that its effective size allows."""
    rate = min(tally["good"] / tally["total"], 1.0)
    low, high = wilson(rate, tally["total"] ** 2 / tally["squares"])
    return Rate(passed=tally["passed"], failed=tally["failed"], rate=rate, low=low, high=high)
