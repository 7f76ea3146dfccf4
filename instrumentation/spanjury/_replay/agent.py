"""An agent as the replay sees it, and how a Python function becomes one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from spanjury._replay.wire import SetupError
from spanjury.answers import find_text
from spanjury.values import to_text

# The openai, anthropic, httpx and requests clients derive theirs from no common class.
TRANSPORT_ERRORS = {
    "APIConnectionError",
    "ConnectionError",
    "Timeout",
    "TimeoutError",
    "TransportError",
}


@dataclass(frozen=True)
class Message:
    """One user message, with the conversation so far."""

    text: str
    session_id: str
    history: list[dict[str, str]]
    biz_code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # for a remote agent


@dataclass(frozen=True)
class Agent:
    """`reply` gives the answer or its chunks, directly or through an awaitable."""

    reply: Callable[[Message], Any]
    is_async: bool
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


def function_agent(function: Any, arguments: Mapping[str, Any], name: str) -> Agent:
    if not callable(function):
        raise SetupError(f"the agent {name} is a {type(function).__name__}, not a function")
    signature = inspect.signature(function)
    first, *others = [*signature.parameters] or [""]
    wanted = [key for key in ("session_id", "history", "biz_code") if key in signature.parameters]
    # In `def agent(session_id, text)` the text goes to the first parameter that we do not fill.
    text_key = next((key for key in others if key not in wanted), None) if first in wanted else None

    def bind(call: Callable[..., Any], message: Message) -> Any:
        keywords = {key: getattr(message, key) for key in wanted}
        if text_key:
            return call(**keywords, **arguments, **{text_key: message.text})
        return call(message.text, **keywords, **arguments)

    try:
        bind(signature.bind, Message("", "", []))
    except TypeError as error:
        raise SetupError(f"cannot call the agent {name} with the user's text: {error}") from None
    is_async = any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, inspect.unwrap(function), type(function).__call__)
    )
    return Agent(lambda message: bind(function, message), is_async)


def answer_in(reply: object) -> str:
    """A reply or a chunk as text."""
    if (text := find_text(reply)) is not None:
        return text
    if reply is None:
        return ""
    kind: Any = type(reply)
    if kind.__repr__ is not object.__repr__:
        return to_text(reply)
    if kind.__str__ is object.__str__:
        raise SetupError(
            f"the agent returned a {kind.__name__} with no text in it; return its text"
        )
    return str(reply)


def is_transport_error(error: BaseException) -> bool:
    return any(kind.__name__ in TRANSPORT_ERRORS for kind in type(error).__mro__)
