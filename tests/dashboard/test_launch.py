"""The server's life, and who may reach it."""

import http.client
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest

from spanjury_collector.errors import UserError
from spanjury_dashboard.launch import dashboard, wait_until_ready

WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
    "Sec-WebSocket-Protocol": "streamlit",
}
STREAM = "/_stcore/stream"


def ask(url, path="/", body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    upgrade = WEBSOCKET if path == STREAM else {}
    connection.request("POST" if body else "GET", path, body, upgrade | headers)
    response = connection.getresponse()
    connection.close()
    return response


def is_open(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def test_other_origins_and_rebound_names_are_refused(serve, tmp_path):
    with serve(tmp_path) as url:
        assert url.startswith("http://127.0.0.1:")
        assert "frame-ancestors 'none'" in ask(url).getheader("Content-Security-Policy")
        assert ask(url, STREAM, Origin=url).status == 101
        rebound = f"rebound.example:{urlsplit(url).port}"
        for path in ("/", STREAM, "/_stcore/host-config"):
            for origin in ("http://other.example", "http://localhost:1", "null"):
                assert ask(url, path, Origin=origin).status == 403
            assert ask(url, path, Host=rebound, Origin=f"http://{rebound}").status == 403
        assert ask(url, Host="[").status == 403
    assert not is_open(url)


def test_with_a_token_nothing_is_served_before_signing_in(serve, tmp_path):
    with serve(tmp_path, SPANJURY_TOKEN="芝麻") as url:
        assert ask(url).status == 401
        assert ask(url, STREAM, Origin=url).status == 403
        assert ask(url, body="token=wrong").status == 401
        assert ask(url, body="token=" + "x" * 5000).status == 413
        signed = ask(url, "/run?id=1", body="token=%E8%8A%9D%E9%BA%BB")
        assert (signed.status, signed.getheader("Location")) == (303, "?id=1")
        cookie, *flags = signed.getheader("Set-Cookie").split("; ")
        assert {"HttpOnly", "SameSite=lax"} <= set(flags)
        assert ask(url, Cookie=cookie, Host="team.example").status == 200
        assert ask(url, STREAM, Cookie=cookie, Origin=url).status == 101
        assert ask(url, STREAM, Cookie=cookie, Origin="http://other.example").status == 403


def test_a_wide_address_needs_a_token():
    with pytest.raises(UserError, match="needs a token"), dashboard("0.0.0.0", 0):
        pass


def test_a_port_in_use_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli("dashboard", "--port", port, status=2)
    message = f"the dashboard cannot listen on 127.0.0.1:{port}: address already in use"
    assert done.stderr == f"error: {message}\n"


def test_the_child_ends_when_its_parent_is_killed(home):
    script = (
        "import sys; from spanjury_dashboard.launch import dashboard\n"
        "with dashboard(port=0) as url: print(url, 'streamlit' in sys.modules, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as parent:
        url, imported_streamlit = parent.stdout.readline().split()
        wait_until_ready(url)
        parent.kill()
    assert imported_streamlit == "False"
    deadline = time.monotonic() + 60
    while is_open(url) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not is_open(url)
