"""CrewAI's runs, agents, tools, searches and pauses. A client's instrumentor records model calls.

CrewAI's own tracing makes spans after the fact, for its hosted service, so nothing that an agent
calls can join them. OpenInference's misses coworkers, and the tools of models that call by text.
"""

from dataclasses import replace
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from opentelemetry.trace import get_current_span

from spanjury._context import conversation
from spanjury._frameworks import wrap
from spanjury._frameworks.pauses import current_pauses
from spanjury._frameworks.wrapping import (
    in_step,
    named,
    respond_like,
    wrap_if_present,
    wrap_overrides,
)
from spanjury._steps import kinds
from spanjury._steps.kinds import Attributes, Kind
from spanjury._steps.mocking import mock_for
from spanjury.answers import field_of
from spanjury.attributes import PAUSE, RESUME
from spanjury.values import to_json, to_text

SCOPES = ("crewai",)
ANSWERS_PAUSES = True

_PAUSED = "crewai"
# These steer the run, and touch nothing outside it.
_STEERING_TOOLS = ("delegate_work_to_coworker", "ask_question_to_coworker", "read_saved_result")


def _is_pause(result: object) -> bool:
    return type(result).__name__ == "HumanFeedbackPending"


def _outcome(result: Any) -> Attributes:
    if not _is_pause(result):
        return kinds.TURN.read_result(result.raw if hasattr(result, "raw") else result)
    if result.context.method_name == "approve_tool_call":
        return {}  # the tool's span has the pause
    return {PAUSE: f"{result.context.message} {to_text(result.context.method_output)}"}


_RUN = Kind(
    "invoke_workflow",
    {kinds.OPERATION: "invoke_workflow"},
    kinds.TURN.read_input,
    _outcome,
    name_key="gen_ai.workflow.name",
)
_RESUMED_RUN = replace(_RUN, read_input=lambda answer: {RESUME: to_json(answer)})
_AGENT = replace(kinds.TURN, read_result=_outcome)
_PAUSED_TOOL = replace(kinds.TOOL, read_result=lambda notice: {PAUSE: to_text(notice)})


def trace() -> None:
    wrap_if_present("crewai", "Crew.kickoff", _run)
    wrap_if_present("crewai", "Crew.akickoff", _run)
    wrap_if_present("crewai", "Flow.kickoff_async", _run)
    wrap_if_present("crewai", "Flow.resume_async", _resume)
    for method in ("execute_task", "aexecute_task", "kickoff", "kickoff_async"):
        wrap_if_present("crewai", f"Agent.{method}", _work)
    for method in ("query", "aquery"):
        wrap_if_present("crewai", f"Knowledge.{method}", _search)
    _wrap_tools(_trace_tool)


def intercept() -> None:
    _wrap_tools(_mock_tool)
    wrap_if_present("crewai", "Flow._resolve_feedback_provider", _answering_provider)
    wrap_if_present("crewai", "Flow.kickoff", _resume_held)
    wrap_if_present("crewai", "Flow.handle_turn", _resume_held)
    for method in ("_prompt_input", "_prompt_input_async"):
        wrap_if_present(
            "crewai.core.providers.human_input", f"SyncHumanInputProvider.{method}", _review
        )


def _run(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
    if any(kind.__name__ == "AgentExecutor" for kind in type(runner).__mro__):
        return wrapped(*args, **kwargs)  # an agent's own loop is a flow too
    inputs = named(wrapped, args, kwargs).get("inputs") or {}
    said = getattr(runner, "_pending_user_message", None)
    is_flow = isinstance(runner, import_module("crewai").Flow)
    with conversation((inputs.get("id") or runner.flow_id or None) if is_flow else None):
        call = partial(wrapped, *args, **kwargs)
        return in_step(_RUN, runner.name or type(runner).__name__, said or inputs or None, call)


def _resume(wrapped: Any, flow: Any, args: Any, kwargs: Any) -> Any:
    answer = named(wrapped, args, kwargs).get("feedback", "")
    with conversation(flow.flow_id or None):
        call = partial(wrapped, *args, **kwargs)
        return in_step(_RESUMED_RUN, flow.name or type(flow).__name__, answer, call)


def _work(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
    given = named(wrapped, args, kwargs)
    asked = field_of(given.get("task"), "description") or given.get("messages")
    return in_step(_AGENT, agent.role.strip(), {"input": asked}, partial(wrapped, *args, **kwargs))


def _search(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    query = {"query": named(wrapped, args, kwargs)["query"]}
    return in_step(kinds.RETRIEVAL, None, query, partial(wrapped, *args, **kwargs))


def _wrap_tools(wrapper: Any) -> None:
    """A model that calls tools natively reaches `run`, and one that writes them out `invoke`."""
    for method in ("run", "arun"):
        wrap_overrides(import_module("crewai.tools").BaseTool, method, wrapper)
    for method in ("invoke", "ainvoke"):
        wrap("crewai.tools.structured_tool", f"CrewStructuredTool.{method}", wrapper)


def _read_call(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> tuple[str, dict[str, Any]]:
    """The tool's name as the model sees it, and the arguments."""
    name = import_module("crewai.utilities.string_utils").sanitize_tool_name(tool.name)
    if wrapped.__name__.endswith("run"):
        fields = getattr(tool.args_schema, "model_fields", ())
        return name, dict(zip(fields, args, strict=False), **kwargs)
    given = named(wrapped, args, kwargs)["input"]
    return name, dict(given) if isinstance(given, dict) else {"input": given}


def _asks_first(tool: Any) -> bool:
    """CrewAI puts this in the place of a tool that needs approval."""
    return type(getattr(tool, "_original_tool", None) or tool).__name__ == "_ApprovalStandIn"


def _trace_tool(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> Any:
    kind = _PAUSED_TOOL if _asks_first(tool) else kinds.TOOL
    name, given = _read_call(wrapped, tool, args, kwargs)
    outer = get_current_span()  # the same call, if the application has turned on OpenInference
    if kind is _PAUSED_TOOL and field_of(field_of(outer, "attributes"), "tool.name") == tool.name:
        outer.set_attribute(PAUSE, f"Approve {name}({to_json(given)})?")
    return in_step(kind, name, given, partial(wrapped, *args, **kwargs))


def _mock_tool(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> Any:
    if _asks_first(tool):
        return wrapped(*args, **kwargs)
    name, given = _read_call(wrapped, tool, args, kwargs)
    function = getattr(tool, "func", None) or tool._run
    answer = mock_for(name, given, function, is_handoff=name in _STEERING_TOOLS)
    return wrapped(*args, **kwargs) if answer is None else respond_like(wrapped, answer)


def _feedback(yes: str, no: str) -> str | None:
    """The case's answer in the words that CrewAI expects, if this turn has one."""
    if (pauses := current_pauses()) is None or pauses.answer is None:
        return None
    answer = pauses.take()
    return yes if answer is True else no if answer is False else to_text(answer)


def _answering_provider(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    if (feedback := _feedback("approve", "reject")) is None:
        return wrapped(*args, **kwargs)
    return SimpleNamespace(request_feedback=lambda *_: feedback)


def _resume_held(wrapped: Any, flow: Any, args: Any, kwargs: Any) -> Any:
    if (pauses := current_pauses()) is None:
        return wrapped(*args, **kwargs)
    paused = pauses.held.pop(_PAUSED, None)
    feedback = None if paused is None else _feedback("approve", "reject")
    if feedback is None:
        result = wrapped(*args, **kwargs)
    else:
        flow = type(paused).from_pending(paused.flow_id, paused.persistence)
        result = flow.resume(feedback)
    if _is_pause(result):
        pauses.held[_PAUSED] = flow
    return result


def _review(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """A task with `human_input` asks again after each revision, until the feedback is empty."""
    pauses = current_pauses()
    was_answered = pauses is not None and pauses.was_answered
    if (feedback := _feedback("", "I reject this.")) is None:
        return wrapped(*args, **kwargs)
    return respond_like(wrapped, lambda: "" if was_answered else feedback)
