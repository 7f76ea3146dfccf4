"""One figure, followed across runs."""

from collections.abc import Iterable
from datetime import datetime

from spanjury_evaluator.analysis.aggregate import COSTS
from spanjury_evaluator.analysis.figures import LATENCY_NAMES, Figure, check_name, figures
from spanjury_evaluator.analysis.pairing import difference
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import Run


class TrendPoint(Record):
    run_id: str
    name: str | None
    agent: str
    variant: str | None
    git_revision: str | None
    created_at: datetime
    figure: Figure | None  # None where the run has no value for it
    break_before: str | None  # why the line from the run before means little


def trend(runs: Iterable[Run], name: str) -> list[TrendPoint]:
    """Oldest first. Unfinished runs are left out, because their figures cover other cases."""
    done = sorted((run for run in runs if run.status == "done"), key=lambda run: run.created_at)
    if done:
        check_name(name, *(run.summary for run in done))
    return [
        TrendPoint(
            run_id=run.id,
            name=run.name,
            agent=run.agent,
            variant=run.variant,
            git_revision=run.git_revision,
            created_at=run.created_at,
            figure=_figure(run, name),
            break_before=_break(before, run),
        )
        for before, run in zip([*done[:1], *done], done, strict=False)
    ]


def _figure(run: Run, name: str) -> Figure | None:
    """A replay's times and spend have no place in a line of live ones."""
    return None if run.is_replayed and _is_amount(name) else figures(run.summary).get(name)


def _is_amount(name: str) -> bool:
    return name.partition(".")[0] in (*COSTS, *LATENCY_NAMES)


def _break(before: Run, run: Run) -> str | None:
    if reason := difference(before, run):
        return str(reason)
    if run.kind != "sample" and before.dataset_hash != run.dataset_hash:
        return "the cases differ"
    return "the agent differs" if before.agent != run.agent else None
