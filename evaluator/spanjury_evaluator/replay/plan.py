"""From a request and the settings to the cases and metrics of a run. No agent is called."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.request import RunRequest
from spanjury_evaluator.domain.settings.agents import ReplaySettings, Setup
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.metrics.verdict import Metric

if TYPE_CHECKING:
    from spanjury_evaluator.metrics.judges.judge import Judge


@dataclass(frozen=True)
class Plan:
    request: RunRequest  # with everything that the settings add to it
    settings: Settings
    setup: Setup
    folder: Path  # where the agent's file or module is looked for
    extra_metrics: tuple[Metric, ...]
    cwd: Path  # the agent's working folder, where the request's relative paths start
    cases: tuple[Case, ...] = ()
    boundary_address: str | None = None  # where a worker asks about its model calls

    @property
    def datasets(self) -> tuple[Path, ...]:
        return self.request.datasets

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.scorer(None).metrics

    @property
    def limits(self) -> ReplaySettings:
        given = self.request.model_dump(include={"concurrency", "timeout", "retries"})
        changes = {name: value for name, value in given.items() if value is not None}
        return self.settings.replay.model_copy(update=changes)

    @property
    def case_arguments(self) -> list[str]:
        """The names of the keywords that any case gives the agent."""
        parts = (part for case in self.cases for part in (case, *case.conversation_chain))
        return sorted({name for part in parts for name in part.arguments})

    def find(self, path: Path) -> Path:
        """One of the request's paths, as it is reached from our own working folder."""
        return path if self.cwd == Path.cwd() else self.cwd / path

    def scorer(self, judge: "Judge | None") -> Scorer:
        request = self.request
        return Scorer(
            request.scope or "FULL",
            only=request.metrics,
            extra=self.extra_metrics,
            judge=judge,
            profile=request.profile,
        )
