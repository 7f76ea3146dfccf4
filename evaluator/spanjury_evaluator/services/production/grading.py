"""Giving chosen sessions their results: by the rules, or by the judge while its budget lasts."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.settings.sampling import SamplingSettings
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.metrics.custom import load_metrics
from spanjury_evaluator.metrics.judges.judge import Judge, JudgeStopped, all_of
from spanjury_evaluator.services.production.budget import Spending
from spanjury_evaluator.services.production.ledger import Sampled, Sampling
from spanjury_evaluator.services.production.scoring import score

JUDGED_TOGETHER = 32  # the most sessions by which a budget in dollars is overrun

Chosen = tuple[EvalTrace, Sampling]


class Grader:
    def __init__(
        self, store: Store, settings: Settings, sampling: SamplingSettings, judge: Judge | None
    ) -> None:
        self._spending, self._sampling = Spending(store), sampling
        self._judge, self._prices = judge, settings.prices
        own = load_metrics(settings.metrics, settings.folder)
        self._rules = Scorer(profile="production", extra=own)
        self.scorer = Scorer(profile="production", extra=own, judge=judge)
        in_dollars = any(
            rule.daily_budget.usd is not None for rule in (sampling, *sampling.agents.values())
        )
        if judge and in_dollars and self._prices.usd(model := judge.record().model, 1, 1) is None:
            raise UserError(
                "a daily_budget in usd needs a price for {model}, under `prices:`", model=model
            )

    async def by_rules(self, trace: EvalTrace, sampling: Sampling) -> Sampled:
        return await score(trace, sampling, self._rules, self._prices)

    async def grade(self, chosen: Sequence[Chosen]) -> AsyncIterator[list[Sampled]]:
        """Results, in lots that are each worth storing before the next is begun."""
        by_agent: dict[str, list[Chosen]] = defaultdict(list)
        ruled = []
        for trace, sampling in chosen:
            if self._judge and trace.complete:
                by_agent[sampling.agent].append((trace, sampling))
            else:
                ruled.append(await self.by_rules(trace, sampling))
        for agent, waiting in by_agent.items():
            budget = self._sampling.rule(agent).daily_budget
            while waiting and (
                granted := self._spending.reserve(agent, budget, min(len(waiting), JUDGED_TOGETHER))
            ):
                yield await self._by_judge(agent, waiting[:granted])
                del waiting[:granted]
            for trace, sampling in waiting:
                skipped = sampling.model_copy(update={"skipped": True})
                ruled.append(await self.by_rules(trace, skipped))
        yield ruled

    async def _by_judge(self, agent: str, chosen: Sequence[Chosen]) -> list[Sampled]:
        assert self._judge
        before = self._judge.record()
        named = {"judge": before.model}
        try:
            return await all_of(
                score(trace, sampling.model_copy(update=named), self.scorer, self._prices)
                for trace, sampling in chosen
            )
        except JudgeStopped:
            self._spending.add(agent, sessions=-len(chosen))  # they are taken up again
            raise
        finally:
            self._spending.add(agent, usd=(self._judge.record().usd or 0) - (before.usd or 0))
