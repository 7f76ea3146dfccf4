"""Run the dashboard beside another command. Nothing here imports Streamlit."""

import json
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from spanjury_collector.errors import UserError
from spanjury_collector.hosts import is_loopback

Tls = tuple[Path, Path]  # certificate and key


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if not token and not is_loopback(host):
        raise UserError(f"the dashboard needs a token to listen on {host}; set SPANJURY_TOKEN")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).split(" (")[0].lower()
        raise UserError(f"the dashboard cannot listen on {host}:{port}: {reason}") from None


def url_of(listener: socket.socket, tls: Tls | None = None) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


@contextmanager
def dashboard(
    host: str = "127.0.0.1", port: int = 8501, token: str | None = None, tls: Tls | None = None
) -> Iterator[str]:
    """Serve the dashboard from a child process, and yield its URL at once.

    The port is already open, so a browser that comes early just waits. Port 0 picks a free one.
    """
    with listen(host, port, token) as listener:
        url = url_of(listener, tls)
        orders = json.dumps({"fd": listener.fileno(), "token": token, "tls": tls}, default=str)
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


def wait_until_ready(url: str, timeout: float = 120) -> None:
    """Block until the dashboard at this URL answers."""
    address = urlsplit(url)
    try:
        with socket.create_connection((address.hostname, address.port or 0), timeout) as link:
            # Any reply will do, even a refusal or a TLS port's hang-up: the server is reading.
            link.sendall(b"HEAD /_stcore/health HTTP/1.0\r\n\r\n")
            link.recv(1)
    except OSError as error:
        raise UserError(f"the dashboard at {url} did not start: {error}") from None
