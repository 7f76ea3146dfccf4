"""Runs from Python. Each function opens the store and reads `spanjury.yaml` as a command does."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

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
from spanjury_evaluator.present import notebook
from spanjury_evaluator.services.recheck import remember
from spanjury_evaluator.services.runs import background
from spanjury_evaluator.services.runs.exchange import load_run
from spanjury_evaluator.services.runs.planning import plan_run
from spanjury_evaluator.services.runs.tasks import execute_plan
from spanjury_evaluator.services.settings import load_settings
from spanjury_evaluator.storage.archive import Archive

if TYPE_CHECKING:
    import pandas

Function = Callable[..., Any]
File = str | os.PathLike[str]
Paths = File | Iterable[File]
Rows = Iterable[Mapping[str, Any] | Case]


class RunResult(FullRun):
    """A run with its results. As the value of a notebook's cell, it shows itself as a table."""

    @classmethod
    def of(cls, run: FullRun) -> "RunResult":
        return cls.model_construct(run.model_fields_set, **dict(run))

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each result: its status, answer, cause, cost, verdicts and metadata."""
        import pandas

        return pandas.DataFrame(notebook.rows(self))

    def _repr_html_(self) -> str:
        return notebook.as_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook saves this beside the HTML, and `repr` would hold every trace."""
        printer.text(f"<Run {self.id}: {self.summary.passed} of {self.summary.total} passed>")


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
    cassette: File | None
    record: bool
    name: str | None
    repeats: int
    concurrency: int | None
    timeout: float | None
    retries: int | None


def evaluate(
    agent: str | Function | None = None,
    dataset: "Paths | Rows | pandas.DataFrame" = (),
    *,
    extra_metrics: Iterable[Metric | Function] = (),
    **options: Unpack[RunOptions],
) -> RunResult:
    """Replay a dataset and return the stored run. It is files, a list of cases or a DataFrame."""
    function = None
    if callable(agent):
        named: Any = agent if hasattr(agent, "__qualname__") else type(agent)
        function, agent = agent, f"{named.__module__}:{named.__qualname__}"
    extra = tuple(map(as_metric, extra_metrics))
    paths, rows = _paths_or_rows(dataset)
    plan = plan_run(_request(agent, paths, options), load_settings(), extra, rows)
    with open_store() as store:
        run = RunResult.of(execute_plan(store, plan, function=function))
    remember(run, plan, function)
    return run


def submit(agent: str | None = None, dataset: Paths = (), **options: Unpack[RunOptions]) -> Run:
    """Start a run in the background. Poll it with `get_run`."""
    request = _request(agent, dataset, options)
    with open_store() as store:
        return background.submit(store, request, load_settings())


def get_run(reference: str = "latest", *, wait: bool = False) -> RunResult:
    """A run by its id, name or exported file: as it stands, or with `wait` once it has ended."""
    with open_store() as store:
        if wait:
            reference = background.wait(store, reference).id
        return RunResult.of(load_run(Archive(store), reference, traces=True))


def cancel(reference: str) -> Run:
    with open_store() as store:
        return background.cancel(store, reference)


def _paths_or_rows(dataset: Any) -> tuple[Paths, object]:
    if isinstance(dataset, str | os.PathLike):
        return dataset, None
    if hasattr(dataset, "columns"):
        return (), dataset
    items: list[Any] = [dataset] if isinstance(dataset, Mapping | Case) else list(dataset)
    are_paths = all(isinstance(item, str | os.PathLike) for item in items)
    # An empty list of cases must not fall back on the datasets in spanjury.yaml.
    return (items, None) if are_paths and (items or isinstance(dataset, tuple)) else ((), items)


def _request(agent: str | None, dataset: Paths, options: RunOptions) -> RunRequest:
    datasets = [dataset] if isinstance(dataset, str | os.PathLike) else list(dataset)
    return parse_request({"agent": agent, "datasets": datasets, **options})
