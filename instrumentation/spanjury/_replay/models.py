"""The agent's end of the model boundary: before each model call, it asks the run what to do."""

import json
import os
import re
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from opentelemetry import baggage
from opentelemetry.context import attach

from spanjury._context import context_from
from spanjury._replay.address import inherited_ticket
from spanjury._replay.wire import Channel
from spanjury.masking import MASK
from spanjury.mock_wire import CASE
from spanjury.mocks import Halted

VARIABLE = "SPANJURY_MODEL_BOUNDARY"
# On a call that the run has been asked about, so that a model proxy does not ask again.
SEEN_HEADER = "spanjury-seen"

# How the paths of model APIs end. Only that end is kept: the rest may name a host or an account.
_ENDPOINT = re.compile(
    r"(?:/(?:chat/)?completions(?:_v2)?|/responses(?:/compact)?|(?<=/v1)/messages(?:/count_tokens)?"
    r"|/embeddings|/v\d/(?:embed|rerank)|/moderations|/images/(?:generations|edits)"
    r"|/audio/(?:speech|transcriptions|translations)|/services/(?:aigc|embeddings|rerank)/.+"
    r"|/models/[^/]+:(?:\w*[gG]enerateContent|\w*[eE]mbedContents?|\w*[pP]redict|countTokens)"
    r"|/model/[^/]+/(?:converse|invoke)[\w-]*)$"
)
_OLLAMA = re.compile(r"/api/(?:chat|generate|embed)$")
# Other services have such paths too, as a survey's /responses does, but take none of these fields.
_MODEL_FIELDS = re.compile(rb'"(?:model|messages|prompt|input)"')
_KEY_NAME = re.compile(r"key|token|secret|authorization", re.IGNORECASE)
_SHORTEST_KEY = 12

address: str | None = None  # of the run's socket, while this process's model calls are watched
# In a run's own process: the socket and the name under which the code at hand asks instead.
_asker: ContextVar[tuple[str | None, str]] = ContextVar("spanjury.asker")


def watch(run_address: str | None) -> None:
    global address
    address = run_address
    if address:
        _intercept()


def watch_as_child() -> None:
    """Only its model calls: its tools and spans join the case if it goes on to use the SDK."""
    if (ticket := inherited_ticket()) and (run_address := os.environ.get(VARIABLE)):
        attach(context_from(ticket.context))
        watch(run_address)


def child_variables(env: Mapping[str, str]) -> dict[str, str]:
    if address is None:
        return {}
    startup = str(Path(__file__).with_name("startup"))
    paths = os.fsdecode(env.get("PYTHONPATH", "")).split(os.pathsep)
    paths = [startup, *(path for path in paths if path not in ("", startup))]
    return {VARIABLE: address, "PYTHONPATH": os.pathsep.join(paths)}


@contextmanager
def asking(run_address: str | None, name: str = "") -> Iterator[None]:
    """For code that is not the agent's, such as a metric. With no address, it is not watched."""
    if run_address:
        _intercept()
    token = _asker.set((run_address, name))
    try:
        yield
    finally:
        _asker.reset(token)


def is_watched() -> bool:
    return _asker.get((address, ""))[0] is not None


def _intercept() -> None:
    from spanjury._replay.model_clients import intercept_clients

    intercept_clients()


def endpoint_of(method: str, url: str, body: bytes | None) -> str | None:
    """Such as `/chat/completions`, if the request is a model call. `body` is None if unknown."""
    path = re.split("[?#]", url, maxsplit=1)[0].rstrip("/")
    if method.upper() != "POST":
        return None
    if body and b'"model"' in body and (found := _OLLAMA.search(path)):
        return found[0]
    if not (found := _ENDPOINT.search(path)):
        return None
    is_common = found[0] in ("/responses", "/messages", "/completions")
    return None if is_common and body is not None and not _MODEL_FIELDS.search(body) else found[0]


@dataclass(frozen=True)
class Answer:
    """A response that stands in for the model's."""

    status: int
    content_type: str
    text: str

    @property
    def body(self) -> bytes:
        return self.text.encode(errors="replace")

    @property
    def headers(self) -> dict[str, str]:
        return {
            "content-type": self.content_type,
            "content-length": str(len(self.body)),
            "x-should-retry": "false",  # which OpenAI's and Anthropic's clients obey
        }


@dataclass(frozen=True)
class Live:
    """A call that goes to the model. The run wants its response if it has given a `number`."""

    body: bytes
    headers: dict[str, str]  # to be set on the request
    number: int | None
    keys: list[str]

    def report(self, status: int, body: bytes) -> None:
        text = without(self.keys, body.decode(errors="replace"))
        _ask("answered", number=self.number, status=status, body=text)


def decide(
    endpoint: str, url: str, body: bytes, headers: Iterable[tuple[str, str]]
) -> Answer | Live:
    keys = keys_in([*headers, *parse_qsl(urlsplit(url).query)])
    names = [name for name in os.environ if _KEY_NAME.search(name) and os.getenv(name) in keys]
    told = _ask("call", endpoint=endpoint, body=body.decode(errors="replace"), keys=names)
    if told is None:  # the run has gone, and may have forbidden live calls
        return refusal("the run that this call belongs to has ended")
    if "halt" in told:
        raise Halted(told["halt"])
    if "answer" in told:
        return Answer(**told["answer"])
    sent = told["edited"].encode() if "edited" in told else body
    added = {"Content-Length": str(len(sent))} if "edited" in told else {}
    if "number" in told:
        added["Accept-Encoding"] = "identity"
    if urlsplit(url).hostname in ("localhost", "127.0.0.1"):
        added[SEEN_HEADER] = "1"
    return Live(sent, added, told.get("number"), keys)


def refusal(reason: str) -> Answer:
    """An error in a shape that the clients of all three APIs show."""
    error = {"type": "invalid_request_error", "message": f"Spanjury: {reason}"}
    return Answer(400, "application/json", json.dumps({"type": "error", "error": error}))


def check_unanswerable(endpoint: str, client: str) -> None:
    """For a model call that can be seen but not answered. It raises unless that may go out."""
    told = _ask("unanswerable", endpoint=endpoint, client=client)
    if told is None or told["refused"]:
        raise PermissionError(f"Spanjury cannot replay a call to {endpoint} made with {client}")


def tell_of_program(name: str) -> None:
    _ask("program", name=name)


def keys_in(fields: Iterable[tuple[str, str]]) -> list[str]:
    """Of a request's headers and query. They never leave the process that sends it."""
    keys = (str(value) for name, value in fields if _KEY_NAME.search(str(name)))
    return [key.removeprefix("Bearer ") for key in keys if key]


def without(keys: Iterable[str], response: str) -> str:
    """Providers echo keys in their errors. A short one is a local server's, and may be any word."""
    for key in keys:
        if len(key) >= _SHORTEST_KEY:
            response = response.replace(key, MASK)
    return response


def _ask(ask: str, **facts: object) -> dict[str, Any] | None:
    """On a connection of its own, which suits any thread and any fork."""
    run_address, name = _asker.get((address, ""))
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        channel = Channel(connection)
        connection.connect(run_address or "")
        channel.tell(ask=ask, session=name or baggage.get_baggage(CASE), **facts)
        for _, reply in channel.frames():
            return dict(json.loads(reply))
    return None
