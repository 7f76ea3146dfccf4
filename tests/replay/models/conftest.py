import re
from pathlib import Path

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
