"""Prepared answers that stand in for decorated tools. Where none fits, the call fails.

A spec maps each tool's name to its rules, of which the first that matches answers:

    {"get_order": [{"arguments": {"id": "A1"}, "response": {"status": "shipped"}},
                   {"sequence": [{"error": "timed out"}, {"response": None}]}]}
"""

import json
import os
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import create_key, get_value, set_value
from opentelemetry.sdk.trace import ReadableSpan, Span
from opentelemetry.trace import StatusCode

from spanjury._context import follow_threads, using
from spanjury._langchain import before_each_tool
from spanjury.attributes import ANSWER_TOOLS
from spanjury.masking import mask
from spanjury.values import plain, same_json, to_json

Rule = Mapping[str, Any]
Spec = Mapping[str, Sequence[Rule]]

# Set while mocked cases run, for the processes that they start.
MOCKING_VARIABLE = "SPANJURY_MOCKING"

_SCOPE = create_key("spanjury.mocks")
_OPENINFERENCE = "openinference.span.kind"
_decorated: set[str] = set()
_running: list["Mocks"] = []
_started_by_mocked_case = MOCKING_VARIABLE in os.environ


class MockedError(Exception):
    """The failure that a mock was told to give."""


class NoMock(Exception):
    """No mock answers this call. The real tool was not run."""


class Halted(BaseException):
    """A tool that no mock can replace was about to run.

    OpenTelemetry and frameworks swallow an `Exception` from a span's start, and run the tool.
    """

    @classmethod
    def before(cls, tool: str) -> "Halted":
        return cls(f"{tool} has no mock and no @spanjury.tool, so it was not run")


class Mocks:
    """One case's mocks, and how far each of its sequences has come."""

    def __init__(self, spec: Spec, proxied: Collection[str] = ()) -> None:
        self.spec = spec
        self.proxied = proxied  # tools that an MCP proxy stands in for
        # Tools that a framework ran, or was about to run, with no mock in their place.
        self.undecorated: set[str] = set()
        # Tools that were refused, while this case ran, for belonging to no case.
        self.strays: set[str] = set()
        self._used: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()

    def answer(
        self, tool: str, arguments: dict[str, Any], defaults: dict[str, Any] | None = None
    ) -> Any:
        given, implied = plain(arguments), plain(defaults or {})
        for position, rule in enumerate(self.spec.get(tool, ())):
            if _matches(rule, given if rule.get("exact") else implied | given):
                outcomes = rule.get("sequence") or [rule]
                with self._lock:
                    outcome = outcomes[min(self._used[tool, position], len(outcomes) - 1)]
                    self._used[tool, position] += 1
                if "error" in outcome:
                    raise MockedError(outcome["error"])
                return deepcopy(outcome.get("response"))
        if tool in self.spec:
            raise NoMock(f"no mock of {tool} matches the arguments {to_json(given)}")
        raise NoMock(f"{tool} has no mock in this case")

    @contextmanager
    def active(self) -> Iterator[None]:
        """Answer the tool calls of this block, and of the tasks and threads that it starts."""
        before_each_tool(_halt_by_name)
        _running.append(self)
        try:
            with _scoped(self):
                yield
        except Halted as halt:
            raise NoMock(*halt.args) from None
        finally:
            _running.remove(self)


def _matches(rule: Rule, given: Mapping[str, object]) -> bool:
    wanted = rule.get("arguments") or {}
    if rule.get("exact"):
        # A recording holds its arguments with their credentials masked.
        return same_json(wanted, given) or same_json(wanted, json.loads(mask(to_json(given))))
    return all(name in given and same_json(value, given[name]) for name, value in wanted.items())


@dataclass
class _Scope:
    mocks: Mocks | None
    process: int = field(default_factory=os.getpid)
    open: bool = True


@contextmanager
def _scoped(mocks: Mocks | None) -> Iterator[None]:
    follow_threads()
    scope = _Scope(mocks)
    try:
        with using(set_value(_SCOPE, scope)):
            yield
    finally:
        scope.open = False


def real_tools() -> AbstractContextManager[None]:
    """Let this block call its real tools, although mocked cases may be running beside it."""
    return _scoped(None)


def mocks_for(tool: str) -> Mocks | None:
    """The mocks that must answer this call, or None where the real tool may run."""
    scope = get_value(_SCOPE)
    if isinstance(scope, _Scope):
        if scope.open and scope.process == os.getpid():
            return scope.mocks
        if scope.mocks:
            raise NoMock(f"{tool} was called in a fork, or a thread whose mocked case had ended")
        if scope.open:
            return None
    if running := tuple(_running):
        for mocks in running:
            mocks.strays.add(tool)
        raise NoMock(f"{tool} was called outside any case while mocked cases were running")
    if _started_by_mocked_case:
        raise NoMock(f"{tool} was called in a process that a mocked case started")
    return None


def halt_real_tool(span: Span) -> None:
    """Frameworks start a tool's span before they call it, which is the last chance to stop it."""
    if tool := note_real_tool(span):
        halt = Halted.before(tool)
        span.set_status(StatusCode.ERROR, str(halt))
        span.end()
        raise halt


def _halt_by_name(tool: str) -> None:
    if _note_if_real(tool):
        raise Halted.before(tool)


def note_real_tool(span: ReadableSpan) -> str | None:
    """The name of the tool, if this is its span in a mocked case and no mock can replace it."""
    if _running and (tool := _tool_of(span)) and _note_if_real(tool):
        return tool
    return None


def _note_if_real(tool: str) -> bool:
    scope = get_value(_SCOPE)
    if not _running or not isinstance(scope, _Scope) or not scope.mocks:
        return False
    mocks = scope.mocks
    if any(tool in names for names in (_decorated, mocks.spec, mocks.proxied, ANSWER_TOOLS)):
        return False
    mocks.undecorated.add(tool)
    return True


def _tool_of(span: ReadableSpan) -> str | None:
    if span.instrumentation_scope and span.instrumentation_scope.name == "spanjury":
        return None  # our own steps ask for their mocks
    marks = span.attributes or {}
    if marks.get("gen_ai.operation.name") == "execute_tool" or marks.get(_OPENINFERENCE) == "TOOL":
        name = marks.get("gen_ai.tool.name") or marks.get("tool.name")
        return str(name or span.name.removeprefix("execute_tool "))
    return None


def declare_tool(name: str) -> None:
    _decorated.add(name)


def decorated_tools() -> frozenset[str]:
    """The names of the tools that mocks can stand in for in this process."""
    return frozenset(_decorated)
