"""The pages, and the frame around them."""

from collections.abc import Callable

import streamlit as st

from spanjury_dashboard.pages import (
    case,
    cases,
    compare,
    history,
    production,
    review,
    run,
    sessions,
    sql,
    start,
)
from spanjury_dashboard.ui import views
from spanjury_dashboard.ui.language import lang, word

# Path: what draws it, and the entry of the top bar that it belongs to.
PAGES: dict[str, tuple[Callable[[], None], str]] = {
    "": (run.draw, "latest"),
    "run": (run.draw, "runs"),
    "runs": (history.draw, "runs"),
    "cases": (cases.draw, "runs"),
    "case": (case.draw, "runs"),
    "start": (start.draw, "start"),
    "compare": (compare.draw, "compare"),
    "production": (production.draw, "production"),
    "sessions": (sessions.draw_all, "sessions"),
    "session": (sessions.draw_one, "sessions"),
    "review": (review.draw, "review"),
    "sql": (sql.draw, "sql"),
}


# The pages that people leave open.
REFRESH_SECONDS = {"": 30, "runs": 30, "production": 60}


def warm_up() -> None:
    views.compile_templates()


def main() -> None:
    pages = [
        st.Page(draw, title=section, url_path=path or "latest", default=not path)
        for path, (draw, section) in PAGES.items()
    ]
    page = st.navigation(pages, position="hidden")
    title, logo = f"{word(page.title)} · Spanjury", views.asset("logo.svg")
    st.set_page_config(title, logo, "wide", run_every=REFRESH_SECONDS.get(page.url_path))
    st.html(f"<style>{views.asset('style.css')}</style>")
    views.show("frame.bar", section=page.title, lang=lang(), logo=logo)
    with views.guarded():
        page.run()
