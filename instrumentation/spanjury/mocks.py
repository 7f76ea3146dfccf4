"""Prepared answers that stand in for tools. Where none fits, the call fails.

A spec maps each tool's name to its rules, of which the first that matches answers:

    {"get_order": [{"arguments": {"id": "A1"}, "response": {"status": "shipped"}},
                   {"sequence": [{"error": "timed out"}, {"response": None}]}]}
"""

import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from traceback import walk_stack
from typing import Any, Protocol

from opentelemetry.context import create_key, get_value, set_value
from opentelemetry.sdk.trace import ReadableSpan, Span
from opentelemetry.trace import StatusCode, get_current_span

from spanjury._context import follow_threads, using
from spanjury._frameworks import intercept_frameworks, intercepting, is_intercepted
from spanjury.attributes import ANSWER_TOOLS
from spanjury.masking import MASK, mask_values, without_digests
from spanjury.values import plain, same_json, to_json

Rule = Mapping[str, Any]
Spec = Mapping[str, Sequence[Rule]]

# Among the names of mockable tools, it says that a framework may yet register others.
ANY_TOOL = "*"
# The one rule of a tool that runs for real in a mocked case.
PASSTHROUGH = {"passthrough": True}

_SCOPE = create_key("spanjury.mocks")
_OPENINFERENCE = "openinference.span.kind"
_declared: set[str] = set()
_running: list["Mocks"] = []


class Parent(Protocol):
    """The process that holds the mocks, as one that the agent started sees it."""

    def is_mocked(self, tool: str, is_handoff: bool = False) -> bool: ...
    def must_halt(self, tool: str) -> bool: ...
    def answer(
        self, tool: str, arguments: dict[str, Any], defaults: dict[str, Any] | None = None
    ) -> Any: ...


parent: Parent | None = None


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
        return cls(f"{tool} cannot be mocked, so it was not run")


class Mocks:
    """One case's mocks, and how far each of its sequences has come."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        # Tools that a framework ran, or was about to run, with no mock in their place.
        self.undecorated: set[str] = set()
        # Tools that were refused, while this case ran, for belonging to no case.
        self.strays: set[str] = set()
        # Hand-offs and other calls that were let through on purpose.
        self.passed: set[str] = set()
        self._used: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()

    def answer(
        self, tool: str, arguments: dict[str, Any], defaults: dict[str, Any] | None = None
    ) -> Any:
        given, implied = plain(arguments), plain(defaults or {})
        rules = self.spec.get(tool, ())
        if (position := _first_match(rules, given, implied)) is not None:
            outcomes = rules[position].get("sequence") or [rules[position]]
            with self._lock:
                outcome = outcomes[min(self._used[tool, position], len(outcomes) - 1)]
                self._used[tool, position] += 1
            if "error" in outcome:
                raise MockedError(outcome["error"])
            return deepcopy(outcome.get("response"))
        if tool in self.spec:
            raise NoMock(f"no mock of {tool} matches the arguments {to_json(given)}")
        raise NoMock(f"{tool} has no mock in this case")

    def is_mocked(self, tool: str, is_handoff: bool = False) -> bool:
        """Whether the call is answered or refused here, and not let through."""
        rules = self.spec.get(tool)
        if passes := (is_handoff if rules is None else PASSTHROUGH in rules):
            self.passed.add(tool)
        return not passes

    def must_halt(self, tool: str) -> bool:
        """Whether a tool that a framework is about to run has no mock to stand in for it."""
        if tool in _declared or tool in ANSWER_TOOLS or not self.is_mocked(tool):
            return False
        self.undecorated.add(tool)
        return True

    @contextmanager
    def active(self) -> Iterator[None]:
        """Answer the tool calls of this block, and of the tasks and threads that it starts."""
        intercept_frameworks()
        _running.append(self)
        try:
            with _scoped(self):
                yield
        except Halted as halt:
            raise NoMock(*halt.args) from None
        finally:
            _running.remove(self)


def _first_match(rules: Sequence[Rule], given: Any, implied: Any) -> int | None:
    """A recording holds masks. Failing the same credential, any credential fits a mask."""
    for views in ((_as_it_is, mask_values), (_with_bare_masks,)):
        for position, rule in enumerate(rules):
            if any(_matches(rule, given, implied, view) for view in views):
                return position
    return None


def _matches(rule: Rule, given: Any, implied: Any, view: Callable[[Any], Any]) -> bool:
    wanted = rule.get("arguments") or {}
    if view is not _as_it_is and MASK not in to_json(wanted):
        return False
    if view is _with_bare_masks:
        wanted = json.loads(without_digests(to_json(wanted)))
    if rule.get("exact"):
        return same_json(wanted, view(given))
    given = view(implied | given)
    return all(name in given and same_json(value, given[name]) for name, value in wanted.items())


def _as_it_is(arguments: Any) -> Any:
    return arguments


def _with_bare_masks(arguments: Any) -> Any:
    return json.loads(without_digests(to_json(mask_values(arguments))))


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


def mocks_for(tool: str, *, is_handoff: bool = False) -> Mocks | Parent | None:
    """The mocks that must answer this call, or None where the real tool may run."""
    scope = get_value(_SCOPE)
    if parent and not _holds_mocks_here(scope):
        return parent if parent.is_mocked(tool, is_handoff) else None
    if isinstance(scope, _Scope):
        if scope.open and scope.process == os.getpid():
            return scope.mocks if scope.mocks and scope.mocks.is_mocked(tool, is_handoff) else None
        if scope.mocks:
            raise NoMock(f"{tool} was called in a fork, or a thread whose mocked case had ended")
        if scope.open:
            return None
    if running := tuple(_running):
        for mocks in running:
            mocks.strays.add(tool)
        raise NoMock(f"{tool} was called outside any case while mocked cases were running")
    return None


def might_be_mocked() -> bool:
    """Whether this is the work of a mocked case, or of no case while mocked ones are running."""
    scope = get_value(_SCOPE)
    return bool(scope.mocks if isinstance(scope, _Scope) else _running)


def _holds_mocks_here(scope: object) -> bool:
    return isinstance(scope, _Scope) and scope.mocks is not None and scope.process == os.getpid()


def halt_real_tool(span: Span) -> None:
    """Frameworks start a tool's span before they call it, which is the last chance to stop it."""
    if tool := note_real_tool(span):
        halt = Halted.before(tool)
        span.set_status(StatusCode.ERROR, str(halt))
        span.end()
        raise halt


def halt_unless_passed(tool: str) -> None:
    """For an adapter whose framework is about to run a tool that no mock can replace."""
    if _note_if_real(tool):
        raise Halted.before(tool)


def note_real_tool(span: ReadableSpan) -> str | None:
    """The name of the tool, if this is its span in a mocked case and no mock can replace it."""
    if (_running or parent) and (tool := _tool_of(span)) and _note_if_real(tool):
        return tool
    return None


def _note_if_real(tool: str) -> bool:
    scope = get_value(_SCOPE)
    if parent and not _holds_mocks_here(scope):
        return tool not in _declared and parent.must_halt(tool)
    mocks = scope.mocks if _running and isinstance(scope, _Scope) else None
    return mocks is not None and mocks.must_halt(tool)


def _tool_of(span: ReadableSpan) -> str | None:
    scope = span.instrumentation_scope.name if span.instrumentation_scope else ""
    if scope == "spanjury" or is_intercepted(scope):
        return None  # our own steps and the adapters ask for their mocks
    marks = span.attributes or {}
    if marks.get("gen_ai.operation.name") == "execute_tool" or marks.get(_OPENINFERENCE) == "TOOL":
        name = marks.get("gen_ai.tool.name") or marks.get("tool.name")
        return str(name or span.name.removeprefix("execute_tool "))
    return None


def is_inner(function: str) -> bool:
    """Whether a function of this name is called by another tool, which runs for real."""
    scope = get_value(_SCOPE)
    spec = scope.mocks.spec if isinstance(scope, _Scope) and scope.mocks else {}
    callers = {frame.f_code.co_name for frame, _ in walk_stack(None)}
    callers.add(getattr(get_current_span(), "name", "").removeprefix("execute_tool "))
    return any(PASSTHROUGH in spec.get(name, ()) for name in callers - {function})


def declare_tool(name: str) -> None:
    _declared.add(name)


def mockable_tools() -> frozenset[str]:
    """The names of the tools that mocks can stand in for in this process."""
    intercept_frameworks()
    has_framework = any(hasattr(adapter, "SCOPES") for adapter in intercepting)
    return frozenset(_declared | ({ANY_TOOL} if has_framework else set()))
