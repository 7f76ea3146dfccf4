"""An agent as the replay sees it, and how a Python function becomes one."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from spanjury._frameworks import answers_pauses
from spanjury._replay.attachments import Attachment
from spanjury._replay.wire import SetupError
from spanjury.answers import find_answer, find_text
from spanjury.values import to_text

# The openai, anthropic, httpx and requests clients derive theirs from no common class.
TRANSPORT_ERRORS = {
    "APIConnectionError",
    "ConnectionError",
    "Timeout",
    "TimeoutError",
    "TransportError",
}
# How model clients say that their service failed for now. A framework may wrap the error.
PROVIDER_ERRORS = {
    "InternalServerError",
    "OverloadedError",
    "RateLimitError",
    "ServiceUnavailableError",
}
# What a function is given, if it has a parameter of that name.
_KEYWORDS = ("session_id", "history", "biz_code", "attachments", "approve")


@dataclass(frozen=True)
class Message:
    """One user message, with the conversation so far."""

    text: str
    session_id: str
    history: list[dict[str, Any]]
    biz_code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # for a remote agent
    arguments: Mapping[str, Any] = field(default_factory=dict)
    attachments: list[Attachment] = field(default_factory=list)
    approve: Any = None
    expects_json: bool = False

    @property
    def case_fields(self) -> list[str]:
        """Those that are set. Asked before any turn is played, so the history is the case's own."""
        given = {"history": self.history or None, "attachments": self.attachments or None}
        return [name for name, it in {**given, "approve": self.approve}.items() if it is not None]


@dataclass(frozen=True)
class Agent:
    """`reply` gives the answer or its chunks, directly or through an awaitable.

    `check` raises a `SetupError` if some part of a message could not be given to the agent.
    """

    reply: Callable[[Message], Any]
    check: Callable[[Message], None]
    is_async: bool
    takes_approval: bool  # itself, and not through its framework's adapter
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


def function_agent(
    function: Any, arguments: Mapping[str, Any], name: str, case_arguments: Collection[str] = ()
) -> Agent:
    """`case_arguments` names the keywords that some case gives."""
    if not callable(function):
        raise SetupError(f"the agent {name} is a {type(function).__name__}, not a function")
    signature = inspect.signature(function)
    parameters = list(signature.parameters)
    wanted = [key for key in _KEYWORDS if key in parameters]
    # In `def agent(session_id, text)` the text goes to the first parameter that we do not fill.
    unfilled = [key for key in parameters if key not in (*wanted, *case_arguments)]
    text_key = unfilled[0] if unfilled and unfilled[0] != parameters[0] else None

    def bind(call: Callable[..., Any], message: Message) -> Any:
        keywords = {key: getattr(message, key) for key in wanted}
        keywords |= {**arguments, **message.arguments}
        if text_key:
            return call(**keywords, **{text_key: message.text})
        return call(message.text, **keywords)

    def check(message: Message) -> None:
        for key in message.case_fields:
            if key not in wanted and not (key == "approve" and answers_pauses()):
                raise SetupError(f"the agent {name} needs a parameter `{key}` to be given that")
        try:
            bind(signature.bind, message)
        except TypeError as error:
            raise SetupError(f"cannot give the agent {name} its `arguments`: {error}") from None

    try:
        later = {key: None for key in case_arguments if key in parameters}
        bind(signature.bind, Message("", "", [], arguments=later))
    except TypeError as error:
        raise SetupError(f"cannot call the agent {name} with the user's text: {error}") from None
    is_async = any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, inspect.unwrap(function), type(function).__call__)
    )
    return Agent(lambda message: bind(function, message), check, is_async, "approve" in wanted)


def answer_in(reply: object, *, expects_json: bool = False) -> str:
    text = find_answer(reply, expects_json=expects_json)
    return _as_text(reply) if text is None else text


def chunk_text(chunk: object) -> str:
    text = find_text(chunk)
    return _as_text(chunk) if text is None else text


def _as_text(reply: object) -> str:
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
    """Whether another attempt may fare better."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    causes = {kind.__name__ for kind in type(error.__cause__).__mro__}
    return bool(kinds & TRANSPORT_ERRORS or (kinds | causes) & PROVIDER_ERRORS)
