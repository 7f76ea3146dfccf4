"""The pages, and the frame around them."""

import logging
from collections.abc import Callable

import streamlit as st

from spanjury_collector.errors import StoreUnavailable, UserError
from spanjury_dashboard.pages import case, cases, compare, history, review, run, sql, start
from spanjury_dashboard.ui import views
from spanjury_dashboard.ui.language import _, lang, word

# Path: what draws it, and the entry of the top bar that it belongs to.
PAGES: dict[str, tuple[Callable[[], None], str]] = {
    "": (run.draw, "latest"),
    "run": (run.draw, "runs"),
    "runs": (history.draw, "runs"),
    "cases": (cases.draw, "runs"),
    "case": (case.draw, "runs"),
    "start": (start.draw, "start"),
    "compare": (compare.draw, "compare"),
    "review": (review.draw, "review"),
    "sql": (sql.draw, "sql"),
}


def warm_up() -> None:
    views.compile_templates()


def main() -> None:
    pages = [
        st.Page(draw, title=section, url_path=path or "latest", default=not path)
        for path, (draw, section) in PAGES.items()
    ]
    page = st.navigation(pages, position="hidden")
    st.set_page_config(f"{word(page.title)} · Spanjury", views.asset("logo.svg"), "wide")
    st.html(f"<style>{views.asset('style.css')}</style>")
    views.show("frame.bar", section=page.title, lang=lang(), logo=views.asset("logo.svg"))
    try:
        page.run()
    except StoreUnavailable as error:
        views.show("frame.trouble", title=_("The store cannot be reached"), text=str(error))
    except UserError as error:
        views.show("frame.trouble", title=_("This page cannot be shown"), text=str(error))
    except Exception:
        logging.getLogger(__name__).exception("a page failed")
        text = _("The details are in the terminal that runs the dashboard.")
        views.show("frame.trouble", title=_("This page cannot be shown"), text=text)
