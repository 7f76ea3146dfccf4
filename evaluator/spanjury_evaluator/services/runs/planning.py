"""From a request and the settings to the plan of a run. No agent is called."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from spanjury_collector.errors import UserError
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.domain.request import RunRequest
from spanjury_evaluator.domain.settings.agents import Setup
from spanjury_evaluator.domain.settings.file import FILE_NAME, Settings
from spanjury_evaluator.domain.text import did_you_mean, listing
from spanjury_evaluator.metrics.custom import load_metrics
from spanjury_evaluator.metrics.scopes import find_scope
from spanjury_evaluator.metrics.verdict import Metric

if TYPE_CHECKING:
    pass
from spanjury_evaluator.replay.plan import Plan

Option = TypeVar("Option")


def plan_run(request: RunRequest, settings: Settings, extra: tuple[Metric, ...] = ()) -> Plan:
    plan = resolve(request, settings, extra)
    request = plan.request
    if not request.datasets:
        raise UserError(f"give --dataset, or list the agent's datasets in {FILE_NAME}")
    loaded = load_cases(request.datasets)
    scope, biz_code = find_scope(request.scope or "FULL"), plan.setup.biz_code
    cases = [case for case in loaded if scope.includes(case)]
    if biz_code:
        cases = [case for case in cases if case.biz_code in (None, biz_code)]
    if not cases:
        business = f" and business code {biz_code}" if biz_code else ""
        raise UserError(f"none of the {len(loaded)} cases is in scope {request.scope}{business}")
    if request.recorded and (unnamed := [case.id for case in cases if not case.session_id]):
        raise UserError(f"--recorded needs a sessionId in each case; none in {listing(unnamed)}")
    return replace(plan, cases=tuple(cases))


def resolve(
    request: RunRequest, settings: Settings, extra: tuple[Metric, ...] = (), cwd: Path | None = None
) -> Plan:
    """A plan without its cases. The request's relative paths start at `cwd`."""
    cwd = cwd or Path.cwd()
    if request.recorded and request.repeats > 1:
        raise UserError("--repeats calls the agent again, so it cannot go with --recorded")
    name = request.agent
    if name is None and len(settings.agents) == 1 and not request.recorded:
        [name] = settings.agents
    if name is None and not request.recorded:
        raise UserError(f"give --agent: file.py:function, a URL or a name from {FILE_NAME}")
    setup = _setup(name, request, settings)
    folder = settings.folder if name in settings.agents else cwd
    scope = find_scope(request.scope or next(iter(setup.scopes), "FULL")).name
    filled = {
        "agent": name,
        "scope": scope,
        "mcp_proxies": request.mcp_proxies or setup.mcp_proxies,
        "metrics": request.metrics or setup.metrics,
        "datasets": request.datasets or tuple(folder / path for path in setup.datasets),
    }
    metrics = (*load_metrics(settings.metrics, settings.folder), *extra)
    plan = Plan(request.model_copy(update=filled), settings, setup, folder, metrics, cwd)
    plan.scorer(None)  # an unknown metric fails here
    return plan


def _setup(name: str | None, request: RunRequest, settings: Settings) -> Setup:
    if name is None or (":" in name and name not in settings.agents):
        if request.graph or request.variant:
            raise UserError(f"graphs and variants belong to an agent that {FILE_NAME} names")
        return Setup(target=name)
    if not settings.agents:
        raise UserError(f"cannot import {name!r}: write module:function or file.py:function")
    setup = agent = _choose("agent", name, settings.agents)
    if request.graph:
        setup = setup.overridden_by(_choose("graph", request.graph, agent.graphs))
    if request.variant:
        setup = setup.overridden_by(_choose("variant", request.variant, agent.variants))
    if not setup.target and not request.recorded:
        raise UserError(f"{FILE_NAME}: agents.{name} has no target")
    return setup


def _choose(kind: str, name: str, options: Mapping[str, Option]) -> Option:
    if name in options:
        return options[name]
    raise UserError(f"no {kind} {name!r}; {did_you_mean(name, options)}")
