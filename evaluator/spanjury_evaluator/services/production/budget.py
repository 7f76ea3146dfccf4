"""What the judge has spent on each agent today. It is stored before it is spent."""

from spanjury_collector.store import Store
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import now
from spanjury_evaluator.domain.settings.sampling import Budget
from spanjury_evaluator.storage.records import RecordStore


class Spent(Record):
    day: str
    sessions: int = 0
    usd: float = 0.0


class Spending:
    def __init__(self, store: Store) -> None:
        self._records = RecordStore(store, "judge_spend", Spent)

    def today(self, agent: str) -> Spent:
        day, spent = now().date().isoformat(), self._records.get(agent)
        return spent if spent and spent.day == day else Spent(day=day)

    def reserve(self, agent: str, budget: Budget, wanted: int) -> int:
        """How many of the `wanted` sessions may be judged."""
        spent = self.today(agent)
        if budget.usd is not None and spent.usd >= budget.usd:
            return 0
        granted = max(min(wanted, budget.sessions - spent.sessions), 0)
        self.add(agent, sessions=granted)
        return granted

    def add(self, agent: str, *, sessions: int = 0, usd: float = 0.0) -> None:
        if sessions or usd:
            spent = self.today(agent)
            totals = {"sessions": max(spent.sessions + sessions, 0), "usd": spent.usd + usd}
            self._records.put({agent: spent.model_copy(update=totals)})
