"""What a home holds is for its owner alone."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from spanjury_collector.errors import StoreUnavailable
from spanjury_collector.home import home_token, make_home
from spanjury_collector.store import open_store
from tests.collector.helpers import get, post, serve, span, traces


def mode(path):
    return path.stat().st_mode & 0o7777


def test_a_home_that_already_held_a_file_is_made_private(home):
    home.mkdir(0o755)
    (home / "notes.txt").touch()
    assert mode(make_home()) == 0o700
    assert not (home / ".gitignore").exists()


@pytest.mark.parametrize("use", ["shared", "work", "login"])
def test_a_folder_with_other_uses_is_left_alone_and_our_parts_are_private(home, monkeypatch, use):
    home.mkdir()
    home.chmod(before := 0o1777 if use == "shared" else 0o755)
    if use == "work":
        monkeypatch.chdir(home)
    if use == "login":
        monkeypatch.setenv("HOME", str(home))
    home_token()
    assert mode(home) == before
    assert list(home.iterdir()) == [home / "access"]
    assert (mode(home / "access"), mode(home / "access/token")) == (0o700, 0o600)
    assert (home / "access/.gitignore").read_text() == "*\n"


def test_commands_that_start_together_get_one_token(home):
    with ThreadPoolExecutor(8) as pool:
        [token] = set(pool.map(home_token, [home] * 8))
    assert len(token) == 48
    assert home_token(Path("another")) != token


def test_the_stores_own_port_needs_a_password_that_only_the_owner_can_read(store, home):
    assert (mode(home / "store"), mode(home / "store/address")) == (0o700, 0o600)
    port = (home / "store/address").read_text().split()[0]
    with pytest.raises(StoreUnavailable, match="refused the user name or password"):
        open_store(url=f"http://127.0.0.1:{port}")


def test_with_no_token_set_sending_is_open_and_the_api_is_not(home):
    rating = json.dumps({"session_id": "s1", "positive": True}).encode()
    with serve(dashboard=True) as server:
        assert post(server.http, traces(span("s1"))).status == 200
        assert post(server.http, rating, "/api/feedback", "application/json").status == 201
        assert {get(server.http, path).status for path in ("/healthz", "/metrics")} == {200}
        for path in ("/api/runs", "/api/runs/latest", "/api/runs/latest/cases", "/api/%72uns"):
            assert get(server.http, path).status == 401
            assert get(server.http, path, Authorization="Bearer ").status == 401
        for path in ("/api/runs", "/api/runs/latest/cancel"):
            assert post(server.http, b"{}", path, "application/json").status == 401
        assert b"access/token" in get(server.http, "/api/runs").body
        token = server.url("Dashboard").partition("?token=")[2]
        assert token == home_token()
        assert get(server.http, "/api/runs", Authorization=f"Bearer {token}").status == 200
