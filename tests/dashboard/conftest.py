"""One home with a healthy and a faulty run, one dashboard on it, and one browser."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from benchmarks.browser import NO_CHROMIUM, chromium, find_chromium
from spanjury_collector.store import open_store
from spanjury_dashboard.launch import dashboard
from spanjury_evaluator.storage.archive import Archive
from tests.dashboard.shop import LITERAL, ORDER

CALL = {"name": "get_order", "arguments": {"order": ORDER, "detail": "full"}}
CASES = [
    {"id": "order", "userInput": "My order?", "sceneName": "Orders", "expectedToolCalls": [CALL]},
    {
        "id": LITERAL,
        "userInput": LITERAL,
        "sceneName": LITERAL,
        "expectedIntent": LITERAL,
        "expectedContains": [LITERAL],
    },
    *(
        {"id": f"price-{n}", "userInput": f"Price {n}?", "expectedContains": ["$9"]}
        for n in range(38)
    ),
]
AGENT = {
    "target": f"{Path(__file__).with_name('shop.py')}:answer",
    "datasets": ["cases.json"],
    "variants": {"faulty": {"env": {"SHOP_FAULTY": "1"}}, "slow": {"env": {"SHOP_DELAY": "5"}}},
}


@contextmanager
def dashboard_in(folder, **environment):
    """The child takes its folder and environment when it starts, so ours are put back at once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, value in {"SPANJURY_HOME": folder / "home", **environment}.items():
            patch.setenv(name, str(value))
        with dashboard(port=0) as url:
            patch.undo()
            yield url


@pytest.fixture(scope="session")
def serve():
    return dashboard_in


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running, which must end before other modules' tests begin.
    if not find_chromium():
        pytest.skip(NO_CHROMIUM)
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "cases.json").write_text(json.dumps(CASES))
    (folder / "spanjury.yaml").write_text(json.dumps({"agents": {"shop": AGENT}}))

    def spanjury(*arguments):
        command = ["env", "SPANJURY_HOME=home", sys.executable, "-m", "spanjury_cli", *arguments]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    with open_store(folder / "home") as store, dashboard_in(folder) as link:
        spanjury("run", "--name", "healthy")
        spanjury("run", "--name", LITERAL, "--variant", "faulty")
        archive = Archive(store)
        healthy, faulty = archive.find("healthy"), archive.find(LITERAL)
        yield SimpleNamespace(
            url=link.partition("/?")[0],
            token=link.partition("token=")[2],
            folder=folder,
            store=store,
            archive=archive,
            healthy=healthy,
            faulty=faulty,
            spanjury=spanjury,
        )


@pytest.fixture(scope="module")
def tab(browser):
    """Shared by a module's tests, so that Streamlit's scripts are fetched and compiled once."""
    expect.set_options(timeout=60_000)
    with browser.new_context(viewport={"width": 1440, "height": 900}, locale="en-GB") as context:
        context.set_default_timeout(60_000)
        yield context.new_page()
