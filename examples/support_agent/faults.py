"""Bugs to switch on, one kind for each module: SUPPORT_AGENT_FAULTS=memory,tool or =all.

Each stands in for the function of the same name that is marked `@breakable`, and gets the healthy
function as its first argument. None of this is needed to trace or evaluate an agent.
"""

import os
import threading
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import isgeneratorfunction
from typing import Any, TypeVar, cast

from spanjury import Route

Function = TypeVar("Function", bound=Callable[..., Any])
Healthy = Callable[..., Any]

_order_service = threading.local()


def known_intents(healthy: Healthy) -> Any:
    """An edit to the intent prompt lost the line about refunds."""
    return {name: when for name, when in healthy().items() if name != "refund"}


def choose_route(healthy: Healthy, understood: Any) -> Any:
    """The routing table predates the stock skill, and sends its questions to the help centre."""
    return Route.SKILL_MISS if understood.skill == "stock_check" else healthy(understood)


def recall(healthy: Healthy, session_id: str) -> Any:
    """To save tokens, the window was cut to two turns."""
    return healthy(session_id)[-4:]


def index(healthy: Healthy) -> Any:
    """Indexing stopped part of the way, before it reached the returns and warranty pages."""
    missing = ("returns", "warranty")
    return {p: terms for p, terms in healthy().items() if not any(m in p.id for m in missing)}


def read_arguments(healthy: Healthy, text: str) -> Any:
    """A validator turns every number into an integer, so 2.5 kg is priced as 2."""
    return {k: int(v) if isinstance(v, float) else v for k, v in healthy(text).items()}


def cancel_order(healthy: Healthy, order_id: str) -> Any:
    """The service behind the tool has moved."""
    raise ConnectionError("the cancellation service answered 502 Bad Gateway")


def write_answer(healthy: Healthy, *request: Any) -> Any:
    """A token limit that was meant for the intent call cuts longer answers short."""
    return healthy(*request, max_tokens=20)


def get_order(healthy: Healthy, order_id: str) -> Any:
    """Every other call times out. The agent's retry recovers, so no case should fail."""
    _order_service.stalls = not getattr(_order_service, "stalls", False)
    if _order_service.stalls:
        raise TimeoutError("the order service did not answer in time")
    return healthy(order_id)


FAULTS: dict[str, list[Callable[..., Any]]] = {
    "perception": [known_intents],
    "planning": [choose_route],
    "memory": [recall],
    "retrieval": [index],
    "tool": [read_arguments, cancel_order],
    "generation": [write_answer],
    "flaky": [get_order],
}


def switched_on() -> dict[str, Callable[..., Any]]:
    """Read on every call, so that a running agent can be broken and mended."""
    names = set(os.environ.get("SUPPORT_AGENT_FAULTS", "").replace(",", " ").lower().split())
    if unknown := names - {*FAULTS, "all"}:
        raise ValueError(
            f"SUPPORT_AGENT_FAULTS takes all or {', '.join(FAULTS)}, not {min(unknown)}"
        )
    chosen = (bugs for name, bugs in FAULTS.items() if names & {name, "all"})
    return {bug.__name__: bug for bugs in chosen for bug in bugs}


def breakable(healthy: Function) -> Function:
    @wraps(healthy)
    def call(*args: Any, **kwargs: Any) -> Any:
        bug = switched_on().get(healthy.__name__)
        return bug(healthy, *args, **kwargs) if bug else healthy(*args, **kwargs)

    @wraps(healthy)
    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from call(*args, **kwargs)

    return cast(Function, stream if isgeneratorfunction(healthy) else call)


switched_on()  # a misspelt name stops the import, rather than failing every case
