"""Ways to get around a framework's methods, for frameworks whose tools are classes."""

import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from opentelemetry.context import Context, get_current
from opentelemetry.trace import get_tracer
from wrapt import register_post_import_hook, wrap_function_wrapper

from spanjury._context import using
from spanjury._steps.calls import traced
from spanjury._steps.kinds import OPERATION, Kind
from spanjury._steps.step import Step
from spanjury.attributes import RESUME
from spanjury.values import to_json

_END = object()
_tracer = get_tracer("spanjury")


def wrap_if_present(module: str, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrap`, for a feature that older versions of the framework lack."""

    def hook(found: object) -> None:
        with suppress(AttributeError):
            wrap_function_wrapper(found, name, wrapper)

    register_post_import_hook(hook, module)


def wrap_overrides(base: Any, method: str, wrapper: Callable[..., Any]) -> None:
    """Wrap a method in each class that defines it: `base`, and its present and later subclasses."""

    def wrap_own(owner: type) -> None:
        if inspect.isfunction(vars(owner).get(method)):
            wrap_function_wrapper(owner, method, wrapper)

    for owner in set(_family(base)):
        wrap_own(owner)
    earlier = vars(base).get("__init_subclass__")

    def init_subclass(owner: Any, /, **options: Any) -> None:
        inherited = super(base, owner).__init_subclass__
        (earlier.__get__(None, owner) if earlier else inherited)(**options)
        wrap_own(owner)

    base.__init_subclass__ = classmethod(init_subclass)


def _family(base: Any) -> Iterator[type]:
    yield base
    for subclass in base.__subclasses__():
        yield from _family(subclass)


def named(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    """A call's arguments, all by name."""
    names = [*inspect.signature(function).parameters] if args else []
    return dict(zip(names, args, strict=False), **kwargs)


def respond_like(function: Callable[..., Any], answer: Callable[[], Any]) -> Any:
    """`answer()`, to be awaited where `function` is a coroutine function."""

    async def later() -> Any:
        return answer()

    return later() if inspect.iscoroutinefunction(function) else answer()


def in_step(kind: Kind, name: str | None, given: object, call: Callable[[], Any]) -> Any:
    """Make the call as a step, which lasts until any coroutine that it returns has ended."""
    return traced(lambda: None, lambda *_: (Step(kind, name, given), call))()


async def stream_in(context: Context, stream: Any) -> AsyncGenerator[Any, None]:
    """The context is current while the stream runs, and never while its reader does."""

    async def advance(move: Callable[[], Any]) -> Any:
        nonlocal context
        with using(context):
            try:
                return await move()
            finally:  # a stream may stop inside spans of its own, and must go on within them
                context = get_current()

    try:
        while (item := await advance(partial(anext, stream, _END))) is not _END:
            yield item
    finally:
        await advance(stream.aclose)


async def stream_as_run(name: str, stream: Any, answer: object) -> AsyncGenerator[Any, None]:
    """Put a span around the stream. `answer` is the person's, if it goes on after a pause."""
    attributes = {OPERATION: "invoke_workflow"} | (
        {} if answer is None else {RESUME: to_json(answer)}
    )
    with _tracer.start_as_current_span(f"invoke_workflow {name}", attributes=attributes):
        async with aclosing(stream):
            async for item in stream:
                yield item
