import re
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.scripted_model import Reply, scripted_model

KEY = "sk-proj-Zx81Lq0aVb27Nm45Kd93Tt66Rr"


def shop_model(request):
    ticket = re.search(r"ticket is ([\w-]+)", request.text)
    if request.tools and request.messages[-1]["role"] == "user":
        return Reply(tool_calls=[("find_order", {"ticket": ticket[1]})])
    return f"Done: it has shipped. Your ticket is {ticket and ticket[1]}."


@pytest.fixture
def model(monkeypatch):
    with scripted_model(shop_model) as server:
        monkeypatch.setenv("MODEL_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server


@pytest.fixture
def agents():
    return lambda name: f"{Path(__file__).with_name('agents.py')}:{name}"


@pytest.fixture
def pausing_model():
    """It serves one stream, whose second event is 2 only if the first was read before it."""
    first_was_read = threading.Event()

    def serve():
        with listener.accept()[0] as connection:
            connection.recv(1 << 16)
            head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
            connection.sendall(head + b"data: 1\n\n")
            connection.sendall(b"data: %d\n\n" % (2 if first_was_read.wait(30) else 0))
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(1 << 16):
                pass

    def read(lines):
        first = next(lines)
        first_was_read.set()
        return [first, *filter(None, lines)]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", read=read)
