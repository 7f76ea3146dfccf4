"""Start a run. Only agents that spanjury.yaml names can be started, so no page runs other code."""

import os

import streamlit as st

from spanjury_collector.errors import UserError
from spanjury_dashboard import data
from spanjury_dashboard.ui.language import _, local, word
from spanjury_dashboard.ui.links import href
from spanjury_dashboard.ui.views import go, notice, show
from spanjury_dashboard.ui.widgets import select
from spanjury_evaluator.domain.request import RunRequest
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.present.names import by_module, scope_titles
from spanjury_evaluator.services.runs.background import submit
from spanjury_evaluator.services.runs.planning import plan_run, resolve
from spanjury_evaluator.services.settings import load_settings


def draw() -> None:
    settings = load_settings()
    if not settings.agents:
        show("start.no_agents")
        return
    show("frame.heading", title=word("start"))
    choices, preview = st.columns([1, 2.2], gap="medium")
    with choices:
        request = _request(settings)
        action = st.container()
    try:
        plan = plan_run(request, settings)
        with preview:
            show(
                "start.plan",
                cases=plan.cases,
                datasets=[os.path.relpath(path, settings.folder) for path in plan.datasets],
                groups=by_module([metric.name for metric in plan.metrics]),
                judged=[metric.name for metric in plan.metrics if metric.by == "judge"],
                judge=settings.judge.model,
            )
        if action.button(_("Start the run"), type="primary", width="stretch"):
            go(href("/run", id=_submit(request.model_dump_json())))
    except UserError as error:
        with preview:
            notice(error.phrase)


@st.cache_resource(ttl=3, show_spinner=False)
def _submit(request: str) -> str:
    """Remembered for a moment, so that a double click starts one run."""
    return submit(data.store(), RunRequest.model_validate_json(request), load_settings()).id


def _request(settings: Settings) -> RunRequest:
    names = {name: name for name in settings.agents}
    name = select("agent", _("Agent"), names, next(iter(names)))
    agent = settings.agents[name or ""]
    graph, variant = (
        select(kind, label, {"": _("Default")} | {name: name for name in options}, "") or None
        if options
        else None
        for kind, label, options in (
            ("graph", _("Graph"), agent.graphs),
            ("variant", _("Variant"), agent.variants),
        )
    )
    request = RunRequest(agent=name, graph=graph, variant=variant)
    usual = resolve(request, settings).request.scope
    scope = select(
        "scope", _("Scope"), {name: local(words) for name, words in scope_titles().items()}, usual
    )
    repeats = st.number_input(_("Repeats"), 1, 100)
    title = st.text_input(_("Name (optional)")).strip() or None
    return request.model_copy(update={"scope": scope, "repeats": repeats, "name": title})
