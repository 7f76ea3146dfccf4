"""LangGraph's interrupts. Its tools and its tracing are LangChain's."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from spanjury._frameworks import wrap
from spanjury._frameworks.pauses import Pauses, current_pauses

ANSWERS_PAUSES = True

# A graph that dislikes an answer may ask again for ever.
_MAX_RESUMES = 20
_NOT_PAUSED = object()
_in_invoke = ContextVar("spanjury.langgraph", default=False)  # `invoke` calls `stream`


def intercept() -> None:
    for method in (_invoke, _ainvoke, _stream, _astream):
        wrap("langgraph.pregel", f"Pregel.{method.__name__[1:]}", _when_answering(method))


def _when_answering(method: Any) -> Any:
    """Only the outermost run of a graph that keeps its state can be resumed."""

    def wrapper(wrapped: Any, graph: Any, args: Any, kwargs: Any) -> Any:
        pauses = current_pauses()
        if not pauses or pauses.answer is None or not graph.checkpointer or _is_nested():
            return wrapped(*args, **kwargs)
        named = dict(zip(("input", "config"), args, strict=False), **kwargs)
        return method(wrapped, _Thread(graph, named.get("config") or graph.config, pauses), **named)

    return wrapper


def _is_nested() -> bool:
    with suppress(RuntimeError):  # outside any runnable
        if "__pregel_task_id" in import_module("langgraph.config").get_config()["configurable"]:
            return True
    return _in_invoke.get()


class _Thread:
    """The inputs of one turn: the message unless the graph is paused, then each answer."""

    def __init__(self, graph: Any, config: Any, pauses: Pauses) -> None:
        self._graph, self._config, self._pauses = graph, config, pauses

    def inputs(self, message: Any) -> Iterator[Any]:
        for number in range(_MAX_RESUMES):
            answer = self._answer(self._graph.get_state(self._config))
            if answer is _NOT_PAUSED and number:
                return
            yield message if answer is _NOT_PAUSED else answer

    async def inputs_async(self, message: Any) -> AsyncIterator[Any]:
        for number in range(_MAX_RESUMES):
            answer = self._answer(await self._graph.aget_state(self._config))
            if answer is _NOT_PAUSED and number:
                return
            yield message if answer is _NOT_PAUSED else answer

    def _answer(self, state: Any) -> Any:
        if not state.interrupts:
            # `interrupt_before` asks nothing: the graph goes on if it is approved, or else waits.
            return None if state.next and self._pauses.take() is True else _NOT_PAUSED
        answers = {each.id: _shaped(self._pauses.take(), each.value) for each in state.interrupts}
        resume = answers if len(answers) > 1 else answers.popitem()[1]
        return import_module("langgraph.types").Command(resume=resume)


def _shaped(answer: Any, question: Any) -> Any:
    """LangChain's `HumanInTheLoopMiddleware` wants a decision on each call."""
    if isinstance(answer, bool) and isinstance(question, dict) and "action_requests" in question:
        decision = {"type": "approve" if answer else "reject"}
        return {"decisions": [decision] * len(question["action_requests"])}
    return answer


def _invoke(run: Any, thread: _Thread, /, input: Any, **options: Any) -> Any:
    token = _in_invoke.set(True)
    try:
        return [run(each, **options) for each in thread.inputs(input)][-1]
    finally:
        _in_invoke.reset(token)


async def _ainvoke(run: Any, thread: _Thread, /, input: Any, **options: Any) -> Any:
    token = _in_invoke.set(True)
    try:
        return [await run(each, **options) async for each in thread.inputs_async(input)][-1]
    finally:
        _in_invoke.reset(token)


def _stream(run: Any, thread: _Thread, /, input: Any, **options: Any) -> Iterator[Any]:
    for each in thread.inputs(input):
        yield from run(each, **options)


async def _astream(run: Any, thread: _Thread, /, input: Any, **options: Any) -> AsyncIterator[Any]:
    async for each in thread.inputs_async(input):
        async for chunk in run(each, **options):
            yield chunk
