"""Who may reach the dashboard: whoever holds the token, from the dashboard's own pages."""

import hashlib
import hmac
from urllib.parse import parse_qs, quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spanjury_collector.hosts import is_loopback
from spanjury_collector.phrases import Phrase
from spanjury_dashboard.launch import Access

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
<meta name="viewport" content="width=device-width"><title>Spanjury</title>
<form method="post" style="font:16px/1.5 system-ui;max-width:26em;margin:24vh auto;padding:0 1em;
display:grid;gap:.8em"><b style="font-size:1.5em">Spanjury</b><label for="token">%s</label>
<input id="token" name="token" type="password" autofocus required style="font:inherit;padding:.5em">
<button style="font:inherit;padding:.5em;border:0;border-radius:7px;background:#4f46e5;color:#fff">
%s</button><small style="opacity:.75">%s</small></form>"""


def _both(phrase: Phrase, between: str = " · ") -> str:
    """The sign-in page comes before a language is chosen."""
    return f"{phrase}{between}{phrase.in_language('zh')}"


ASK = _both(Phrase("Access token"))
WRONG = f'<span role="alert" style="color:#e5484d">{_both(Phrase("Wrong token"))}</span>'
WHERE_OWN = Phrase(
    "Open the link that Spanjury printed when it started, or paste the token from {file}.",
    file="<code>.spanjury/access/token</code>",
)
WHERE_SET = Phrase(
    "The token is set in {variable} or {file}.",
    variable="<code>SPANJURY_TOKEN</code>",
    file="<code>otel-config.yaml</code>",
)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._pass = _digest(access.token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        refusal = self._refusal(connection)
        if scope["type"] == "websocket":
            if refusal or not self._has_cookie(connection):
                return await send({"type": "websocket.close", "code": 1008})
            return await self._app(scope, receive, send)
        if refusal:
            return await PlainTextResponse(refusal, 403)(scope, receive, send_guarded)
        answer = await self._answer(Request(scope, receive))
        return await answer(scope, receive, send_guarded)

    def _refusal(self, connection: HTTPConnection) -> str | None:
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return "The Host header is malformed."
        if not self._access.configured and not is_loopback(name):
            return "The dashboard answers only at localhost until you set SPANJURY_TOKEN."
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return "Pages on another origin may not use the dashboard."
        return None

    async def _answer(self, request: Request) -> ASGIApp:
        """The dashboard itself, or a step of signing in."""
        signed_in = self._has_cookie(request)
        if (token := request.query_params.get("token")) is not None:
            if not signed_in and not self._admits(_digest(token)):
                return await self._sign_in(request, WRONG)
            # A browser trades the token for a cookie, so that a copied address gives nothing away.
            is_browser = "text/html" in request.headers.get("accept", "")
            return self._welcome(request) if is_browser else self._app
        return self._app if signed_in else await self._sign_in(request, ASK)

    async def _sign_in(self, request: Request, label: str) -> Response:
        if request.method == "POST":
            form = b""
            async for chunk in request.stream():
                form += chunk
                if len(form) > MAX_FORM_BYTES:
                    return PlainTextResponse("The form is too large.", 413)
            token = parse_qs(form.decode(errors="replace")).get("token", [""])[0]
            if self._admits(_digest(token.strip())):
                return self._welcome(request)
            label = WRONG
        where = WHERE_SET if self._access.configured else WHERE_OWN
        words = label, _both(Phrase("Sign in")), _both(where, "<br><br>")
        return HTMLResponse(SIGN_IN % words, 401)

    def _welcome(self, request: Request) -> Response:
        # A relative address keeps the page that was asked for, and cannot lead elsewhere.
        query = request.url.remove_query_params("token").query
        page = quote(request.scope["path"].rpartition("/")[2])
        response = RedirectResponse(f"?{query}" if query else f"./{page}", 303)
        secure = request.url.is_secure
        response.set_cookie(_cookie_name(request), self._pass, httponly=True, secure=secure)
        return response

    def _has_cookie(self, connection: HTTPConnection) -> bool:
        return self._admits(connection.cookies.get(_cookie_name(connection), ""))

    def _admits(self, digest: str) -> bool:
        return hmac.compare_digest(digest.encode(), self._pass.encode())


def _cookie_name(connection: HTTPConnection) -> str:
    """Cookies ignore ports, so two projects' dashboards would otherwise sign each other out."""
    return f"{COOKIE}_{connection.scope['server'][1]}"


def _digest(token: str) -> str:
    """What the cookie holds, so that the collector's token itself is never in a browser's jar."""
    return hmac.new(token.encode(), COOKIE.encode(), hashlib.sha256).hexdigest()
