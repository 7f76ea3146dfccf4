"""What decided a run's cases."""

from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.metrics.scopes import held_to_expectations


def chosen_metrics(run: Run) -> list[str]:
    """Those named with `--metric`, which then decide each case."""
    return sorted(run.settings.get("request", {}).get("metrics", ()))


def by_expectations(run: Run) -> bool:
    """Whether a pass means only that the written expectations were met, for want of a judge."""
    unjudged = run.basis == "rules" and run.kind != "sample"
    return unjudged and held_to_expectations(chosen_metrics(run))


def is_unread(run: Run) -> bool:
    """Whether its "pass" means only that no rule found a fault: no label or judge says more."""
    return run.kind == "sample" and run.basis == "rules"
