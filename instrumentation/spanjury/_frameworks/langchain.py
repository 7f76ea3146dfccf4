"""LangChain: its tools, and the link between its instrumentor's spans and all others."""

import inspect
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import set_span_in_context

from spanjury._context import conversation, using
from spanjury._frameworks import wrap
from spanjury._steps.mocking import mock_for
from spanjury.mocks import declare_tool

SCOPES = ("langchain",)

_HANDOFF_NAME = re.compile(
    r"(^|_)(hand_?(off|over)|(transfer|delegate|route|switch|go|back|return|assign)_?to)|^to_",
    re.IGNORECASE,
)
_MODELS = "langchain_core.language_models.chat_models"
_TOOLS = "langchain_core.tools.base"


def trace() -> None:
    wrap("langchain_core.runnables.config", "_set_config_context", _enter_run)
    wrap("langgraph._internal._runnable", "_set_config_context", _enter_run)
    wrap(_MODELS, "BaseChatModel._generate_with_cache", _generate)
    wrap(_MODELS, "BaseChatModel._agenerate_with_cache", _generate_async)


def _context_of(manager: Any, run_id: Any) -> Context:
    """OpenInference never makes its spans current, so a model client's span would start a trace."""
    for handler in getattr(manager, "handlers", ()):
        if hasattr(handler, "get_span") and (span := handler.get_span(run_id)):
            return set_span_in_context(span)
    return get_current()


def _enter_run(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """This is called in a copy of the context, made for one step, so nothing is to be undone."""
    manager = args[0].get("callbacks")
    with conversation((args[0].get("configurable") or {}).get("thread_id")):
        context = _context_of(manager, getattr(manager, "parent_run_id", None))
    attach(context)
    return wrapped(*args, **kwargs)


def _generate(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    manager = kwargs.get("run_manager")
    with using(_context_of(manager, getattr(manager, "run_id", None))):
        return wrapped(*args, **kwargs)


async def _generate_async(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    manager = kwargs.get("run_manager")
    with using(_context_of(manager, getattr(manager, "run_id", None))):
        return await wrapped(*args, **kwargs)


def intercept() -> None:
    import_module(_TOOLS)  # a release without it must not count as intercepted
    wrap(_TOOLS, "BaseTool.__init__", _declare)
    wrap(_TOOLS, "BaseTool.run", _run)
    wrap(_TOOLS, "BaseTool.arun", _run)


def _declare(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> None:
    wrapped(*args, **kwargs)
    declare_tool(tool.name)


def _run(wrapped: Any, tool: Any, args: Any, kwargs: Any) -> Any:
    """A copy of the tool runs, so that validation, callbacks and error handling stay its own."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    given = _arguments(tool, args[0] if args else kwargs["tool_input"])
    answer = mock_for(tool.name, given, function, is_handoff=_is_handoff(tool, function))
    if answer is None:
        return wrapped(*args, **kwargs)

    def respond(*_: Any, **__: Any) -> Any:
        response = answer()
        if tool.response_format != "content_and_artifact":
            return response
        return response, None

    async def respond_async(*_: Any, **__: Any) -> Any:
        return respond()

    copy = tool.model_copy()
    vars(copy).update(_run=respond, _arun=respond_async)
    return wrapped.__func__(copy, *args, **kwargs)


def _arguments(tool: Any, given: Any) -> dict[str, Any]:
    """Those that the model chose, without the state and ids that LangGraph injects."""
    if isinstance(given, dict):
        injected = _injected(tool)
        return {name: value for name, value in given.items() if name not in injected}
    return {next(iter(tool.args), "input"): given}


def _injected(tool: Any) -> set[str]:
    if isinstance(tool.args_schema, dict):  # a JSON Schema, as an MCP tool has
        return {"runtime"} - set(tool.args)
    fields = import_module("langchain_core.utils.pydantic").get_fields
    every = {*fields(tool.get_input_schema()), *getattr(tool, "_injected_args_keys", ())}
    return every - set(fields(tool.tool_call_schema))


def _is_handoff(tool: Any, function: Callable[..., Any]) -> bool:
    """A name alone proves nothing: `transfer_to_savings` moves money, and may update the state."""
    if "__handoff_destination" in (tool.metadata or {}):  # langgraph-swarm and -supervisor
        return True
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not _HANDOFF_NAME.search(tool.name):
        return False
    keywords = [name for each in code.co_consts if isinstance(each, tuple) for name in each]
    return "Command" in (*code.co_names, *code.co_freevars) and "goto" in keywords
