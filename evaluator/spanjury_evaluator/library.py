"""Runs from Python. Each function opens the store and reads `spanjury.yaml` as a command does."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypedDict, Unpack

from spanjury_collector.errors import UserError as UserError
from spanjury_collector.store import open_store
from spanjury_evaluator.domain.case import Case as Case
from spanjury_evaluator.domain.request import RunRequest, parse_request
from spanjury_evaluator.domain.run import CaseResult as CaseResult
from spanjury_evaluator.domain.run import FullRun as FullRun
from spanjury_evaluator.domain.run import Run as Run
from spanjury_evaluator.domain.summary import Summary as Summary
from spanjury_evaluator.domain.trace import EvalTrace as EvalTrace
from spanjury_evaluator.domain.verdict import Verdict as Verdict
from spanjury_evaluator.metrics.custom import as_metric
from spanjury_evaluator.metrics.verdict import Metric as Metric
from spanjury_evaluator.services.recheck import remember
from spanjury_evaluator.services.runs import background
from spanjury_evaluator.services.runs.exchange import load_run
from spanjury_evaluator.services.runs.planning import plan_run
from spanjury_evaluator.services.runs.tasks import execute_plan
from spanjury_evaluator.services.settings import load_settings
from spanjury_evaluator.storage.archive import Archive

Function = Callable[..., Any]
File = str | os.PathLike[str]
Paths = File | Iterable[File]


class RunOptions(TypedDict, total=False):
    """The options of `spanjury run`. Whatever is left out comes from `spanjury.yaml`."""

    python: File | None
    graph: str | None
    variant: str | None
    mocks: Sequence[File]
    mcp_proxies: Sequence[str]
    scope: str | None
    metrics: Sequence[str]
    profile: Literal["rubric"] | None
    judge_model: str | None
    recorded: bool
    name: str | None
    repeats: int
    concurrency: int | None
    timeout: float | None
    retries: int | None


def evaluate(
    agent: str | Function | None = None,
    dataset: Paths = (),
    *,
    extra_metrics: Iterable[Metric | Function] = (),
    **options: Unpack[RunOptions],
) -> FullRun:
    """Replay a dataset and return the stored run."""
    function = None
    if callable(agent):
        named: Any = agent if hasattr(agent, "__qualname__") else type(agent)
        function, agent = agent, f"{named.__module__}:{named.__qualname__}"
    extra = tuple(map(as_metric, extra_metrics))
    plan = plan_run(_request(agent, dataset, options), load_settings(), extra)
    with open_store() as store:
        run = execute_plan(store, plan, function=function)
    remember(run, plan, function)
    return run


def submit(agent: str | None = None, dataset: Paths = (), **options: Unpack[RunOptions]) -> Run:
    """Start a run in the background. Poll it with `get_run`."""
    request = _request(agent, dataset, options)
    with open_store() as store:
        return background.submit(store, request, load_settings())


def get_run(reference: str = "latest", *, wait: bool = False) -> FullRun:
    """A run by its id, name or exported file: as it stands, or with `wait` once it has ended."""
    with open_store() as store:
        if wait:
            reference = background.wait(store, reference).id
        return load_run(Archive(store), reference, traces=True)


def cancel(reference: str) -> Run:
    with open_store() as store:
        return background.cancel(store, reference)


def _request(agent: str | None, dataset: Paths, options: RunOptions) -> RunRequest:
    datasets = [dataset] if isinstance(dataset, str | os.PathLike) else list(dataset)
    return parse_request({"agent": agent, "datasets": datasets, **options})
