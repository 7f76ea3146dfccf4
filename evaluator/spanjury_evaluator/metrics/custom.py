"""The user's own metrics: the `metrics:` section of `spanjury.yaml`."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanjury_collector.errors import UserError
from spanjury_evaluator.domain.settings.metrics import MetricSettings
from spanjury_evaluator.metrics.verdict import Metric
from spanjury_evaluator.system.targets import load_target


def load_metrics(entries: Iterable[MetricSettings], folder: Path) -> list[Metric]:
    """The metrics that the entries name. Files and modules are looked for in `folder`."""
    return [_load(entry, folder) for entry in entries]


def _load(entry: MetricSettings, folder: Path) -> Metric:
    if entry.python is None:
        from spanjury_evaluator.metrics.judged import prompt_metric

        metric = prompt_metric(entry.name or "", entry.prompt or "")
    else:
        metric = as_metric(load_target(entry.python, folder))
    return replace(
        metric,
        name=entry.name or metric.name,
        description=entry.description or metric.description,
        module=entry.module or metric.module,
        advisory=entry.advisory or metric.advisory,
    )


def as_metric(given: Metric | Callable[..., Any]) -> Metric:
    """A Metric as it is, or one made of a function `(case, trace)` and its docstring."""
    score = given.score if isinstance(given, Metric) else given
    name = getattr(given, "name", None) or getattr(given, "__name__", type(given).__name__)
    if not callable(score) or inspect.isclass(score) or inspect.iscoroutinefunction(score):
        raise UserError(
            "The metric {name!r} must be a Metric or a plain function (case, trace).", name=name
        )
    try:
        inspect.signature(score).bind("case", "trace")
    except TypeError:
        raise UserError(
            "The metric {name!r} must take two arguments: case and trace.", name=name
        ) from None
    return given if isinstance(given, Metric) else Metric(name, score, inspect.getdoc(score) or "")
