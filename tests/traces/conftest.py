import json
from pathlib import Path

import pytest

from spanjury_collector.otlp.files import read_requests
from spanjury_collector.store import open_store

RECORDINGS = Path(__file__).with_name("recordings")


def load(store, files):
    requests = [request for file in files for request in read_requests(file)]
    for receipt in [store.submit(*request) for request in requests]:
        receipt.result()


@pytest.fixture(scope="package")
def recorded_home(tmp_path_factory):
    return tmp_path_factory.mktemp("traces") / "home"


@pytest.fixture(scope="package")
def recorded(recorded_home):
    """A store with our own recordings, sent twice. Each session is named after its file."""
    with open_store(recorded_home) as store:
        for _ in range(2):
            load(store, sorted(RECORDINGS.iterdir()))
        yield store


@pytest.fixture(scope="package")
def captures(recorded, shared):
    """Adds the reference captures to that store, and gives what each should show."""
    load(recorded, sorted(shared.glob("captures/*/[0-9]*")))
    files = sorted(shared.glob("captures/*/expected.json"))
    return {file.parent.name: json.loads(file.read_text("utf-8")) for file in files}


@pytest.fixture
def spanjury(cli, recorded, recorded_home):
    return lambda *args, **options: cli(*args, env={"SPANJURY_HOME": str(recorded_home)}, **options)
