"""An agent's `ready` hook, which says when a session's next turn may be sent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from opentelemetry.instrumentation.utils import suppress_instrumentation

from spanjury._replay.targets import is_url

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_REQUEST_SECONDS = 5


@dataclass(frozen=True)
class ReadyHook:
    name: str
    check: Callable[[str], Any]  # of the session's id


def ready_hook(
    name: str | None, load: Callable[[str], Any], headers: Mapping[str, str] | None = None
) -> ReadyHook | None:
    if not name:
        return None
    check = partial(_answers_200, name, dict(headers or {})) if is_url(name) else load(name)
    return ReadyHook(name, check)


def _answers_200(template: str, headers: dict[str, str], session_id: str) -> bool:
    from http.client import HTTPException
    from urllib.request import ProxyHandler, Request, build_opener

    request = Request(template.replace("{{session_id}}", quote(session_id)))
    for name, value in headers.items():
        request.add_unredirected_header(name, value)
    proxies = ProxyHandler({} if urlsplit(template).hostname in _LOOPBACK else None)
    try:
        with (
            suppress_instrumentation(),
            build_opener(proxies).open(request, timeout=_REQUEST_SECONDS) as response,
        ):
            # A redirect, as to a login page, does not say ready.
            return bool(response.status == 200 and response.url == request.full_url)
    except (OSError, HTTPException):
        return False
