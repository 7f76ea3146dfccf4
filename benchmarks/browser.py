"""Headless Chromium for the dashboard's benchmark and tests."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

NO_CHROMIUM = "needs Chromium: put it on PATH, or name it in SPANJURY_TEST_CHROMIUM"
NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def find_chromium() -> str | None:
    names = (os.environ.get("SPANJURY_TEST_CHROMIUM"), "chromium", "chromium-browser")
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    if not (path := find_chromium()):
        raise RuntimeError(NO_CHROMIUM)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=NO_BACKGROUND_TRAFFIC) as browser,
    ):
        yield browser
