"""The server's life, and who may reach it."""

import http.client
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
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


def test_with_no_token_set_the_link_carries_the_homes_own(serve, tmp_path):
    with serve(tmp_path) as link:
        url, _, token = link.partition("/?token=")
        assert token == (tmp_path / "home/access/token").read_text()
        for path in ("/", "/runs", "/?token=", "/?token=wrong", "/media/export.json"):
            assert ask(url, path).status == 401
        assert ask(url, STREAM, Origin=url).status == 403
        assert ask(url, f"/?token={token}").status == 200  # a script keeps no cookie
        for path, then in {"/?": "./", "/runs?": "./runs", "/run?id=1&": "?id=1"}.items():
            signed = ask(url, f"{path}token={token}", Accept="text/html")
            assert (signed.status, signed.getheader("Location")) == (303, then)
        assert token not in signed.getheader("Set-Cookie")


def test_the_command_heeds_a_token_in_the_collectors_file(home):
    Path("otel-config.yaml").write_text(
        "extensions: {bearertokenauth: {token: sesame}}\nprocessors: {batch: {}}"
    )
    command = [sys.executable, "-m", "spanjury_cli", "dashboard", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[1]
            assert "sesame" not in url
            assert (ask(url).status, ask(url, body="token=sesame").status) == (401, 303)
        finally:
            process.terminate()


def test_other_origins_and_rebound_names_are_refused(serve, tmp_path):
    with serve(tmp_path) as link:
        url, _, token = link.partition("/?token=")
        assert url.startswith("http://127.0.0.1:")
        assert "frame-ancestors 'none'" in ask(url).getheader("Content-Security-Policy")
        cookie = ask(url, body=f"token={token}").getheader("Set-Cookie").partition(";")[0]
        signed_in = partial(ask, url, Cookie=cookie)
        assert signed_in(STREAM, Origin=url).status == 101
        rebound = f"rebound.example:{urlsplit(url).port}"
        for path in ("/", STREAM, "/_stcore/host-config"):
            for origin in ("http://other.example", "http://localhost:1", "null"):
                assert signed_in(path, Origin=origin).status == 403
            assert signed_in(path, Host=rebound, Origin=f"http://{rebound}").status == 403
        assert signed_in(Host="[").status == 403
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


def test_a_wide_address_needs_a_token(home):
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
