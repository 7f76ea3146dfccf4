"""Set SPANJURY_TEST_CLICKHOUSE_URL to run the tests that take `db` against a server or cluster."""

import os
import uuid
from urllib.parse import urlsplit

import pytest

from spanjury_collector.store import open_store


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """One store for many tests, which keep apart by session id."""
    if not (url := os.environ.get("SPANJURY_TEST_CLICKHOUSE_URL")):
        with open_store(tmp_path_factory.mktemp("home")) as store:
            yield store
        return
    database = f"spanjury_test_{uuid.uuid4().hex}"
    with open_store(url=urlsplit(url)._replace(path=f"/{database}").geturl()) as store:
        yield store
        cluster = store.connection.cluster
        store.command(f"DROP DATABASE {database}" + (f" ON CLUSTER '{cluster}'" if cluster else ""))


@pytest.fixture
def session():
    return f"session-{uuid.uuid4().hex}"
