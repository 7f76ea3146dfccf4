"""An alert, as it is stored. It holds nothing that a user said."""

import secrets
from datetime import datetime
from typing import Literal

from pydantic import Field

from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.settings.sampling import AlertRule
from spanjury_evaluator.domain.verdict import Certainty

ISSUES = "issues"


class IssueNews(Record):
    id: str
    status: Literal["new", "regressed"]
    name: str
    name_zh: str = ""
    certainty: Certainty
    announced: bool = True  # if not, another alert's `others` counted it
    others: int = 0


class Alert(Record):
    id: str = Field(default_factory=lambda: secrets.token_hex(5))
    agent: str
    watch: str  # a module, a metric, "overall" or "issues"
    rule: AlertRule
    issue: IssueNews | None = None
    rate: float | None = None  # when it fired; None for an issue
    sessions: int  # in the window: those that were scored, or that had the issue
    judged: bool = False  # if not, the rate is the share of sessions with no fault found
    baseline: float | None = None  # the rate before the window; None for a threshold
    examples: tuple[str, ...] = ()  # failing sessions
    fired_at: datetime
    recovered_at: datetime | None = None
    recovered_rate: float | None = None  # None for an issue, or where the rule was removed
    unposted: tuple[str, ...] = ()  # "fired" and "recovered", until the webhook has taken them

    @property
    def firing(self) -> bool:
        return self.recovered_at is None
