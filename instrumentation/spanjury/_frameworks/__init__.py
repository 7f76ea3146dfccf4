"""One adapter for each agent framework, loaded once the agent imports that framework.

An adapter is a module of this package. All of its parts are optional:

- `trace()` turns on the framework's tracing and content, and puts its runs in `conversation(id)`.
- `intercept()` wraps the framework's dispatch of tools with `mock_for`, and answers its pauses
  from `current_pauses()`. It is called only where cases are played, never by `init`.
- `SCOPES` holds parts of the names of the tracers whose tool calls `intercept` sees. A tool span
  of any other tracer halts a mocked case as it starts.
- `ANSWERS_PAUSES = True` says that a case's `approve` reaches the framework.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

from spanjury._context import log

# Each adapter, and the module whose import loads it.
FRAMEWORKS = {
    "openai_agents": "agents",
    "langchain": "langchain_core",
    "langgraph": "langgraph.pregel",
    "adk": "google.adk",
    "agentscope": "agentscope",
    "pydantic_ai": "pydantic_ai",
    "crewai": "crewai",
    "llama_index": "llama_index.core",
}

intercepting: list[ModuleType] = []
# Adapters that did not find all that they wrap. Their tools halt, as those with no adapter do.
_outdated: set[str] = set()


def disabled_instrumentations() -> set[str]:
    names = os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").split(",")
    return {name.strip() for name in names}


@cache
def trace_frameworks() -> None:
    for name, module in FRAMEWORKS.items():
        if not disabled_instrumentations() & {name, "*"}:
            register_post_import_hook(partial(_call, name, "trace"), module)


@cache
def intercept_frameworks() -> None:
    for name, module in FRAMEWORKS.items():
        register_post_import_hook(partial(_call, name, "intercept"), module)


def _call(name: str, part: str, framework: ModuleType) -> None:
    if name == "openai_agents" and not hasattr(framework, "RunContextWrapper"):
        return  # many projects have an `agents` package of their own
    try:
        adapter = import_module(f"{__name__}.{name}")
        if hasattr(adapter, part):
            getattr(adapter, part)()
            if part == "intercept":
                intercepting.append(adapter)
    except Exception as error:
        log.warning("spanjury: could not %s this version of %s: %r", part, name, error)


def is_intercepted(scope: str) -> bool:
    """Whether an adapter sees the tool calls of this tracer before they run."""
    whole = (each for each in intercepting if each.__name__ not in _outdated)
    return any(part in scope for each in whole for part in getattr(each, "SCOPES", ()))


def answers_pauses() -> bool:
    intercept_frameworks()
    return any(getattr(each, "ANSWERS_PAUSES", False) for each in intercepting)


def wrap(module: str, name: str, wrapper: Callable[..., Any]) -> None:
    """Put `wrapper(wrapped, instance, args, kwargs)` around a function or `Class.method`.

    This waits for the module, so an adapter need not import parts that the agent does not use.
    """

    def patch(found: ModuleType) -> None:
        try:
            wrap_function_wrapper(found, name, wrapper)
        except AttributeError:
            _outdated.add(wrapper.__module__)
            log.warning("spanjury: this version of %s has no %s; upgrade both", module, name)

    register_post_import_hook(patch, module)
