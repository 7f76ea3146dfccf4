"""A run borrows the model proxies of its home, which then ask it about every call."""

import json
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from opentelemetry.trace import SpanContext, get_current_span

from spanjury._context import context_from
from spanjury._replay.reporter import Reporter
from spanjury._replay.wire import Channel
from spanjury_collector.errors import UserError
from spanjury_collector.home import home_folder
from spanjury_evaluator.replay.inbox import Inbox
from spanjury_evaluator.replay.models.boundary import Boundary
from spanjury_evaluator.replay.models.formats import Json
from spanjury_evaluator.replay.models.serving import answer_in_thread
from spanjury_evaluator.replay.models.spans import Exchange, TracedCall

# In the home: a link to the socket of each proxy that is running.
PROXIES = "model-proxies"
GREETING_SECONDS = 30


@contextmanager
def borrowing_proxies(boundary: Boundary, inbox: Inbox) -> Iterator[None]:
    with ExitStack() as stack:
        for link in sorted((home_folder() / PROXIES).glob("[0-9]*")):
            if channel := _connect(link):
                stack.callback(_hang_up, channel)
                answer_in_thread(channel, _Borrowed(boundary, inbox).reply)
                boundary.has_proxies = True
        yield


def _connect(link: Path) -> Channel | None:
    channel = Channel(socket.socket(socket.AF_UNIX))
    channel.socket.settimeout(GREETING_SECONDS)
    try:
        channel.socket.connect(str(link.readlink()))
    except OSError:  # it was killed
        channel.socket.close()
        return None
    greeting = next(channel.frames(), None)
    if not greeting or not json.loads(greeting[1])["is_free"]:
        channel.socket.close()
        raise UserError(
            "the model proxy on port {port} is busy with another run; wait for that, or give each "
            "run a SPANJURY_HOME and a proxy of its own",
            port=link.name,
        )
    channel.socket.settimeout(None)
    return channel


def _hang_up(channel: Channel) -> None:
    with suppress(OSError):
        channel.socket.shutdown(socket.SHUT_RDWR)


class _Borrowed:
    def __init__(self, boundary: Boundary, inbox: Inbox) -> None:
        self._boundary, self._inbox = boundary, inbox
        self._reporter = Reporter(inbox.take)

    def reply(self, ask: str, **facts: Any) -> Json:
        if ask == "call":
            return self._decide(**facts)
        self._finish(**facts)
        return {}

    def _decide(self, names: list[str], traceparent: str, **call: Any) -> Json:
        """`names` are whatever in the request may be the id of a case's session."""
        turns = self._inbox.open_turns()
        given = get_current_span(context_from({"traceparent": traceparent})).get_span_context()
        by_trace = (session for session, turn in turns.items() if turn.trace_id == given.trace_id)
        named = (name for name in (*by_trace, *names) if name in self._boundary.plays)
        told = self._boundary.reply("call", next(named, None), keys=[], **call)
        if play := self._boundary.plays.get(told.get("session", "")):
            self._boundary.has_proxied = True
            play.unfinished += 1
            if turn := turns.get(play.session_id):
                told["parent"] = (
                    turn.trace_id,
                    given.span_id if given.trace_id == turn.trace_id else turn.span_id,
                )
        return told

    def _finish(
        self, session: str, parent: list[int] | None, number: int | None, exchange: Json
    ) -> None:
        call = Exchange(**exchange)
        if number is not None:
            self._boundary.reply("answered", number=number, status=call.status, body=call.response)
        if parent:
            with suppress(ValueError):
                above = SpanContext(parent[0], parent[1], is_remote=True)
                self._reporter.put(TracedCall(call).span(above, session))
        if play := self._boundary.plays.get(session):
            play.unfinished -= 1
