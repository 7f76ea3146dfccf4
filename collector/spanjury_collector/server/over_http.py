"""OTLP over HTTP, with health and counters, behind the token and the origin guard."""

import asyncio
import gzip
import io
import re
import zlib
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from spanjury_collector.errors import BadRequest, UserError
from spanjury_collector.hosts import is_loopback
from spanjury_collector.otlp import from_json
from spanjury_collector.otlp.requests import MAX_REQUEST_BYTES, check_size
from spanjury_collector.records import Receipt, Signal
from spanjury_collector.server import intake as rules
from spanjury_collector.server.intake import PATIENCE_SECONDS, Intake, Refusal

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_PREFIXES = ("/v1", "/api/public/otel/v1")  # the second is Langfuse's
_FEEDBACK = "/api/feedback"  # sent like spans, and gives nothing away


def application(intake: Intake, routes: Sequence[BaseRoute], api_token: str) -> ASGIApp:
    """`routes` need `api_token`, even where senders need no token."""
    receiver = _Receiver(intake, routes, api_token)
    exports = [
        Route(f"{prefix}/{signal or 'metrics'}", partial(receiver.export, signal), methods=["POST"])
        for prefix in _PREFIXES
        for signal in (*intake.signals, None)
    ]
    own = [Route("/healthz", receiver.health), Route("/metrics", receiver.metrics)]
    app = Starlette(routes=[*exports, *own, *routes], exception_handlers={404: _lost, 405: _lost})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        await (receiver.guard(Request(scope)) or app)(scope, receive, send)

    return guarded


class _Receiver:
    def __init__(self, intake: Intake, api: Sequence[BaseRoute], api_token: str) -> None:
        self._intake, self._api, self._api_token = intake, api, api_token
        # A body can swell when it is decoded, so only one is decoded at a time.
        self._decoder = ThreadPoolExecutor(1, "otlp-http")

    def guard(self, request: Request) -> Response | None:
        headers = request.headers
        # Browsers mark what a page sends, and no page is meant to call this port.
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return self._refuse(request, rules.FORBIDDEN, "web pages may not call the collector")
        if not self._intake.token and not _is_local(headers.get("host", "localhost")):
            message = "without a token, the collector answers only to localhost"
            return self._refuse(request, rules.FORBIDDEN, message)
        if request.scope["path"] != "/healthz" and not self._authorized(request):
            return self._refuse(request, rules.UNAUTHORIZED, rules.NEEDS_TOKEN)
        if self._is_private(request.scope) and not rules.carries(
            headers.get("authorization", ""), self._api_token
        ):
            where = "the token is in the file access/token in the home, .spanjury by default"
            return self._refuse(request, rules.UNAUTHORIZED, f"{rules.NEEDS_TOKEN}; {where}")
        return None

    def _is_private(self, scope: Scope) -> bool:
        if (scope["method"], scope["path"]) == ("POST", _FEEDBACK):
            return False
        return any(route.matches(scope)[0] != Match.NONE for route in self._api)

    async def export(self, signal: Signal | None, request: Request) -> Response:
        kind, encoding = _media_type(request), request.headers.get("content-encoding", "").lower()
        if kind not in (_PROTOBUF, _JSON):
            message = f"Content-Type must be {_PROTOBUF} or {_JSON}"
            return self._refuse(request, rules.UNSUPPORTED, message)
        if encoding not in ("", "identity", "gzip", "deflate"):
            return self._refuse(
                request, rules.UNSUPPORTED, "Content-Encoding must be gzip or deflate"
            )
        if signal is None:  # metrics are dropped, so that a stock SDK logs no errors
            return _reply(request, Status())
        try:
            future = await self._receive(signal, request, kind, encoding)
            receipt = await asyncio.wait_for(asyncio.wrap_future(future), PATIENCE_SECONDS)
        except (UserError, TimeoutError) as error:
            return self._refuse(request, *rules.refusal_for(error))
        except ClientDisconnect:
            return self._refuse(request, rules.MALFORMED, "the body was cut off")
        return _reply(request, rules.response(signal, receipt))

    async def _receive(
        self, signal: Signal, request: Request, kind: str, encoding: str
    ) -> Future[Receipt]:
        check_size(int(request.headers.get("content-length", 0)))
        chunks: list[bytes] = []
        held = 0

        def decode() -> Future[Receipt]:
            body = _inflate(b"".join(chunks), encoding)
            chunks.clear()
            if kind == _JSON and body:
                body = from_json.to_protobuf(signal, from_json.parse(body))
            return self._intake.submit(signal, body)

        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                async for chunk in request.stream():
                    check_size(held + len(chunk))
                    self._intake.hold(len(chunk))
                    held += len(chunk)
                    chunks.append(chunk)
            return await asyncio.wrap_future(self._decoder.submit(decode))
        finally:
            self._intake.release(held)

    async def health(self, request: Request) -> Response:
        authorized = self._authorized(request)
        details = self._intake.counters() if authorized else {}
        try:
            await asyncio.wait_for(asyncio.to_thread(self._intake.check_health), 5)
        except (UserError, TimeoutError) as error:
            if authorized:
                details["reason"] = str(error) or "timed out"
            return JSONResponse({"status": "store unavailable", **details}, 503)
        return JSONResponse({"status": "ok", **details})

    async def metrics(self, _: Request) -> Response:
        lines = []
        for name, value in self._intake.counters().items():
            gauge = name.startswith("queued")
            metric = f"spanjury_{name}" if gauge else f"spanjury_{name}_total"
            lines.append(f"# TYPE {metric} {'gauge' if gauge else 'counter'}")
            if isinstance(value, dict):
                lines += [f'{metric}{{reason="{why}"}} {count}' for why, count in value.items()]
            else:
                lines.append(f"{metric} {value}")
        return PlainTextResponse("\n".join(lines) + "\n", media_type="text/plain; version=0.0.4")

    def _authorized(self, request: Request) -> bool:
        return self._intake.authorized(request.headers.get("authorization", ""))

    def _refuse(self, request: Request, refusal: Refusal, message: str) -> Response:
        reply = _reply(request, self._intake.refuse(refusal, message), refusal.http)
        if refusal.http == 503:
            reply.headers["Retry-After"] = str(rules.RETRY_SECONDS)
        if refusal is rules.UNAUTHORIZED:
            reply.headers["WWW-Authenticate"] = "Bearer"
        return reply


def _is_local(host_header: str) -> bool:
    """A hostile page can point a name of its own at 127.0.0.1, but it cannot own these."""
    host = re.sub(r":\d+$", "", host_header.lower()).strip("[]")
    return is_loopback(host) or host in ("host.docker.internal", "host.containers.internal")


def _inflate(body: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)
        elif encoding == "deflate":
            inflater = zlib.decompressobj()
            body = inflater.decompress(body, MAX_REQUEST_BYTES + 1)
            if not inflater.eof and len(body) <= MAX_REQUEST_BYTES:
                raise EOFError
    except (OSError, EOFError, zlib.error):
        raise BadRequest("the body is not valid {encoding}", encoding=encoding) from None
    check_size(len(body))
    return body


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _reply(request: Request, message: Message, status: int = 200) -> Response:
    if _media_type(request) == _PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=_PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, media_type=_JSON)


def _lost(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    hint = f"{error.detail}. OTLP is taken by POST at /v1/traces and /v1/logs"
    reply = _reply(request, Status(code=code_pb2.UNIMPLEMENTED, message=hint), error.status_code)
    reply.headers.update(error.headers or {})
    return reply
