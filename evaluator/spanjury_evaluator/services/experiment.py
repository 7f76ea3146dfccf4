"""Running the same cases over several variants."""

from collections.abc import Sequence

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_collector.store import Store
from spanjury_evaluator.analysis.changes import Change
from spanjury_evaluator.analysis.compare import compare
from spanjury_evaluator.analysis.variants import VariantTable, side_by_side
from spanjury_evaluator.datasets.files import fingerprint
from spanjury_evaluator.domain.request import RunRequest
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.settings.file import FILE_NAME, Settings
from spanjury_evaluator.services.comparing import load_outcomes
from spanjury_evaluator.services.runs import background
from spanjury_evaluator.services.runs.planning import plan_run
from spanjury_evaluator.services.runs.runner import Progress
from spanjury_evaluator.storage.archive import Archive


class Experiment(VariantTable):
    against_first: dict[str, Change]  # the paired change in pass rate, by run id


def contestants(
    shared: RunRequest, agents: Sequence[str], variants: Sequence[str], settings: Settings
) -> list[RunRequest]:
    """One request for each variant of each agent, checked before any agent is called."""
    if not agents and len(settings.agents) == 1:
        agents = list(settings.agents)
    if len(agents) == 1 and not variants and agents[0] in settings.agents:
        variants = list(settings.agents[agents[0]].variants)
    requests = [
        shared.model_copy(update={"agent": agent, "variant": variant})
        for agent in agents
        for variant in variants or (shared.variant,)
    ]
    if len(requests) < 2:
        raise UserError(
            "give --agent twice, or one agent with several variants in {file}", file=FILE_NAME
        )
    plans = [plan_run(request, settings) for request in requests]
    tasks = {
        (plan.request.scope, plan.request.metrics, *sorted(map(fingerprint, plan.cases)))
        for plan in plans
    }
    if len(tasks) > 1:
        raise UserError(
            "their cases, scopes or metrics differ; choose with --dataset, --scope and --metric"
        )
    return requests


def run_variants(
    store: Store,
    requests: Sequence[RunRequest],
    settings: Settings,
    progress: Progress | None = None,
) -> Experiment:
    """One after another, so that latencies are fair.

    Each has a process of its own, because an agent may read its environment at import.
    """
    runs = [_finish(store, request, settings, progress) for request in requests]
    first, *others = (load_outcomes(Archive(store), run.id) for run in runs)
    changes = {other.run.id: compare(first, other).pass_rate for other in others}
    return Experiment(**dict(side_by_side(runs)), against_first=changes)


def _finish(
    store: Store, request: RunRequest, settings: Settings, progress: Progress | None
) -> Run:
    run = background.submit(store, request, settings)
    try:
        run = background.wait(store, run.id, progress)
    except KeyboardInterrupt:
        background.cancel(store, run.id)
        raise
    if run.status != "done":
        why = (
            Phrase(": {about}", about=run.message)
            if run.message
            else Phrase("; see logs/{run}.log in the home", run=run.id)
        )
        raise UserError(
            "run {run} of {agent} is {status}{reason}",
            run=run.id,
            agent=run.variant or run.agent,
            status=run.status,
            reason=why,
        )
    return run
