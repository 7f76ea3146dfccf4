"""The OpenAI Agents SDK: its runs, its dispatch of tools and its approvals."""

import asyncio
import copy
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from typing import Any

from opentelemetry.trace import get_current_span

from spanjury._context import conversation, using
from spanjury._export.pipeline import pipeline
from spanjury._frameworks import wrap
from spanjury._frameworks.openai_agents_spans import Run, Spans, fail
from spanjury._frameworks.pauses import Pauses, current_pauses
from spanjury._frameworks.shared_loop import run_on_shared_loop
from spanjury._steps.mocking import mock_for
from spanjury.answers import field_of
from spanjury.mocks import declare_tool, halt_unless_passed
from spanjury.values import to_text

SCOPES = ("openai_agents",)
ANSWERS_PAUSES = True

_DISPATCH = "agents.run_internal.tool_execution", "_invoke_function_tool_with_metadata"
_HANDLE_FAILURE = "maybe_invoke_function_tool_failure_error_function"
_LOCAL_TOOLS = ("ComputerTool", "LocalShellTool", "ShellTool", "ApplyPatchTool", "CustomTool")
_PAUSED = "openai_agents"


def trace() -> None:
    wrap("agents.tracing.provider", "DefaultTraceProvider.create_trace", _create)
    wrap("agents.tracing.provider", "DefaultTraceProvider.create_span", _create)
    wrap("agents.run", "AgentRunner.run", _run)
    wrap("agents.run", "AgentRunner.run_streamed", _run_streamed)
    if hasattr(import_module("agents.tool"), _HANDLE_FAILURE):
        wrap("agents.tool", _HANDLE_FAILURE, _note_failure)


def intercept() -> None:
    wrap("agents.tool", "FunctionTool.__post_init__", _declare)
    if hasattr(sys.modules.get(_DISPATCH[0]), _DISPATCH[1]):
        wrap(*_DISPATCH, _dispatch)
        wrap("agents.run_internal.tool_actions", "with_tool_function_span", _halt)
    else:
        wrap("agents.agent", "AgentBase.get_all_tools", _list_tools)
    wrap("agents.run", "AgentRunner.run", _answer)
    wrap("agents.run", "AgentRunner.run_streamed", _answer_streamed)
    wrap("agents.run", "AgentRunner.run_sync", _run_on_one_loop)


@cache
def _processor() -> Any:
    base = import_module("agents").TracingProcessor
    return type("Spanjury", (Spans, base), {"__module__": __name__})()


@cache
def _private_provider() -> Any:
    """Its traces go to Spanjury alone: not to OpenAI, nor to the application's processors."""
    provider = import_module("agents.tracing.provider").DefaultTraceProvider()
    provider.set_processors([_processor()])
    provider.set_disabled(False)
    return provider


def _create(wrapped: Any, provider: Any, args: Any, kwargs: Any) -> Any:
    """The application's processors and switches stay as it set them, and we are traced anyway."""
    if provider is _private_provider():
        return wrapped(*args, **kwargs)
    if not pipeline().redirects:  # an evaluation's traffic is uploaded nowhere
        homes = [type(each).__module__ for each in provider._multi_processor._processors]
        if not any(
            home.startswith(("spanjury", "openinference", "opentelemetry")) for home in homes
        ):
            provider.register_processor(_processor())
        if (made := wrapped(*args, **kwargs)).trace_id != "no-op":
            return made
    elif "disabled" in kwargs:  # an evaluation needs even a run that asks not to be traced
        kwargs = kwargs | {"disabled": False}
    return getattr(_private_provider(), wrapped.__name__)(*args, **kwargs)


def _named(args: Any, kwargs: Any) -> dict[str, Any]:
    return dict(zip(("starting_agent", "input"), args, strict=False), **kwargs)


@contextmanager
def _traced_run(given: dict[str, Any]) -> Iterator[Run]:
    ids = (
        field_of(given.get("run_config"), "group_id"),
        field_of(given.get("session"), "session_id"),
        given.get("conversation_id"),
    )
    with conversation(next(filter(None, ids), None)):
        run = Run.start(given["starting_agent"].name, given["input"])
        try:
            with using(run.context):
                yield run
        except BaseException as error:
            run.end(None, error)
            raise


async def _run(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    with _traced_run(_named(args, kwargs)) as run:
        result = await wrapped(*args, **kwargs)
    run.end(result)
    return result


def _run_streamed(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    with _traced_run(_named(args, kwargs)) as run:
        result = wrapped(*args, **kwargs)
    task = getattr(result, "run_loop_task", None) or result._run_impl_task
    task.add_done_callback(
        lambda _: run.end(result, None if task.cancelled() else task.exception())
    )
    return result


def _note_failure(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """The SDK keeps the reason out of its traces, since those go to OpenAI."""
    error, config = kwargs["error"], getattr(kwargs["context"], "run_config", None)
    if getattr(config, "trace_include_sensitive_data", True):
        fail(get_current_span(), f"{type(error).__name__}: {error}", type(error).__name__)
    return wrapped(*args, **kwargs)


def _declare(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> None:
    wrapped(*args, **kwargs)
    declare_tool(tool.name)


def _dispatch(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    return wrapped(*args, **kwargs | {"function_tool": _mockable(kwargs["function_tool"])})


async def _list_tools(wrapped: Any, _: Any, args: Any, kwargs: Any) -> list[Any]:
    """Older releases have no one point of dispatch, so the model is offered mockable copies."""
    tools = await wrapped(*args, **kwargs)
    for tool in tools:
        if type(tool).__name__ in _LOCAL_TOOLS:
            halt_unless_passed(tool.name)
    return [_mockable(tool) if hasattr(tool, "params_json_schema") else tool for tool in tools]


def _mockable(tool: Any) -> Any:
    function, sdk = getattr(tool, "__wrapped__", None), import_module("agents.tool")

    @wraps(tool.on_invoke_tool, updated=())  # the SDK reads the type of context from its signature
    async def invoke(context: Any, arguments: str) -> Any:
        try:
            given = dict(json.loads(arguments or "{}"))
        except (ValueError, TypeError):
            given = {"input": arguments}
        is_agent = getattr(tool, "_is_agent_tool", False)
        if (answer := mock_for(tool.name, given, function, is_handoff=is_agent)) is None:
            return await tool.on_invoke_tool(context, arguments)
        try:
            return answer() if function else to_text(answer())
        except Exception as error:
            if (handle := getattr(sdk, _HANDLE_FAILURE, None)) is None:
                return sdk.default_tool_error_function(context, error)
            if (told := await handle(function_tool=tool, context=context, error=error)) is None:
                raise
            return told

    stand_in = copy.copy(tool)
    stand_in.on_invoke_tool = invoke
    return stand_in


def _halt(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """No mock can replace a shell, a computer or a patch."""
    halt_unless_passed(kwargs["tool_name"])
    return wrapped(*args, **kwargs)


def _run_on_one_loop(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
    """Cases play in several threads, and the SDK's client fails if their loops all use it."""
    if current_pauses() is None or asyncio._get_running_loop():
        return wrapped(*args, **kwargs)
    return run_on_shared_loop(runner.run(*args, **kwargs))


async def _answer(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    if (pauses := current_pauses()) is None:
        return await wrapped(*args, **kwargs)
    given = _named(args, kwargs)
    with Pauses().active():  # an agent that is a tool hands its pauses up to this run
        while True:
            result = await wrapped(**_resumed(given, pauses))
            pauses.held[_PAUSED] = result
            if pauses.answer is None or not getattr(result, "interruptions", None):
                return result


def _answer_streamed(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    if (pauses := current_pauses()) is None:
        return wrapped(*args, **kwargs)
    given = _resumed(_named(args, kwargs), pauses)
    with Pauses().active():
        result = pauses.held[_PAUSED] = wrapped(**given)
    return result


def _resumed(given: dict[str, Any], pauses: Pauses) -> dict[str, Any]:
    """The run's arguments, with a paused run's state in place of the message."""
    paused: Any = pauses.held.get(_PAUSED)
    if pauses.answer is None or not getattr(paused, "interruptions", None):
        return given
    state, answer = paused.to_state(), pauses.take()
    for call in paused.interruptions:
        if answer is True:
            state.approve(call)
        else:  # any other answer is the reason for a refusal
            state.reject(call, rejection_message=None if answer is False else to_text(answer))
    return given | {"input": state, "context": None}
