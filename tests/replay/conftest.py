import json

import pytest

from spanjury_collector.store import open_store


@pytest.fixture(scope="package")
def kept_home(tmp_path_factory):
    """One home for all these tests, with its store kept running."""
    folder = tmp_path_factory.mktemp("replay") / "home"
    with open_store(folder):
        yield folder


@pytest.fixture
def home(kept_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPANJURY_HOME", str(kept_home))
    return kept_home


@pytest.fixture
def write(home, tmp_path):
    """Write a file in the working folder: text as it is, anything else as JSON."""

    def write_file(name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, "utf-8")
        return name

    return write_file


@pytest.fixture
def replay(write):
    from spanjury_evaluator import evaluate

    def run(agent, *cases, settings=None, **options):
        write("spanjury.yaml", {"replay": {"retry_delay": 0}, **(settings or {})})
        return evaluate(agent, write("cases.json", cases), **options)

    return run
