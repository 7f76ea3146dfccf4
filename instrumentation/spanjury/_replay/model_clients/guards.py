"""Ways to a model that cannot be answered from a cassette, and so must not be taken unseen."""

import os
from typing import Any

from spanjury._replay.model_clients.sending import Function
from spanjury._replay.models import (
    check_unanswerable,
    endpoint_of,
    tell_of_program,
)

# Programs that these run can call a model, and cannot be watched.
_RUNTIMES = ("node", "bun", "deno", "java", "dotnet", "ruby", "php", "go")


def guard_http_client(
    send: Function, _: object, method: str, url: str, body: Any = None, *args: Any, **options: Any
) -> Any:
    _guard("http.client", method, url, body)
    return send(method, url, body, *args, **options)


def guard_command(start: Function, _: object, args: Any, *rest: Any, **options: Any) -> Any:
    """Such as `curl`, given a model's address."""
    listed = args if isinstance(args, list | tuple) else [args]
    words = " ".join(map(os.fsdecode, listed)).split()
    program = words[0].rpartition("/")[2] if words else ""
    if program.startswith("python"):  # which is watched in its turn
        words = []
    if program in _RUNTIMES:
        tell_of_program(program)
    for word in (word.strip("'\"") for word in words):
        if word.startswith(("http://", "https://")):
            _guard(program, "POST", word, None)
    return start(args, *rest, **options)


def _guard(client: str, method: str, url: str, body: Any) -> None:
    body = body.encode(errors="replace") if isinstance(body, str) else body
    if endpoint := endpoint_of(method, url, body if isinstance(body, bytes) else None):
        check_unanswerable(endpoint, client)
