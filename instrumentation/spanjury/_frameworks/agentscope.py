"""AgentScope 2, which traces itself when asked to: its sessions, teams, tools and confirmations."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from opentelemetry.context import get_current

from spanjury._context import conversation
from spanjury._frameworks import agentscope_1, wrap
from spanjury._frameworks.delegation import only_delegates
from spanjury._frameworks.pauses import Pauses, current_pauses
from spanjury._frameworks.wrapping import (
    in_step,
    named,
    respond_like,
    stream_as_run,
    stream_in,
    wrap_if_present,
    wrap_overrides,
)
from spanjury._steps import kinds
from spanjury._steps.mocking import mock_for
from spanjury.values import to_text

SCOPES = ("agentscope",)
ANSWERS_PAUSES = True

# These steer the run, and touch nothing outside it.
_STEERING_TOOLS = frozenset(
    (
        *("GenerateStructuredOutput", "CompressContext", "reset_tools", "Skill"),
        *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
    )
)
_SEARCH = replace(
    kinds.RETRIEVAL,
    read_result=lambda results: kinds.RETRIEVAL.read_result(
        [{"id": it.chunk.source, "content": it.chunk.content, "score": it.score} for it in results]
    ),
)


def _is_version_1() -> bool:
    return hasattr(import_module("agentscope"), "init")


def trace() -> None:
    if _is_version_1():
        agentscope_1.trace()
        return
    wrap("agentscope.agent", "Agent.__init__", _add_tracing)
    wrap("agentscope.agent", "Agent._reply", _in_session)
    wrap_if_present("agentscope.pipeline", "TeamPipeline.reply_stream", _team_reply)
    wrap_if_present("agentscope.rag", "KnowledgeBase.search", _search)


def intercept() -> None:
    if _is_version_1():
        agentscope_1.intercept()
        return
    wrap_overrides(import_module("agentscope.tool").ToolBase, "__call__", _call_tool)
    wrap("agentscope.agent", "Agent._reply", _answer)
    wrap_if_present("agentscope.pipeline", "TeamPipeline.reply_stream", _answer)


def _add_tracing(wrapped: Any, _: Any, args: Any, kwargs: Any) -> None:
    tracing = import_module("agentscope.middleware").TracingMiddleware
    given = named(wrapped, args, kwargs)
    others = given.get("middlewares") or ()
    if not any(isinstance(middleware, tracing) for middleware in others):
        given["middlewares"] = [tracing(), *others]
    wrapped(**given)


def _in_session(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
    """Each agent has a session of its own, and the conversation is that of the first."""
    with conversation(agent.state.session_id):
        return stream_in(get_current(), wrapped(*args, **kwargs))


def _team_reply(wrapped: Any, team: Any, args: Any, kwargs: Any) -> Any:
    """A team has no span, so each reply within it would be a trace and a turn of its own."""
    results = getattr(named(wrapped, args, kwargs).get("inputs"), "confirm_results", None)
    answer = all(result.confirmed for result in results) if results else None
    with conversation(team.leader.state.session_id):
        events = stream_as_run(team.leader.name, wrapped(*args, **kwargs), answer)
        return stream_in(get_current(), events)


def _search(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    queries = named(wrapped, args, kwargs)["queries"]
    return in_step(_SEARCH, None, {"query": queries}, partial(wrapped, *args, **kwargs))


def _call_tool(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> Any:
    arguments = {name: value for name, value in kwargs.items() if name != "_agent_state"}
    delegates = only_delegates(
        getattr(tool, "_func", None), import_module("agentscope.agent").Agent
    )
    answer = mock_for(tool.name, arguments, is_handoff=delegates or tool.name in _STEERING_TOOLS)
    if answer is None:
        return wrapped(*args, **kwargs)
    chunk = import_module("agentscope.tool").ToolChunk
    block = import_module("agentscope.message").TextBlock
    return respond_like(wrapped, lambda: chunk(content=[block(text=to_text(answer()))]))


def _answer(wrapped: Any, replier: Any, args: Any, kwargs: Any) -> Any:
    if (pauses := current_pauses()) is None:
        return wrapped(*args, **kwargs)
    agent = getattr(replier, "leader", replier)
    key = f"agentscope {agent.name} {agent.state.session_id}"
    return _answering(wrapped, named(wrapped, args, kwargs), pauses, key)


async def _answering(
    reply: Any, given: dict[str, Any], pauses: Pauses, key: str
) -> AsyncIterator[Any]:
    """The application does not hear of a confirmation that the case answers."""
    events, message = import_module("agentscope.event"), import_module("agentscope.message").Msg
    while True:
        if (asked := pauses.held.pop(key, None)) and pauses.answer is not None:
            given = {"inputs": _confirmation(asked, pauses.take())}
        asked = []
        async with aclosing(reply(**given)) as stream:
            async for event in stream:
                if is_pause := isinstance(event, events.RequireUserConfirmEvent):
                    asked.append(event)
                if asked:
                    pauses.held[key] = asked
                if pauses.answer is None or not (
                    is_pause or (asked and isinstance(event, message))
                ):
                    yield event
        if pauses.answer is None or not asked:
            return


def _confirmation(asked: list[Any], answer: Any) -> Any:
    events, reply_id = import_module("agentscope.event"), asked[0].reply_id
    calls = [call for event in asked if event.reply_id == reply_id for call in event.tool_calls]
    results = [events.ConfirmResult(confirmed=answer is True, tool_call=call) for call in calls]
    return events.UserConfirmResultEvent(reply_id=reply_id, confirm_results=results)
