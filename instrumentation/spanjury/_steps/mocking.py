"""Mocks for the tools that a framework runs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn

from spanjury._steps import kinds
from spanjury._steps.step import Step
from spanjury._steps.tools import Parameters, as_declared
from spanjury.attributes import MOCKED
from spanjury.mocks import NoMock, mocks_for


def mock_for(
    tool: str,
    arguments: Mapping[str, Any],
    function: Callable[..., Any] | None = None,
    *,
    is_handoff: bool = False,
) -> Callable[[], Any] | None:
    """What to call in place of the tool, or None where the real one may run.

    The call records a mocked tool span, and gives the response or raises `MockedError` or `NoMock`.
    Make it where the framework would call the tool, so that its own error handling applies.

    Args:
        arguments: Those that the model chose.
        function: The tool's own, if it has one. It gives defaults and the response's type.
        is_handoff: The call only passes work to another agent, so it runs unless a mock names it.
    """
    defaults = Parameters(function, ()).defaults if function else {}
    if (answer := answer_for(tool, dict(arguments), defaults, is_handoff=is_handoff)) is None:
        return None

    def respond() -> Any:
        step = Step(kinds.TOOL, tool, dict(arguments))
        step.span.set_attribute(MOCKED, True)
        try:
            response = as_declared(answer(), function) if function else answer()
        except Exception as error:
            step.end(error)
            raise
        step.returned(response)
        step.end()
        return response

    return respond


def answer_for(
    tool: str, given: dict[str, Any], defaults: dict[str, Any], *, is_handoff: bool = False
) -> Callable[[], Any] | None:
    """A refusal is raised by the answer too, so that it shows in the tool's span."""
    try:
        mocks = mocks_for(tool, is_handoff=is_handoff)
    except NoMock as refusal:
        return partial(_raise, refusal)
    return None if mocks is None else partial(mocks.answer, tool, given, defaults)


def _raise(error: Exception) -> NoReturn:
    raise error
