"""Who may reach the dashboard: this machine's own pages, or whoever holds the token."""

import hashlib
import hmac
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spanjury_collector.hosts import is_loopback

COOKIE = "spanjury_dashboard"
MAX_FORM_BYTES = 4096

HEADERS = {
    # The browser itself refuses to contact another host, or to show a page in a frame.
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval';"
    " form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}

SIGN_IN = """<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">
<title>Spanjury</title>
<form method="post" style="font:16px system-ui;width:20em;margin:30vh auto;display:grid;gap:.8em">
<b style="font-size:1.5em">Spanjury</b><label for="token">%s</label>
<input id="token" name="token" type="password" autofocus required style="padding:.6em">
<button style="padding:.6em">Sign in · 登录</button></form>"""


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._pass = _digest(token) if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        refusal = self._refusal(connection)
        if not refusal and self._admits(connection.cookies.get(COOKIE, "")):
            return await self._app(scope, receive, send_guarded)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        if refusal:
            return await PlainTextResponse(refusal, 403)(scope, receive, send_guarded)
        response = await self._sign_in(Request(scope, receive))
        return await response(scope, receive, send_guarded)

    def _refusal(self, connection: HTTPConnection) -> str | None:
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return "The Host header is malformed."
        # A name that was rebound to this machine is the attacker's own origin, but has no cookie.
        if not self._pass and not is_loopback(name):
            return "Without a token the dashboard answers only at localhost; set SPANJURY_TOKEN."
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return "Pages on another origin may not use the dashboard."
        return None

    def _admits(self, digest: str) -> bool:
        return not self._pass or hmac.compare_digest(digest.encode(), self._pass.encode())

    async def _sign_in(self, request: Request) -> Response:
        if request.method != "POST":
            return HTMLResponse(SIGN_IN % "Access token · 访问令牌", 401)
        form = b""
        async for chunk in request.stream():
            form += chunk
            if len(form) > MAX_FORM_BYTES:
                return PlainTextResponse("The form is too large.", 413)
        digest = _digest(parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip())
        if not self._admits(digest):
            return HTMLResponse(SIGN_IN % "Wrong token · 令牌不正确", 401)
        # A relative address keeps the link that was asked for, and cannot lead elsewhere.
        response = RedirectResponse("?" + request.scope["query_string"].decode("latin-1"), 303)
        response.set_cookie(COOKIE, digest, httponly=True, secure=request.url.is_secure)
        return response


def _digest(token: str) -> str:
    """What the cookie holds, so that the collector's token itself is never in a browser's jar."""
    return hmac.new(token.encode(), COOKIE.encode(), hashlib.sha256).hexdigest()
