"""A call's arguments by name, and a mock in the shape of the function that it replaces."""

import dataclasses
import inspect
import json
import typing
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import suppress
from types import UnionType
from typing import Any

from spanjury.values import to_text

# What frameworks pass to a tool beside the arguments that the model chose.
_INJECTED = frozenset(("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "Context"))


class Parameters:
    """Names a call's arguments, several times faster than `Signature.bind`."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        try:
            found = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # some built-in functions have no signature
            found = []
        self._positional = [p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in found if p.kind is p.VAR_POSITIONAL), "args")
        self._ignored = {"self", "cls", *ignore}
        self.defaults = {p.name: p.default for p in found if p.default is not p.empty}

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self._positional, args, strict=False), **kwargs)
        if len(args) > len(self._positional):
            given[self._rest] = args[len(self._positional) :]
        return {
            name: value
            for name, value in given.items()
            if name not in self._ignored and type(value).__name__ not in _INJECTED
        }


def stand_in(function: Callable[..., Any], answer: Callable[[], Any]) -> Callable[..., Any]:
    """A function of the same flavour that gives `answer()`. A list is streamed item by item."""

    def call(*_: Any, **__: Any) -> Any:
        return as_declared(answer(), function)

    async def call_async(*_: Any, **__: Any) -> Any:
        return call()

    def stream(*_: Any, **__: Any) -> Iterator[Any]:
        response = answer()
        yield from response if isinstance(response, list) else [response]

    async def stream_async(*_: Any, **__: Any) -> AsyncIterator[Any]:
        for chunk in stream():
            yield chunk

    if inspect.isasyncgenfunction(function):
        return stream_async
    if inspect.isgeneratorfunction(function):
        return stream
    return call_async if inspect.iscoroutinefunction(function) else call


def as_declared(response: Any, function: Callable[..., Any]) -> Any:
    """A mock file holds JSON, or JSON as text. The agent expects the declared return type."""
    try:
        declared = function.__annotations__["return"]
        if isinstance(declared, str):
            declared = typing.get_type_hints(function)["return"]
    except Exception:
        return response
    return _converted(response, declared)


def _converted(value: Any, declared: Any) -> Any:
    origin, arguments = typing.get_origin(declared), typing.get_args(declared)
    if origin in (typing.Union, UnionType):
        options = [option for option in arguments if option is not type(None)]
        return _converted(value, options[0]) if len(options) == 1 else value
    shape = origin or declared
    if value is None or shape in (Any, object) or not isinstance(shape, type):
        return value
    if issubclass(shape, str):
        return to_text(value)
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, list) and len(arguments) == 1:
        return [_converted(item, arguments[0]) for item in value]
    if isinstance(value, dict) and hasattr(shape, "model_validate"):
        return shape.model_validate(value)
    return shape(**value) if isinstance(value, dict) and dataclasses.is_dataclass(shape) else value
