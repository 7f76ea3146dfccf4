"""From a request and the settings to the plan of a run. No agent is called."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.files import cases_from, load_cases
from spanjury_evaluator.domain.request import RunRequest
from spanjury_evaluator.domain.settings.agents import Setup
from spanjury_evaluator.domain.settings.file import FILE_NAME, Settings
from spanjury_evaluator.domain.text import did_you_mean, listing
from spanjury_evaluator.metrics.custom import load_metrics
from spanjury_evaluator.metrics.scopes import find_scope
from spanjury_evaluator.metrics.verdict import Metric
from spanjury_evaluator.replay.plan import Plan

Option = TypeVar("Option")


def plan_run(
    request: RunRequest, settings: Settings, extra: tuple[Metric, ...] = (), rows: object = None
) -> Plan:
    """`rows` are cases that the caller holds, in place of the request's files."""
    plan = resolve(request, settings, extra)
    request = plan.request
    if not request.datasets and rows is None:
        raise UserError("give --dataset, or list the agent's datasets in {file}", file=FILE_NAME)
    notices: list[Phrase] = []
    loaded = load_cases(request.datasets, notices) if rows is None else cases_from(rows, notices)
    for notice in notices:
        logging.getLogger(__name__).warning("notice: %s", notice)
    scope, biz_code = find_scope(request.scope or "FULL"), plan.setup.biz_code
    cases = [case for case in loaded if scope.includes(case)]
    if biz_code:
        cases = [case for case in cases if case.biz_code in (None, biz_code)]
    if not cases:
        business = Phrase(" and business code {biz_code}", biz_code=biz_code) if biz_code else ""
        raise UserError(
            "none of the {count} cases is in scope {scope}{business}",
            count=len(loaded),
            scope=request.scope,
            business=business,
        )
    if request.recorded and (unnamed := [case.id for case in cases if not case.session_id]):
        raise UserError(
            "--recorded needs a sessionId in each case; none in {unnamed}", unnamed=listing(unnamed)
        )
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
        raise UserError(
            "give --agent: file.py:function, a URL or a name from {file}", file=FILE_NAME
        )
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
            raise UserError(
                "graphs and variants belong to an agent that {file} names", file=FILE_NAME
            )
        return Setup(target=name)
    if not settings.agents:
        raise UserError(
            "cannot import {name!r}: write module:function or file.py:function", name=name
        )
    setup = agent = _choose(Phrase("agent"), name, settings.agents)
    if request.graph:
        setup = setup.overridden_by(_choose(Phrase("graph"), request.graph, agent.graphs))
    if request.variant:
        setup = setup.overridden_by(_choose(Phrase("variant"), request.variant, agent.variants))
    if not setup.target and not request.recorded:
        raise UserError("{file}: agents.{name} has no target", file=FILE_NAME, name=name)
    return setup


def _choose(kind: Phrase, name: str, options: Mapping[str, Option]) -> Option:
    if name in options:
        return options[name]
    raise UserError(
        "no {kind} {name!r}; {hint}", kind=kind, name=name, hint=did_you_mean(name, options)
    )
