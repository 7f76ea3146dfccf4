"""Hands the current case to every process that the agent starts, whatever `env` it gives it."""

import inspect
import os
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial, wraps
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any

from opentelemetry import baggage
from wrapt import register_post_import_hook

from spanjury import mocks
from spanjury._context import context_headers
from spanjury._replay.address import VARIABLE, Ticket
from spanjury._replay.child import Parent, join, report_to, run_in_case
from spanjury._replay.models import child_variables
from spanjury.mock_wire import CASE

if TYPE_CHECKING:
    from spanjury._replay.host import Host

_POOL_METHODS = (
    *("apply_async", "map", "map_async", "starmap", "starmap_async"),
    *("imap", "imap_unordered"),
)

_hosts: list["Host"] = []


@contextmanager
def children_join(host: "Host") -> Iterator[None]:
    follow_processes()
    _hosts.append(host)
    try:
        yield
    finally:
        if host in _hosts:  # a fork has dropped it
            _hosts.remove(host)


def join_inherited(ticket: Ticket) -> None:
    """A worker holds the ticket only for its children, and a fork has already joined."""
    if not _hosts and mocks.parent is None:
        join(ticket)


def _ticket() -> Ticket | None:
    """None where a new process has nothing to do with a replay."""
    session = str(baggage.get_baggage(CASE) or "")
    for host in _hosts:
        if case := host.cases.get(session):
            return Ticket(host.address, context_headers(), mocked=case.mocks is not None)
    if isinstance(mocks.parent, Parent):
        return replace(mocks.parent.ticket, context=context_headers())
    for host in _hosts:
        mocked = mocks.might_be_mocked()
        if mocked or VARIABLE in os.environ:  # the variable is set in a worker
            return Ticket(host.address, context_headers(), mocked)
    return None


@cache
def follow_processes() -> None:
    """Outside a replay, these wrappers pass every call on as it is."""
    position = list(inspect.signature(subprocess.Popen.__init__).parameters).index("env")
    _change_argument(subprocess.Popen, "__init__", position, "env", _in_environment)
    for name in ("execve", "posix_spawn", "posix_spawnp"):
        _change_argument(os, name, 2, "env", _in_environment)
    _change_argument(os, "system", 0, "command", _in_command)
    _change_argument(BaseProcess, "start", 0, "self", _in_process)
    register_post_import_hook(_follow_pool, "multiprocessing.pool")
    register_post_import_hook(_follow_executor, "concurrent.futures.process")
    os.register_at_fork(after_in_child=_after_fork)


def _change_argument(
    owner: object, name: str, position: int, keyword: str, change: Callable[[Ticket, Any], Any]
) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def with_ticket(*args: Any, **kwargs: Any) -> Any:
        if (ticket := _ticket()) is None:
            return original(*args, **kwargs)
        if len(args) > position:
            args = (*args[:position], change(ticket, args[position]), *args[position + 1 :])
        else:
            kwargs[keyword] = change(ticket, kwargs.get(keyword))
        return original(*args, **kwargs)

    setattr(owner, name, with_ticket)


def _in_environment(ticket: Ticket, env: Any) -> dict[Any, Any]:
    given = os.environ if env is None else env
    named = {os.fsdecode(name): given[name] for name in given}
    return named | {VARIABLE: str(ticket)} | child_variables(named)


def _in_command(ticket: Ticket, command: Any) -> str:
    added = {VARIABLE: str(ticket)} | child_variables(os.environ)
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in added.items())
    return f"export {exports}; {os.fsdecode(command)}"


def _in_task(ticket: Ticket, function: Callable[..., Any]) -> Callable[..., Any]:
    return partial(run_in_case, ticket, function)


def _in_process(ticket: Ticket, process: BaseProcess) -> BaseProcess:
    vars(process)["run"] = _in_task(ticket, process.run)
    return process


def _follow_pool(module: Any) -> None:
    for name in _POOL_METHODS:
        setattr(module.ThreadPool, name, getattr(module.ThreadPool, name))  # it stays as it is
        _change_argument(module.Pool, name, 1, "func", _in_task)


def _follow_executor(module: Any) -> None:
    _change_argument(module.ProcessPoolExecutor, "submit", 1, "fn", _in_task)


def _after_fork() -> None:
    ticket = _ticket()
    _hosts.clear()
    if ticket:
        os.environ[VARIABLE] = str(ticket)
        report_to(ticket)
