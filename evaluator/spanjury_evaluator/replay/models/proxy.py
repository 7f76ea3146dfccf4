"""The model proxy: the boundary for an agent in any language, and traces for one that has none."""

import asyncio
import json
import re
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from opentelemetry import baggage
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import get_current_span
from yarl import URL

from spanjury._context import context_from
from spanjury._replay.models import SEEN_HEADER, Answer, endpoint_of, keys_in, refusal, without
from spanjury._replay.wire import Channel
from spanjury.attributes import SESSION_ID
from spanjury.mock_wire import CASE
from spanjury_collector.hosts import is_loopback
from spanjury_evaluator.domain.values import as_text, decoded, dig
from spanjury_evaluator.replay.models.formats import Json
from spanjury_evaluator.replay.models.spans import Conversations, Exchange, TracedCall

SESSION_HEADER = "x-session-id"
MAX_BODY_BYTES = 64 << 20  # of a request, and of as much of a response as is kept

# These describe one connection or one encoding of the body, or are for Spanjury alone.
_OWN_HEADERS = {
    *("host", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authorization", "expect", "content-length", "content-encoding", "accept-encoding"),
    *("baggage", "spanjury-mocks", SEEN_HEADER),
}
_VERSION = re.compile(r"/v\d")
_HOST_FROM_DOCKER = "host.docker.internal"


class ModelProxy:
    """`export` gets the spans of calls that belong to no run."""

    def __init__(self, upstream: URL, export: Callable[[ReadableSpan], None]) -> None:
        self._upstream, self._export = upstream, export
        self._conversations = Conversations()
        self._run: Channel | None = None
        host = upstream.host or ""
        is_direct = is_loopback(host) or proxy_bypass(host)
        self._client = aiohttp.ClientSession(
            proxy=None if is_direct else getproxies().get(upstream.scheme),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            skip_auto_headers=("user-agent", "content-type", "accept"),
        )

    async def close(self) -> None:
        await self._client.close()

    def lend(self, connection: socket.socket) -> None:
        """To one run at a time, until it hangs up."""
        channel = Channel(connection)
        channel.tell(is_free=not self._is_lent())
        if self._run is None:
            self._run = channel
        else:
            connection.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if reason := _why_forbidden(request):
            return _respond(replace(refusal(reason), status=403))
        started, url = time.time_ns(), self._address_of(request)
        body = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        endpoint = endpoint_of(request.method, url.path, body)
        exchange = Exchange(endpoint or "", body.decode(errors="replace"), started)
        is_ours = endpoint is not None and SEEN_HEADER not in request.headers
        told = self._ask_about(request, exchange) if is_ours else {}
        if "answer" in told:
            answer = Answer(**told["answer"])
            exchange.status, exchange.response = answer.status, answer.text
            self._finish(request.headers, exchange, told)
            return _respond(answer)
        if "edited" in told:
            body = told["edited"].encode()
        try:
            return await self._forward(request, url, body, exchange, must_end="number" in told)
        finally:
            if is_ours:  # after the response has gone, so that the agent does not wait for this
                loop = asyncio.get_running_loop()
                exchange.end_ns = exchange.end_ns or time.time_ns()
                loop.call_soon(self._finish, request.headers, exchange, told)

    async def _forward(
        self, request: web.BaseRequest, url: URL, body: bytes, exchange: Exchange, must_end: bool
    ) -> web.StreamResponse:
        """With `must_end`, the response is read to its end although the agent has stopped."""
        headers = [*_passed_on(request.headers), ("Accept-Encoding", "identity")]
        response, kept = web.StreamResponse(), bytearray()
        try:
            async with self._client.request(
                request.method, url, data=body or None, headers=headers, allow_redirects=False
            ) as upstream:
                exchange.status = upstream.status
                if 300 <= upstream.status < 400 and "location" in upstream.headers:
                    raise aiohttp.ClientError("it redirects elsewhere; give its final address")
                response.set_status(upstream.status)
                response.headers.extend(_passed_on(upstream.headers))
                if "content-encoding" not in upstream.headers:
                    response.content_length = upstream.content_length
                is_heard = await _delivers(response.prepare(request))
                async for chunk in upstream.content.iter_any():
                    exchange.end_ns = time.time_ns()  # before the agent can end its own span
                    if not kept and upstream.content_type == "text/event-stream":
                        exchange.first_chunk_ns = exchange.end_ns
                    is_heard = is_heard and await _delivers(response.write(chunk))
                    if len(kept) < MAX_BODY_BYTES:
                        kept += chunk
                    if not is_heard and not must_end:
                        exchange.error = "the agent stopped reading the reply"
                        break
            await _delivers(response.write_eof())
        except (aiohttp.ClientError, TimeoutError) as error:
            # Such an error's text may quote the address, and a query may hold a key.
            said = str(error).partition("url=")[0].partition("?")[0] or type(error).__name__
            exchange.error = f"no reply from {self._upstream.origin()}: {said}"
            if not response.prepared:
                return web.Response(
                    status=502, text=refusal(exchange.error).text, content_type="application/json"
                )
            if request.transport:
                request.transport.close()  # so that the agent does not take a part for the whole
        finally:
            keys = keys_in([*request.headers.items(), *request.query.items()])
            exchange.response = without(keys, kept.decode(errors="replace"))
        return response

    def _address_of(self, request: web.BaseRequest) -> URL:
        """The agent's base URL may have the upstream's path, `/v1`, or no path."""
        base, path = self._upstream.raw_path.rstrip("/"), request.rel_url.raw_path
        if path.startswith(f"{base}/"):
            path = path.removeprefix(base)
        elif path.startswith("/v1/") and _VERSION.search(base):
            path = path.removeprefix("/v1")
        queries = (self._upstream.raw_query_string, request.rel_url.raw_query_string)
        return URL.build(
            scheme=self._upstream.scheme,
            authority=self._upstream.raw_authority,
            path=base + path,
            query_string="&".join(filter(None, queries)),
            encoded=True,
        )

    def _ask_about(self, request: web.BaseRequest, exchange: Exchange) -> Json:
        if not self._is_lent():
            return {}
        body = decoded(exchange.request)
        names = [*_session_names(request.headers, body), as_text(dig(body, "user")) or ""]
        call = {"endpoint": exchange.endpoint, "body": exchange.request}
        told = self._ask(
            "call", names=names, traceparent=request.headers.get("traceparent", ""), **call
        )
        return {"answer": vars(refusal("the run has ended"))} if told is None else told

    def _finish(self, headers: Mapping[str, str], exchange: Exchange, told: Json) -> None:
        exchange.end_ns = exchange.end_ns or time.time_ns()
        if told.get("session") or "number" in told:
            known = {name: told.get(name) for name in ("session", "parent", "number")}
            self._ask("finished", exchange=vars(exchange), **known)
        elif "answer" not in told:
            with suppress(ValueError):
                self._trace(headers, TracedCall(exchange))

    def _trace(self, headers: Mapping[str, str], call: TracedCall) -> None:
        given = context_from({"traceparent": headers.get("traceparent", "")})
        parent = get_current_span(given).get_span_context()
        session = next(iter(_session_names(headers, call.body)), None)
        if not session and not parent.is_valid:  # or else the agent's own spans name it
            session = self._conversations.session_of(call)
        self._export(call.span(parent if parent.is_valid else None, session))

    def _is_lent(self) -> bool:
        """A run speaks only when asked, so anything to read means that it has hung up."""
        if self._run:
            with suppress(BlockingIOError):
                with suppress(ConnectionError):
                    self._run.socket.recv(1, socket.MSG_DONTWAIT)
                self._run.socket.close()
                self._run = None
        return self._run is not None

    def _ask(self, ask: str, **facts: object) -> Json | None:
        """This holds up other calls, but only while a run decides, which waits for nothing."""
        if self._run:
            self._run.tell(ask=ask, **facts)
            for _, reply in self._run.frames():
                return dict(json.loads(reply))
        return None


def _why_forbidden(request: web.BaseRequest) -> str | None:
    """A web page can reach loopback too, if need be under a host name of its own."""
    host = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
    if "origin" in request.headers or "sec-fetch-site" in request.headers:
        return "the model proxy does not serve web pages"
    if not is_loopback(host) and host != _HOST_FROM_DOCKER:
        return "the model proxy serves only http://127.0.0.1"
    segments = re.split(r"[/\\]", unquote(request.rel_url.raw_path))
    if not request.raw_path.startswith("/") or ".." in segments:
        return "the model proxy forwards only to its upstream"
    return None


def _session_names(headers: Mapping[str, str], body: Any) -> list[str]:
    carried = context_from({"baggage": headers.get("baggage", "")})
    named = (
        *(baggage.get_baggage(key, carried) for key in (CASE, SESSION_ID)),
        headers.get(SESSION_HEADER),
        dig(body, "metadata", "session_id"),
        dig(body, "conversation", "id") or dig(body, "conversation"),
    )
    return [name for name in named if name and isinstance(name, str)]


def _passed_on(headers: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OWN_HEADERS]


async def _delivers(writing: Any) -> bool:
    try:
        await writing
    except ConnectionError:
        return False
    return True


def _respond(answer: Answer) -> web.Response:
    return web.Response(status=answer.status, body=answer.body, headers=answer.headers)
