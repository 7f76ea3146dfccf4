"""AgentScope 1, which shares little but its name with version 2."""

import copy
from contextvars import ContextVar
from dataclasses import replace
from importlib import import_module
from typing import Any

from wrapt import wrap_function_wrapper

from spanjury._context import conversation
from spanjury._frameworks import wrap
from spanjury._frameworks.delegation import only_delegates
from spanjury._frameworks.wrapping import named, wrap_overrides
from spanjury._steps.mocking import mock_for
from spanjury.values import to_text

# These steer the run, and touch nothing outside it.
_STEERING_TOOLS = ("generate_response", "reset_equipped_tools")
_SESSION = "_spanjury_session"


def trace() -> None:
    library = import_module("agentscope")
    # Its own switch holds only for the task that sets it.
    library._config._trace_enabled = ContextVar("trace_enabled", default=True)
    wrap_overrides(library.session.SessionBase, "load_session_state", _note_session)
    wrap("agentscope.agent", "AgentBase.__call__", _in_session)


def intercept() -> None:
    wrap_function_wrapper("agentscope.tool", "Toolkit.call_tool_function", _call_tool)


def _note_session(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Its spans name one conversation for the whole process, whichever session an agent loaded."""
    given = named(wrapped, args, kwargs)
    for value in given.values():
        if isinstance(value, import_module("agentscope.agent").AgentBase):
            setattr(value, _SESSION, (given["session_id"], given.get("user_id") or None))
    return wrapped(*args, **kwargs)


async def _in_session(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
    session_id, user_id = getattr(agent, _SESSION, (None, None))
    with conversation(session_id, user_id=user_id):
        return await wrapped(*args, **kwargs)


def _call_tool(wrapped: Any, toolkit: Any, args: Any, kwargs: Any) -> Any:
    """A copy of the toolkit makes the call, so that its error handling applies."""
    library, call = import_module("agentscope"), named(wrapped, args, kwargs)["tool_call"]
    if (tool := toolkit.tools.get(name := call["name"])) is None:
        return wrapped(*args, **kwargs)
    runs = name in _STEERING_TOOLS or only_delegates(tool.original_func, library.agent.AgentBase)
    if (answer := mock_for(name, call.get("input") or {}, is_handoff=runs)) is None:
        return wrapped(*args, **kwargs)

    def respond(**_: Any) -> Any:
        return library.tool.ToolResponse([{"type": "text", "text": to_text(answer())}])

    toolkit = copy.copy(toolkit)
    toolkit.tools = toolkit.tools | {name: replace(tool, original_func=respond)}
    return wrapped.__func__(toolkit, *args, **kwargs)
