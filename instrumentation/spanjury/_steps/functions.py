"""Mocks for any function, named by its import path: `shop.api:pay` or `shop.api.pay`.

A function's code is replaced in place. That reaches every reference to it: one made with
`from shop.api import pay`, a table of tools, a bound method or a framework's wrapper.
"""

import inspect
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from wrapt import register_post_import_hook

from spanjury._steps import kinds
from spanjury._steps.calls import traced
from spanjury._steps.mocking import answer_for
from spanjury._steps.step import Step
from spanjury._steps.tools import Parameters, stand_in
from spanjury.attributes import MOCKED
from spanjury.mocks import ANY_TOOL, declare_tool, is_inner, mockable_tools
from spanjury.values import is_own_code

_DISPATCH = "the dispatcher"
_CALL = f"[{_DISPATCH!r}][0](args, kwargs)"
_FLAVOURS: tuple[tuple[Callable[[Any], bool], str, str], ...] = (
    (inspect.isasyncgenfunction, "async def", f"async for chunk in {_CALL}: yield chunk"),
    (inspect.isgeneratorfunction, "def", f"return (yield from {_CALL})"),
    (inspect.iscoroutinefunction, "async def", f"return await {_CALL}"),
    (callable, "def", f"return {_CALL}"),
)
# Called by a tool that runs for real, a function is a part of that call, and not one more.
_INNER = kinds.Kind("call", {}, kinds.TOOL.read_input, kinds.TOOL.read_result)

_paths: dict[FunctionType, str] = {}
_lock = threading.RLock()


class NoFunction(Exception):
    """A mock's import path leads to no function that can be replaced."""


def replace_functions(names: Iterable[str]) -> None:
    """Make the functions of these names mockable, for as long as the process runs.

    A bare name is a framework's tool. If the application has a function of that name, it may call
    that itself, unseen by the framework, so the function is replaced too.
    """
    with _lock:
        tools = mockable_tools()
        for name in sorted(set(names) - tools):
            if ":" not in name and "." not in name:
                for function in _own_functions(name) - _paths.keys():
                    _replace(function, name)
            elif found := _find(name, may_be_a_tool=ANY_TOOL in tools and ":" not in name):
                other = _paths.get(found, name)
                if other != name and other != found.__name__:
                    raise NoFunction(f"{name} and {other} are one function; write it one way")
                _replace(found, name)
                declare_tool(name)


def replaced_functions() -> list[tuple[str, str, str]]:
    """Each one's module, its name there and its mock's name, for `replace_on_import`."""
    with _lock:
        return [(each.__module__, each.__qualname__, name) for each, name in _paths.items()]


def replace_on_import(functions: Iterable[Sequence[str]]) -> None:
    """In a process that the agent started, which may be in the middle of importing them."""

    def replace(qualified: str, name: str, module: ModuleType) -> None:
        with _lock, suppress(NoFunction):
            function = _find(f"{module.__name__}:{qualified}", may_be_a_tool=False)
            if function and function not in _paths:
                _replace(function, name)

    for module, qualified, name in functions:
        register_post_import_hook(partial(replace, qualified, name), module)


def _own_functions(name: str) -> set[FunctionType]:
    modules = [module for module in list(sys.modules.values()) if is_own_code(module)]
    found = (vars(module).get(name) for module in modules)
    return {
        each
        for each in found
        if isinstance(each, FunctionType) and is_own_code(sys.modules.get(each.__module__))
    }


def _find(path: str, *, may_be_a_tool: bool) -> FunctionType | None:
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:
        if may_be_a_tool and getattr(error, "name", None) == path.partition(".")[0]:
            return None  # no such package: an MCP server's tool, such as `github.create_issue`
        raise NoFunction(f"cannot import {path} to mock it: {error}") from None
    function = getattr(found, "__func__", found)
    if not isinstance(function, FunctionType):
        function = inspect.unwrap(function) if callable(function) else None  # as under `@cache`
    if not isinstance(function, FunctionType):
        raise NoFunction(
            f"{path} is a {type(found).__name__}, not a function written in Python; "
            "mock the function that calls it, or a framework's tool by the tool's name"
        )
    return function


def _replace(function: FunctionType, path: str) -> None:
    code, _paths[function] = function.__code__, path
    real = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    real.__kwdefaults__, real.__annotations__ = function.__kwdefaults__, function.__annotations__
    parameters = Parameters(function, ())

    def dispatch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = parameters.named(args, kwargs)
        if (answer := answer_for(path, given, parameters.defaults)) is None:
            return real(*args, **kwargs)
        step = Step(_INNER if is_inner(function.__name__) else kinds.TOOL, function.__name__, given)
        step.span.set_attribute(MOCKED, True)
        return traced(real, lambda *_: (step, stand_in(real, answer)))()

    vars(function)["__signature__"] = inspect.signature(function)
    function.__code__ = _calling(dispatch, function)


def _calling(dispatch: Callable[..., Any], function: FunctionType) -> CodeType:
    """Code of the function's flavour that calls `dispatch`, with as many free variables."""
    keyword, body = next((k, b) for is_so, k, b in _FLAVOURS if is_so(function))
    free = [f"_{number}" for number in range(len(function.__code__.co_freevars))]
    source = f"def outer({', '.join(free)}):\n {keyword} inner(*args, **kwargs):\n"
    source += f"  [{', '.join(free)}]\n  {body}"
    code = compile(source, "<mocked>", "exec")
    for _ in ("outer", "inner"):
        code = next(each for each in code.co_consts if isinstance(each, CodeType))
    constants = tuple(dispatch if each == _DISPATCH else each for each in code.co_consts)
    return code.replace(co_consts=constants, co_name=function.__name__)
