"""Looking back at stored runs: listing them, opening a case, and finding what to compare with."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_evaluator.domain.run import CaseResult, Page, Run
from spanjury_evaluator.storage.archive import Archive

if TYPE_CHECKING:
    from spanjury_evaluator.analysis.compare import Comparison
    from spanjury_evaluator.domain.settings.file import Settings

RECENT_RUNS = 40


class History(Archive):
    """The archive, with the questions that people put to it."""

    def listing(
        self, agent: str | None = None, scope: str | None = None, limit: int = 20, offset: int = 0
    ) -> Page[Run]:
        """Newest first. `scope` may be spelt in any way that `--scope` takes."""
        if scope:
            from spanjury_evaluator.metrics.scopes import find_scope

            scope = find_scope(scope).name
        return self.runs(agent=agent, scope=scope, limit=limit, offset=offset)

    def latest(self) -> Run | None:
        return next(iter(self.runs(limit=1).items), None)

    def comparable(self, run: Run) -> list[Run]:
        """Recent runs of the same agent, graph and scope, scored in the same way."""
        from spanjury_evaluator.analysis.pairing import difference

        runs = self.runs(agent=run.agent, scope=run.scope, kinds=[run.kind], limit=RECENT_RUNS)
        return [
            each for each in runs.items if each.graph == run.graph and not difference(each, run)
        ]

    def repeats(self, run: Run, case_id: str, *, traces: bool = False) -> list[CaseResult]:
        """Every play of one case."""
        results = self.page(run.id, case_id=case_id, limit=run.repeats, traces=traces).items
        if not results:
            raise UserError("run {run} has no case {id!r}", run=run.id, id=case_id)
        return results


@contextmanager
def open_history() -> Iterator[History]:
    with open_store() as store:
        yield History(store)


def previous(run: Run, runs: list[Run]) -> Run | None:
    """Of these runs, newest first, the finished one before this."""
    earlier = (each for each in runs if each.status == "done" and each.created_at < run.created_at)
    return next(earlier, None)


def compare_runs(
    archive: Archive | None, base: str, new: str, settings: "Settings"
) -> "Comparison":
    """Two runs, stored or in files, with the tolerance that the gate would apply."""
    from spanjury_evaluator.analysis.compare import compare
    from spanjury_evaluator.services.comparing import load_pair

    before, after = load_pair(archive, base, new)
    return compare(before, after, settings.gate.tolerance if settings.gate else None)
