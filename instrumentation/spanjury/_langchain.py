"""Hear of a LangChain tool before it runs. OpenInference marks a tool's span only as it ends."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

from wrapt import register_post_import_hook


@cache
def before_each_tool(check: Callable[[str], None]) -> None:
    """Have `check` called with the tool's name, once the agent uses LangChain."""

    def add_handler(hooks: Any) -> None:
        handler: Any = import_module("langchain_core.callbacks").BaseCallbackHandler

        class ToolWatcher(handler):  # type: ignore[misc]
            run_inline = ignore_llm = ignore_chat_model = ignore_chain = True

            def on_tool_start(self, serialized: dict[str, Any], *_: Any, **__: Any) -> None:
                check(serialized["name"])

        watcher = ToolWatcher()
        everywhere = ContextVar("spanjury.langchain", default=watcher)
        hooks.register_configure_hook(everywhere, inheritable=True)

    register_post_import_hook(add_handler, "langchain_core.tracers.context")
