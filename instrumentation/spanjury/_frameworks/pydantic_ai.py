"""pydantic-ai, which traces itself when asked to: its conversations, toolsets and approvals."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from typing import Any

from opentelemetry.trace import get_current_span

from spanjury._context import conversation
from spanjury._frameworks import wrap
from spanjury._frameworks.delegation import only_delegates
from spanjury._frameworks.pauses import Pauses, current_pauses
from spanjury._frameworks.shared_loop import run_on_shared_loop
from spanjury._frameworks.wrapping import named, respond_like, wrap_overrides
from spanjury._steps.mocking import mock_for
from spanjury.attributes import RESUME
from spanjury.values import to_json, to_text

SCOPES = ("pydantic-ai",)
ANSWERS_PAUSES = True

# These toolsets pass a call on to another one, or take the final answer.
_RUNNING_NO_TOOL = frozenset(
    ("WrapperToolset", "CombinedToolset", "DynamicToolset", "OutputToolset")
)


def trace() -> None:
    agent = import_module("pydantic_ai").Agent
    if not getattr(agent, "_instrument_default", False):
        agent.instrument_all()
    wrap("pydantic_ai", "Agent.iter", partial(_keeping_name, _in_session))


def intercept() -> None:
    wrap_overrides(import_module("pydantic_ai.toolsets").AbstractToolset, "call_tool", _call_tool)
    wrap("pydantic_ai", "Agent.iter", partial(_keeping_name, _answer))
    wrap("pydantic_ai.agent", "AbstractAgent.run_sync", partial(_keeping_name, _run_sync))


def _keeping_name(around: Any, wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
    """An agent with no name takes that of its caller's variable, which must not be one of ours."""
    if agent.name is None and kwargs.get("infer_name", True):
        agent._infer_name(inspect.currentframe())
    return around(wrapped, agent, named(wrapped, args, kwargs) | {"infer_name": False})


@asynccontextmanager
async def _in_session(wrapped: Any, _: Any, given: dict[str, Any]) -> AsyncIterator[Any]:
    """A delegate has a conversation of its own, which must not split its caller's."""
    async with wrapped(**given) as run:
        if approvals := getattr(given.get("deferred_tool_results"), "approvals", None):
            get_current_span().set_attribute(RESUME, to_json(next(iter(approvals.values()))))
        with conversation(getattr(run, "conversation_id", None), user_id=given.get("user_id")):
            yield run


def _run_sync(wrapped: Any, agent: Any, given: dict[str, Any]) -> Any:
    """Cases play on several threads, and the agent's one HTTP client can serve only one loop."""
    if current_pauses() is None or asyncio._get_running_loop():
        return wrapped(**given)
    return run_on_shared_loop(agent.run(**given))


def _call_tool(wrapped: Any, toolset: Any, args: Any, kwargs: Any) -> Any:
    if any(kind.__name__ in _RUNNING_NO_TOOL for kind in type(toolset).mro()):
        return wrapped(*args, **kwargs)
    name, arguments, context, _ = named(wrapped, args, kwargs).values()
    function = getattr(getattr(toolset, "tools", {}).get(name), "function", None)
    delegates = only_delegates(function, import_module("pydantic_ai.agent").AbstractAgent)
    if call := _models_call(context):  # a toolset around this one may have renamed the tool
        name, arguments = call.tool_name, call.args_as_dict()
    answer = mock_for(name, arguments, function, is_handoff=delegates)
    return wrapped(*args, **kwargs) if answer is None else respond_like(wrapped, answer)


def _models_call(context: Any) -> Any:
    calls = (call for it in reversed(context.messages) for call in getattr(it, "tool_calls", ()))
    return next((call for call in calls if call.tool_call_id == context.tool_call_id), None)


@asynccontextmanager
async def _answer(wrapped: Any, agent: Any, given: dict[str, Any]) -> AsyncIterator[Any]:
    pauses, key = current_pauses() or Pauses(), f"pydantic_ai {agent.name}"
    paused = pauses.held.pop(key, None)
    if pauses.answer is not None and (handler := _approval_handler()):
        others = given.get("capabilities") or ()
        given["capabilities"] = [*others, handler(partial(_decide, pauses))]
    if pauses.answer is not None and paused:
        results = _decide(pauses, None, paused.output)
        given |= {"user_prompt": None, "deferred_tool_results": results}
        if not (given.get("message_history") or given.get("conversation")):
            given["message_history"] = paused.all_messages()
    async with wrapped(**given) as run:
        yield run
    if run.result and getattr(run.result.output, "approvals", None):
        pauses.held[key] = run.result


def _approval_handler() -> Any:
    """It answers within the run. Older versions have none."""
    capabilities = getattr(import_module("pydantic_ai"), "capabilities", None)
    return getattr(capabilities, "HandleDeferredToolCalls", None)


def _decide(pauses: Pauses, _: object, requests: Any) -> Any:
    """An answer that is neither true nor false is the reason for a refusal."""
    if not requests.approvals:
        return None
    library, answer = import_module("pydantic_ai"), pauses.take()
    decision = answer if isinstance(answer, bool) else library.ToolDenied(to_text(answer))
    approvals = {call.tool_call_id: decision for call in requests.approvals}
    return library.DeferredToolResults(approvals=approvals)
