"""What travels with a request: its session, into child spans, threads and other services."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import Token
from functools import cache, partial, wraps
from typing import Any

from opentelemetry import baggage
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context, attach, create_key, get_current, set_value
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanjury.attributes import CONVERSATION_ID, SESSION_ID, USER_ID
from spanjury.values import well_formed

log = logging.getLogger("spanjury")

# Not baggage, which instrumented clients would also send to third parties.
_USER = create_key("spanjury.user")


@cache
def warn_of_version() -> None:
    log.warning(
        "spanjury: with this version of OpenTelemetry, only what Spanjury itself exports is "
        "masked, not what other exporters send; upgrade Spanjury"
    )


@contextmanager
def session(id: object, *, user_id: object = None) -> Iterator[None]:
    """Make every span that starts within the block a part of one conversation."""
    context = get_current()
    if id is not None:
        context = baggage.set_baggage(SESSION_ID, well_formed(str(id)), context)
    if user_id is not None:
        context = set_value(_USER, str(user_id), context)
    with using(context):
        yield


def conversation(id: object, *, user_id: object = None) -> AbstractContextManager[None]:
    """A framework's own conversation, which is the session unless the caller has named one."""
    context = get_current()
    return session(
        None if baggage.get_baggage(SESSION_ID, context) else id,
        user_id=None if context.get(_USER) else user_id,
    )


def session_attributes(context: Context | None) -> dict[str, str]:
    # Some instrumentors start spans under a context of their own, which has no baggage.
    context = context if context and baggage.get_baggage(SESSION_ID, context) else get_current()
    attributes = {}
    if session_id := baggage.get_baggage(SESSION_ID, context):
        attributes[SESSION_ID] = attributes[CONVERSATION_ID] = str(session_id)
    if user_id := context.get(_USER):
        attributes[USER_ID] = str(user_id)
    return attributes


def context_headers(context: Context | None = None) -> dict[str, str]:
    """The span and the baggage as W3C headers, whatever propagators the application has chosen."""
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers, context)
    W3CBaggagePropagator().inject(headers, context)
    return headers


def context_from(headers: dict[str, str]) -> Context:
    context = TraceContextTextMapPropagator().extract(headers, Context())
    return W3CBaggagePropagator().extract(headers, context)


def leave(token: Token[Context]) -> None:
    """`detach`, but silent where a generator is closed by another task than began it."""
    try:  # noqa: SIM105 - `suppress` would cost every span a microsecond
        token.var.reset(token)
    except ValueError:
        pass


@contextmanager
def using(context: Context) -> Iterator[None]:
    token = attach(context)
    try:
        yield
    finally:
        leave(token)


def _run_in(context: Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with using(context):
        return function(*args, **kwargs)


@cache
def follow_threads() -> None:
    """Let new threads and pooled tasks inherit OpenTelemetry's context, and no other state."""
    start = threading.Thread.start
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_in_context(thread: threading.Thread) -> None:
        if context := get_current():
            run = thread.run

            def run_once() -> None:
                vars(thread).pop("run", None)
                _run_in(context, run)

            vars(thread)["run"] = run_once
        start(thread)

    @wraps(submit)
    def submit_in_context(
        pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        if not (context := get_current()):
            return submit(pool, function, *args, **kwargs)
        # A worker outlives the task that it was started for, so it must inherit nothing.
        with using(Context()):
            return submit(pool, partial(_run_in, context, function), *args, **kwargs)

    threading.Thread.start = start_in_context  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign, assignment]
