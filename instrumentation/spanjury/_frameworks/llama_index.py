"""LlamaIndex's conversations, tools and pauses. OpenInference's instrumentor traces it."""

from importlib import import_module
from typing import Any
from uuid import uuid4

from opentelemetry.trace import get_current_span

from spanjury._context import conversation
from spanjury._frameworks import wrap
from spanjury._frameworks.delegation import only_delegates
from spanjury._frameworks.pauses import current_pauses
from spanjury._frameworks.wrapping import named, respond_like, wrap_overrides
from spanjury._steps.mocking import mock_for

SCOPES = ("llama_index", "llamaindex")
ANSWERS_PAUSES = True

_AGENTS = "llama_index.core.agent.workflow"


def trace() -> None:
    for runner in ("AgentWorkflow", "BaseWorkflowAgent"):
        wrap(_AGENTS, f"{runner}.run", _in_session)
    wrap(_AGENTS, "AgentWorkflow.get_tools", _name_agent)
    wrap(_AGENTS, "BaseWorkflowAgent.get_tools", _name_agent)


def intercept() -> None:
    tool = import_module("llama_index.core.tools.types").BaseTool
    for method in ("__call__", "call", "acall"):
        wrap_overrides(tool, method, _call_tool)
    wrap("workflows", "Context.wait_for_event", _wait_for_event)
    wrap("workflows", "Context.send_event", _send_event)


def _in_session(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """A conversation is kept in a `Memory`, which has an id, or in a `Context`, which has none."""
    session_id = getattr(kwargs.get("memory"), "session_id", None)
    if session_id is None and (context := kwargs.get("ctx")) is not None:
        session_id = vars(context).setdefault("_spanjury_session", uuid4().hex)
    with conversation(session_id):  # the run's tasks start here
        return wrapped(*args, **kwargs)


def _name_agent(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
    """No span names the agent, but each step that calls a model or a tool asks for its tools."""
    name = named(wrapped, args, kwargs).get("agent_name") or runner.name
    get_current_span().set_attribute("gen_ai.agent.name", name)
    return wrapped(*args, **kwargs)


def _call_tool(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> Any:
    name, function = tool.metadata.name or type(tool).__name__, getattr(tool, "_real_fn", None)
    context = getattr(tool, "ctx_param_name", None)
    given = dict(zip(tool.metadata.get_parameters_dict()["properties"], args, strict=False))
    given |= {key: value for key, value in kwargs.items() if key != context}
    is_builtin = name == "handoff" and getattr(function, "__module__", "").startswith(_AGENTS)
    is_handoff = is_builtin or only_delegates(function, import_module("workflows").Workflow)
    if (answer := mock_for(name, given, function, is_handoff=is_handoff)) is None:
        return wrapped(*args, **kwargs)

    def respond() -> Any:
        response, output = answer(), import_module("llama_index.core.tools").ToolOutput
        return output(name, content=str(response), raw_input=given, raw_output=response)

    return respond_like(wrapped, respond)


def _wait_for_event(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    given = named(wrapped, args, kwargs)
    if (event := _response(given["event_type"], given.get("requirements") or {})) is not None:
        return respond_like(wrapped, lambda: event)
    return wrapped(*args, **kwargs)


def _send_event(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """The application has kept the paused run, and sends it the text of an `approve` turn."""
    given = named(wrapped, args, kwargs)
    if (event := _response(type(given["message"]), dict(given["message"].items()))) is not None:
        given["message"] = event
    return wrapped(**given)


def _response(kind: type, fields: dict[str, Any]) -> Any:
    """The case's answer as a person's response, if that is the kind of event."""
    pauses, human = current_pauses(), import_module("workflows.events").HumanResponseEvent
    if pauses is None or pauses.answer is None or not issubclass(kind, human):
        return None
    if isinstance(answer := pauses.take(), bool):
        answer = "yes" if answer else "no"
    return kind(**fields | (answer if isinstance(answer, dict) else {"response": answer}))
