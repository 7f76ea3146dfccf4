"""Fixtures that every test may use."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    """Keep the developer's own store, judge and exporter settings out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SPANJURY_", "OTEL_", "OPENAI_")) and "_TEST_" not in name:
                patch.delenv(name)
        patch.setenv("SPANJURY_LANG", "en")
        patch.setenv("SPANJURY_MASK_KEY", "the tests' own")
        yield


@pytest.fixture(scope="session")
def shared():
    """Reference data that is kept beside the repository, because it is other people's."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home, with its parent as the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPANJURY_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def store(home):
    from spanjury_collector.store import open_store

    with open_store() as opened:
        yield opened


@pytest.fixture
def cli(home):
    """Run `spanjury ...` as a user does, and check its exit status."""

    def run(*args, status=0, env=None):
        done = subprocess.run(
            [sys.executable, "-P", "-m", "spanjury_cli", *map(str, args)],
            capture_output=True,
            text=True,
            timeout=300,
            env={**os.environ, "COLUMNS": "120", **(env or {})},
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def free_port():
    def pick():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return pick


@pytest.fixture
def collector(store):
    """Real receivers on free ports, with their URLs in `.grpc` and `.http`."""
    from spanjury_collector.server import load_config, receiving

    with receiving(store, load_config(grpc_port=0, http_port=0)) as listening:
        yield listening
