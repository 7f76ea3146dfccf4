"""How long each page and filter takes to draw in Chromium, on a large home.

SPANJURY_BENCH_SPANS (5,000,000) is how many spans it holds.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.browser import chromium
from benchmarks.compare import ROOT, enlarged
from benchmarks.endless_load import fill
from benchmarks.harness import Row, main
from spanjury_collector.store import open_store
from spanjury_dashboard.launch import dashboard
from spanjury_evaluator.domain.run import now
from spanjury_evaluator.library import evaluate
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.runs.exchange import import_runs
from spanjury_evaluator.storage.archive import Archive

# One tour, in order: what is timed, what to click, and what shows that it has been drawn.
PAGES = (
    ("A run", "tr.link a", "#pass-rate"),
    ("Its cases", ".totals a.tile", ".cases"),
    ("A case", ".cases a", ".verdicts"),
    ("Compare", ".bar a[href='/compare']", ".changes"),
    ("Production", ".bar a[href='/production']", ".pipeline, .column"),
    ("Sessions", ".bar a[href='/sessions']", ".sessions"),
    ("A session", ".sessions a", ".turn"),
    ("Review", ".bar a[href='/review']", ".empty"),
    ("SQL", ".bar a[href='/sql']", ".stTextArea"),
    ("New run", ".bar a[href='/start']", "span.chip"),
    ("Run history", ".bar a[href='/runs']", ".flush tr.link"),
)


def measure(quick: bool) -> Iterator[Row]:
    spans = int(os.environ.get("SPANJURY_BENCH_SPANS", 5e3 if quick else 5e6))
    cases = 300 if quick else 10_000
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), url="") as store:
        os.environ["SPANJURY_HOME"] = folder
        example = evaluate(f"{ROOT}/examples/support_agent/agent.py:answer", ROOT / "datasets")
        for name in ("base", "new"):
            run = enlarged(example, cases, name)
            import_runs(Archive(store), [run.model_copy(update={"created_at": now()})])
        session = fill(Path(folder), spans)[0]
        os.environ["SPANJURY_SETTINGS"] = f"{ROOT}/examples/spanjury.yaml"
        Index(store).catch_up()  # as `spanjury serve` would have
        with dashboard(port=0) as url, chromium() as browser:
            tab = browser.new_page(viewport={"width": 1440, "height": 900}, locale="en")
            tab.set_default_timeout(120_000)
            for job, seconds in _tour(tab, url, session):
                yield Row(f"{job}; {spans:,} spans, runs of {cases:,} cases", "s", seconds)


def _tour(tab: Page, url: str, session: str) -> Iterator[tuple[str, float]]:
    def timed(action: Callable[[], object], drawn: str, text: str = "") -> float:
        tab.wait_for_timeout(500)  # the page before has finished
        started = time.perf_counter()
        action()
        tab.wait_for_function(
            "([drawn, text]) => document.querySelector(drawn)?.textContent.includes(text)",
            arg=[drawn, text],
        )
        return time.perf_counter() - started

    def click(selector: str) -> Callable[[], object]:
        return partial(tab.locator(selector).first.dispatch_event, "click")

    def search(text: str) -> Callable[[], object]:
        tab.locator(".stTextInput input").fill(text)
        return partial(tab.keyboard.press, "Enter")

    timed(partial(tab.goto, url.replace("/?", "/runs?")), "tr.link")  # the server starts
    for name, link, drawn in PAGES:
        yield f"{name}, first visit", timed(click(link), drawn)
    yield "The latest run, with a full page load", timed(partial(tab.goto, url), "#pass-rate")
    timed(click(".totals a.tile"), ".cases")
    yield (
        "Cases, filter by status",
        timed(click(".chip:has-text('Failed')"), ".cases .badge", "Fail"),
    )
    yield "Cases, next page", timed(click(".pager a:last-child"), ".pager", "26–")
    timed(click(".chip"), ".pager", "1–25")
    yield "Cases, search", timed(search("c299"), ".cases a", "c299")
    timed(click(".bar a[href='/sessions']"), ".sessions")
    yield "Sessions, search for an id", timed(search(session), ".sessions a", session)


if __name__ == "__main__":
    main(measure)
