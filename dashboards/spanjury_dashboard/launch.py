"""Run the dashboard beside another command. Nothing here imports Streamlit."""

import html
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from spanjury_collector.errors import UserError
from spanjury_collector.files import replacing
from spanjury_collector.home import home_token, private_folder
from spanjury_collector.hosts import is_loopback

Tls = tuple[Path, Path]  # certificate and key


class Access(NamedTuple):
    """The token that opens the dashboard."""

    token: str
    configured: bool  # by the user; otherwise it is the home's own

    def link(self, url: str) -> str:
        """The address to print. A token that the user set stays out of it, and so out of logs."""
        return url if self.configured else f"{url}/?token={quote(self.token, safe='')}"


def access_with(configured_token: str) -> Access:
    return Access(configured_token or home_token(), bool(configured_token))


def listen(host: str, port: int, access: Access) -> socket.socket:
    if not access.configured and not is_loopback(host):
        raise UserError(
            "the dashboard needs a token to listen on {host}; set SPANJURY_TOKEN", host=host
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).split(" (")[0].lower()
        raise UserError(
            "the dashboard cannot listen on {address}: {reason}",
            address=f"{host}:{port}",
            reason=reason,
        ) from None


def url_of(listener: socket.socket, tls: Tls | None = None) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


@contextmanager
def dashboard(
    host: str = "127.0.0.1", port: int = 8501, token: str | None = None, tls: Tls | None = None
) -> Iterator[str]:
    """Serve the dashboard from a child process, and yield the link that opens it at once.

    The port is already open, so a browser that comes early just waits. Port 0 picks a free one.
    `token` defaults to the one in SPANJURY_TOKEN or otel-config.yaml. If it is empty, the home's
    own token is used, and the link carries it.
    """
    if token is None:
        from spanjury_collector.server.config import configured_token

        token = configured_token()
    access = access_with(token)
    with listen(host, port, access) as listener:
        url = access.link(url_of(listener, tls))
        orders = json.dumps({"fd": listener.fileno(), "access": access, "tls": tls}, default=str)
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "spanjury_dashboard.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C is the parent's to handle
            bufsize=0,
        )
    with child:
        try:
            # The pipe keeps the token out of `ps`, and its end tells the child that we have gone.
            assert child.stdin
            child.stdin.write(orders.encode() + b"\n")
            yield url
        finally:
            child.terminate()
            try:
                child.wait(5)
            except subprocess.TimeoutExpired:
                child.kill()


def open_in_browser(link: str) -> None:
    """Open the link, if a person is at the terminal and there is a screen."""
    import webbrowser

    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if not has_screen or not sys.stdout.isatty():
        return
    with suppress(OSError, UserError):  # the link has been printed as well
        if urlsplit(link).query:
            # Every user can read a browser's command line, so a private page forwards to the link.
            page = private_folder("access") / "dashboard.html"
            forward = f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">'
            with replacing(page, mode=0o600) as draft:
                draft.write(f"<!doctype html>{forward}".encode())
            link = page.as_uri()
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()


def wait_until_ready(url: str, timeout: float = 120) -> None:
    """Block until the dashboard at this URL answers."""
    address = urlsplit(url)
    try:
        with socket.create_connection((address.hostname, address.port or 0), timeout) as link:
            # Any reply will do, even a refusal or a TLS port's hang-up: the server is reading.
            link.sendall(b"HEAD /_stcore/health HTTP/1.0\r\n\r\n")
            link.recv(1)
    except OSError as error:
        raise UserError(
            "the dashboard at {url} did not start: {error}", url=url, error=error
        ) from None
