import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from spanjury_collector.store import open_store
from spanjury_collector.store.migrations import tables
from tests.scripted_model import scripted_model


@pytest.fixture(scope="module")
def module_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    with open_store(folder) as opened:
        yield folder, opened


@pytest.fixture
def store(module_store, home, monkeypatch):
    """One store process for the module, emptied for each test."""
    folder, opened = module_store
    monkeypatch.setenv("SPANJURY_HOME", str(folder))
    for table in (*tables(opened), *tables(opened, index=True)):
        opened.command(f"TRUNCATE TABLE {table}")
    return opened


@pytest.fixture
def judge(store, monkeypatch):
    with scripted_model(lambda request: {"reasoning": "Fine.", "passed": True}) as model:
        for name, value in model.judge_env.items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.fixture
def webhook():
    """A listener with `.url`. It gives `.replies` first, then takes each post into `.posts`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not server.replies:
                server.posts.append(body)
                server.paths.append(self.path)
            status, reply = server.replies.pop(0) if server.replies else (200, {})
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/hook?key=k"
        server.posts, server.paths, server.replies = [], [], []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
