"""Production as people read it: its totals, and its sessions."""

from dataclasses import dataclass

from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.analysis.aggregate import MODULES
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.present import cost
from spanjury_evaluator.present.case import OUTSIDE, CaseView, FaultView, outcome
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.run import Stage, agent_rates
from spanjury_evaluator.present.table import Table, Tile, Words, amount, between
from spanjury_evaluator.services.production.browse import SessionRow
from spanjury_evaluator.services.production.ledger import Sampled
from spanjury_evaluator.services.production.overview import Point
from spanjury_evaluator.services.production.scoring import by_rules, fault_of


@dataclass(frozen=True)
class ProductionView:
    total: Point

    @property
    def unread(self) -> bool:
        return not self.total.judged

    @property
    def rate_title(self) -> Words:
        return title("no_fault") if self.unread else Phrase("Sampled pass rate")

    @property
    def basis(self) -> Phrase:
        if self.unread:
            return Phrase("By rules alone, which cannot tell a wrong answer from a right one.")
        return Phrase("In the sessions that the judge read.")

    @property
    def tiles(self) -> list[Tile]:
        total, quality, liked = self.total, self.total.quality, self.total.satisfaction
        doubt = Phrase("No judge read them") if self.unread else between(quality.low, quality.high)
        if total.lucky:
            lucky = Phrase("{n} in spite of a faulty step", n=amount(total.lucky))
            doubt = joined("; ", [doubt, lucky])
        unscored = Phrase("{n} unscored", n=amount(total.unscored)) if total.unscored else ""
        responded = Phrase("{rate} responded", rate=amount(total.response_rate, "share"))
        figures: dict[str, tuple[Words, str, Words]] = {
            "sessions": (Phrase("Sessions"), amount(total.sessions), _requests(total.requests)),
            "quality": (
                self.rate_title,
                amount(quality.rate, "share"),
                doubt if quality.scored else "",
            ),
            "checked": (Phrase("Checked"), amount(total.checked), unscored),
            "errors": (
                Phrase("With an error"),
                amount(total.error_rate, "share"),
                _requests(total.errors),
            ),
            "satisfaction": (
                title("user_satisfaction"),
                amount(liked.rate, "share"),
                responded if liked.scored else "",
            ),
            "latency": (
                Phrase("Latency p50"),
                amount(total.p50_ms, "ms"),
                f"p95 {amount(total.p95_ms, 'ms')}",
            ),
            "spend": (Phrase("Spend"), amount(total.usd, "usd"), self._about_spend()),
        }
        return [Tile(name, *figure) for name, figure in figures.items()]

    @property
    def stages(self) -> list[Stage]:
        total, stages = self.total, []
        for name in (*MODULES, *OUTSIDE, "unknown"):
            if rate := total.modules.get(name):
                note = Phrase("No fault in {rate}", rate=amount(rate.rate, "share"))
                stages.append(Stage(name, rate.failed, note))
            elif name in total.causes:
                stages.append(Stage(name, total.causes[name]))
            elif name in MODULES:
                stages.append(Stage(name, None, Phrase("Not measured")))
        return stages

    @property
    def cost_by_module(self) -> Table:
        return cost.spend_table(Phrase("Cost by module"), self.total.cost_by_module, title)

    @property
    def agents(self) -> list[Table]:
        """Rates, cost and latency by agent, where there are several. The rules give the rates."""
        total, titles = self.total, cost.agent_title
        if len(total.agent_rates) < 2:
            return []
        tables = [
            agent_rates(total.agent_rates, Phrase("Sessions"), unread=True),
            cost.spend_table(Phrase("Cost by agent"), total.cost_by_agent, titles),
            cost.latency_table(Phrase("Latency by agent"), {}, total.agent_ms, titles),
        ]
        return list(filter(None, tables))

    def _about_spend(self) -> Words:
        if unpriced := self.total.unpriced_calls:
            return Phrase("{n} calls unpriced", n=amount(unpriced))
        usd = self.total.cost.get("usd")
        return "" if usd is None else Phrase("{usd} a request", usd=amount(usd, "usd"))


@dataclass(frozen=True)
class SessionView:
    """A session in a list."""

    row: SessionRow

    @property
    def status(self) -> str:
        return outcome(self.row.status, not self.row.judged, self.row.fault)

    @property
    def fault(self) -> FaultView | None:
        return FaultView.of(self.row.fault) if self.row.fault else None

    @property
    def reason(self) -> Words:
        return self.row.result.phrase if self.row.result else self.row.error or ""


def sampled_view(result: Sampled) -> CaseView:
    return CaseView(result, not result.sampling.judge, fault_of(result))


def rules_fault(trace: EvalTrace) -> FaultView | None:
    """The rules check every session, also one that was not sampled."""
    score = by_rules(trace)
    note = "" if score.cause else Phrase("The session went on in spite of this.")
    fault = fault_of(score)
    return FaultView.of(fault, note, score.other_causes) if fault else None


def _requests(count: int) -> Phrase:
    return Phrase("{n} requests", n=amount(count))
