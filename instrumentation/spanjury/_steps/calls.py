"""Wrap a function of any flavour in a step, leaving its behaviour as it was."""

import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import wraps
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from spanjury._steps.step import Step

# Opens the step for one call. It also gives the function to run: the real one, or its mock.
Begin = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Step, Callable[..., Any]]]


def traced(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    """Frameworks ask `inspect` what flavour a function is, so the wrapper has the same."""

    def start(*args: Any, **kwargs: Any) -> tuple[Step, Any]:
        step, run = begin(args, kwargs)
        try:
            with step:
                return step, run(*args, **kwargs)
        except BaseException as error:
            step.end(error)
            raise

    def call(*args: Any, **kwargs: Any) -> Any:
        return _finish(*start(*args, **kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(*start(*args, **kwargs))

    def call_generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _stream(*start(*args, **kwargs)))

    if inspect.isasyncgenfunction(function):
        return wraps(function)(_async_stream(start))
    if inspect.isgeneratorfunction(function):
        return wraps(function)(call_generator)
    return wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def _finish(step: Step, result: Any) -> Any:
    """End the step, unless the result is work that is still to be done."""
    flavour = type(result)
    if flavour is GeneratorType:
        return _stream(step, result)
    if flavour is AsyncGeneratorType:
        return _async_stream(lambda: (step, result))()
    if flavour is CoroutineType:
        return _awaited(step, result)
    step.returned(result)
    step.end()
    return result


async def _awaited(step: Step, pending: Awaitable[Any]) -> Any:
    try:
        with step:
            result = await pending
    except BaseException as error:
        step.end(error)
        raise
    return _finish(step, result)


def _stream(step: Step, chunks: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """The span is current only while the generator runs, never while its reader does."""
    resume: Callable[[Any], Any] = chunks.send
    value: Any = None
    while True:
        try:
            with step:
                chunk = resume(value)
        except StopIteration as stop:
            step.end()
            return stop.value
        except BaseException as error:
            step.end(error)
            raise
        step.yielded(chunk)
        try:
            resume, value = chunks.send, (yield chunk)
        except BaseException as error:
            resume, value = chunks.throw, error


def _async_stream(
    start: Callable[..., tuple[Step, AsyncGenerator[Any, Any]]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    async def stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        step, chunks = start(*args, **kwargs)
        pending = _unhooked_start(chunks)
        while True:
            try:
                with step:
                    chunk = await pending
            except StopAsyncIteration:
                step.end()
                return
            except BaseException as error:
                step.end(error)
                raise
            step.yielded(chunk)
            try:
                pending = chunks.asend((yield chunk))
            except BaseException as error:
                pending = chunks.athrow(error)

    return stream


def _unhooked_start(chunks: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hide the generator from the event loop, which would close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return chunks.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
