"""The `sampling:` section of `spanjury.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from spanjury_collector.errors import UserError
from spanjury_evaluator.domain.record import Section

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1e7)]
WebhookFormat = Literal["slack", "dingtalk", "feishu", "wecom"]


class Budget(Section):
    """What the judge may spend on one agent in a day (UTC)."""

    sessions: int = Field(default=10_000, ge=0)
    usd: float | None = Field(default=None, ge=0)


class Rule(Section):
    rate: Share = 0.1
    always: frozenset[Literal["errors", "slow", "bad_feedback"]] = frozenset(
        ("errors", "slow", "bad_feedback")
    )
    slow_seconds: Positive = 30
    daily_budget: Budget = Field(default_factory=Budget)


class AlertRule(Section):
    """A threshold if it has `below`, and otherwise a significant drop."""

    # A module, a metric, "overall" or "issues". By default the last two, and each module.
    watch: str | None = None
    agent: str | None = None
    below: Share | None = None
    drop: Share = 0.05  # the least that is worth an alert
    window_minutes: Positive = 60
    baseline_hours: Positive = 168
    min_sessions: int = Field(default=20, ge=1)
    failures: int = Field(default=3, ge=1)  # that a new or regressed issue needs in the window


class Webhook(Section):
    url: str
    format: WebhookFormat | None = None  # by default, told from the URL's host
    secret: str | None = None  # for DingTalk's and Feishu's signatures
    language: Literal["en", "zh"] = "en"

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value


class SamplingSettings(Rule):
    quiet_seconds: float = Field(default=60, ge=0, le=1e7)
    agents: dict[str, Rule] = {}  # by `service.name`; what one leaves out is as above
    alerts: tuple[AlertRule, ...] = Field(default_factory=lambda: (AlertRule(),))
    webhook: Webhook | None = None
    dashboard_url: str = "http://localhost:8501"  # where an alert's links lead

    def rule(self, agent: str) -> Rule:
        if (own := self.agents.get(agent)) is None:
            return self
        return self.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})

    def overridden(self, rate: float | None, quiet_seconds: float | None) -> Self:
        """With a command's options. Its rate holds for every agent."""
        changes: dict[str, object] = {}
        if rate is not None:
            if not 0 <= rate <= 1:
                raise UserError(
                    "--rate is a share from 0 to 1, such as 0.05 for 5%; not {rate:g}", rate=rate
                )
            agents = {name: r.model_copy(update={"rate": rate}) for name, r in self.agents.items()}
            changes = {"rate": rate, "agents": agents}
        if quiet_seconds is not None:
            if not 0 <= quiet_seconds <= 1e7:
                raise UserError("--quiet-seconds must be from 0 to 10,000,000")
            changes["quiet_seconds"] = quiet_seconds
        return self.model_copy(update=changes)
