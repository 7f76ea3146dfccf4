"""Replay cases, score sessions and name the module that broke."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanjury_collector.errors import UserError
    from spanjury_evaluator.domain.case import Case
    from spanjury_evaluator.domain.run import CaseResult, FullRun, Run
    from spanjury_evaluator.domain.summary import Summary
    from spanjury_evaluator.domain.trace import EvalTrace
    from spanjury_evaluator.domain.verdict import Verdict
    from spanjury_evaluator.library import RunOptions, RunResult, cancel, evaluate, get_run, submit
    from spanjury_evaluator.metrics.verdict import Metric

__all__ = [
    "Case",
    "CaseResult",
    "EvalTrace",
    "FullRun",
    "Metric",
    "Run",
    "RunOptions",
    "RunResult",
    "Summary",
    "UserError",
    "Verdict",
    "cancel",
    "evaluate",
    "get_run",
    "submit",
]


def __getattr__(name: str) -> object:
    """Import on first use, so that a command pays only for the modules that it needs."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("spanjury_evaluator.library"), name)
