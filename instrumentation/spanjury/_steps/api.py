"""The decorators and blocks that an agent puts around its steps."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast, overload

from spanjury import attributes as names
from spanjury._context import log, session
from spanjury._steps import kinds
from spanjury._steps.calls import traced
from spanjury._steps.kinds import Kind
from spanjury._steps.mocking import answer_for
from spanjury._steps.overrides import overridden
from spanjury._steps.step import Step, current_step
from spanjury._steps.tools import Parameters, stand_in
from spanjury.mocks import NoMock, declare_tool

Function = TypeVar("Function", bound=Callable[..., Any])


class Block:
    """A step that has not begun: decorate a function with it, or enter it once."""

    _step: Step  # while it is entered

    def __init__(
        self, kind: Kind, name: str | None, given: object = None, ignore: Collection[str] = ()
    ) -> None:
        self._kind, self._name, self._given, self._ignore = kind, name, given, ignore

    def __call__(self, function: Function) -> Function:
        if isinstance(function, staticmethod | classmethod):
            return cast(Function, type(function)(self(function.__func__)))
        if isinstance(function, type) or not callable(function):
            log.warning("spanjury: %s is not traced: decorate the function itself", type(function))
            return cast(Function, function)
        kind = self._kind
        name = self._name or str(getattr(function, "__name__", type(function).__name__))
        parameters = Parameters(function, self._ignore)
        if kind is kinds.TOOL:
            declare_tool(name)

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Step, Callable[..., Any]]:
            given = parameters.named(args, kwargs)
            step = Step(kind, name, given)
            if kind is kinds.TOOL and (answer := _mock(step, name, given, parameters.defaults)):
                return step, stand_in(function, answer)
            return step, function if kind is kinds.TOOL else overridden(name, function)

        return cast(Function, traced(function, begin))

    def __enter__(self) -> Step:
        self._step = step = Step(self._kind, self._name, self._given)
        name = self._name or "a tool"
        if self._kind is kinds.TOOL and _mock(step, name, {}, {}):
            error = NoMock(f"{name} is a block, which no mock can replace: decorate a function")
            step.end(error)
            raise error
        step.__enter__()
        return step

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._step.__exit__()
        self._step.end(error)

    async def __aenter__(self) -> Step:
        return self.__enter__()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.__exit__(_, error, __)


def _mock(
    step: Step, tool: str, given: dict[str, Any], defaults: dict[str, Any]
) -> Callable[[], Any] | None:
    """What answers in place of the real tool, if anything must."""
    if answer := answer_for(tool, given, defaults):
        step.span.set_attribute(names.MOCKED, True)
    return answer


@dataclass(frozen=True)
class Marker:
    """Marks one kind of step: `@marker`, `@marker("name")` or `with marker(input=...) as step`."""

    _kind: Kind

    @overload
    def __call__(
        self, name: str | None = None, *, input: object = None, ignore: Collection[str] = ()
    ) -> Block: ...
    @overload
    def __call__(self, name: Function) -> Function: ...
    def __call__(
        self, name: Any = None, *, input: object = None, ignore: Collection[str] = ()
    ) -> Any:
        if name is None or isinstance(name, str):
            return Block(self._kind, name, input, ignore)
        return Block(self._kind, None, input, ignore)(name)


turn = Marker(kinds.TURN)
"""One user message and its answer."""
perception = Marker(kinds.PERCEPTION)
"""Intent recognition. Returns an intent, several, or something with `intents` and `skill`."""
planning = Marker(kinds.PLANNING)
"""Routing. Returns a `Route`, or something with a `route`."""
memory = Marker(kinds.MEMORY)
"""Memory injection. Returns text, messages, or something with `context` and `turns`."""
retrieval = Marker(kinds.RETRIEVAL)
"""A search. Returns the documents found."""
tool = Marker(kinds.TOOL)
"""A tool call. As a decorator it lets mocks stand in for the function."""
generation = Marker(kinds.GENERATION)
"""Writing the answer."""


def load(kind: Literal["skill", "mcp", "hot_reload"], name: str) -> Block:
    """Loading a Skill, connecting to an MCP server or a hot reload. It fails if it raises."""
    return Block(Kind("load", {names.LOAD_KIND: kind}, name_key=names.LOAD_NAME), name)


def record(result: object = None, /, **fields: object) -> None:
    """Record the current step's outcome, where its function returns something else."""
    if step := current_step():
        step.record(result, **fields)


def feedback(
    positive: bool | None = None,
    *,
    score: float | None = None,
    comment: str | None = None,
    session_id: object = None,
) -> None:
    """Record a user's rating of the current session, or of the one named."""
    label = None if positive is None else "positive" if positive else "negative"
    rating = {
        "gen_ai.evaluation.name": names.FEEDBACK_NAME,
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.score.value": score,
        "gen_ai.evaluation.explanation": comment,
    }
    with session(session_id), Block(Kind("feedback", {}), None) as step:
        known = {key: value for key, value in rating.items() if value is not None}
        step.span.add_event(names.FEEDBACK_EVENT, known)
