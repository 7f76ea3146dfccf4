"""Google ADK, which traces itself: its sessions, its dispatch of tools and its confirmations."""

import copy
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import wraps
from importlib import import_module
from typing import Any

from opentelemetry.context import get_current

from spanjury._context import conversation
from spanjury._frameworks import wrap
from spanjury._frameworks.pauses import Pauses, current_pauses
from spanjury._frameworks.wrapping import respond_like, stream_as_run, stream_in, wrap_overrides
from spanjury._steps.mocking import mock_for
from spanjury._steps.tools import stand_in
from spanjury.answers import field_of

SCOPES = ("gcp.vertex.agent", "google_adk")
ANSWERS_PAUSES = True

_CONFIRMATION = "adk_request_confirmation"
# These steer the run, and touch nothing outside it.
_STEERING_TOOLS = frozenset(
    (
        *("transfer_to_agent", "exit_loop", "finish_task", "set_model_response"),
        *("get_user_choice", "adk_request_input"),
        *("list_skills", "load_skill", "load_skill_resource", "unload_skill"),
    )
)


def trace() -> None:
    wrap("google.adk.runners", "Runner.run_async", _in_session)


def intercept() -> None:
    wrap_overrides(import_module("google.adk.tools.base_tool").BaseTool, "run_async", _run_tool)
    wrap("google.adk.runners", "Runner.run_async", _answer)


def _in_session(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
    """An agent that is a tool has a session of its own, which must not split the conversation."""
    events = wrapped(*args, **kwargs)
    replies = [
        part.function_response for part in field_of(kwargs.get("new_message"), "parts") or ()
    ]
    if answers := [it.response for it in replies if it and it.name == _CONFIRMATION]:
        events = stream_as_run(runner.app_name, events, answers[0])  # ADK's spans do not say so
    with conversation(kwargs.get("session_id"), user_id=kwargs.get("user_id")):
        return stream_in(get_current(), events)


def _run_tool(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> Any:
    function = getattr(tool, "func", None)
    answer = mock_for(tool.name, kwargs["args"], function, is_handoff=_is_handoff(tool))
    if answer is None:
        return wrapped(*args, **kwargs)
    if function is None or wrapped.__qualname__ != "FunctionTool.run_async":
        return respond_like(wrapped, answer)
    # A copy runs, so that it still checks the arguments and asks for confirmation.
    tool = copy.copy(tool)
    tool.func = wraps(function)(stand_in(function, answer))
    return wrapped.__func__(tool, *args, **kwargs)


def _is_handoff(tool: Any) -> bool:
    """An agent on another server would run its own tools for real."""
    kinds = {
        kind.__name__ for it in (tool, getattr(tool, "agent", None)) for kind in type(it).mro()
    }
    return tool.name in _STEERING_TOOLS or ("AgentTool" in kinds and "RemoteA2aAgent" not in kinds)


def _answer(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    pauses = current_pauses()
    return wrapped(*args, **kwargs) if pauses is None else _answering(wrapped, kwargs, pauses)


async def _answering(run: Any, given: dict[str, Any], pauses: Pauses) -> AsyncIterator[Any]:
    """The application does not hear of a confirmation that the case answers."""
    key = f"adk {given.get('session_id')}"
    while True:
        if (asked := pauses.held.pop(key, None)) and pauses.answer is not None:
            given = given | {"new_message": _confirmation(asked, pauses.take())}
        asked = pauses.held[key] = []
        async with aclosing(run(**given)) as events:
            async for event in events:
                calls = [call for call in event.get_function_calls() if call.name == _CONFIRMATION]
                asked += calls
                is_pause = calls or event.actions.requested_tool_confirmations
                if pauses.answer is None or not is_pause:
                    yield event
        if pauses.answer is None or not asked:
            return


def _confirmation(calls: list[Any], answer: Any) -> Any:
    types = import_module("google.genai.types")
    said: dict[str, Any] = {"confirmed": answer is True}
    if isinstance(answer, dict):
        said = answer if "confirmed" in answer else {"confirmed": True, "payload": answer}
    replies = [types.FunctionResponse(id=it.id, name=it.name, response=said) for it in calls]
    return types.Content(role="user", parts=[types.Part(function_response=it) for it in replies])
