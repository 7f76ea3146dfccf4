"""Templates on the page.

Recorded text reaches a page only through these templates, which escape it, or as the value or an
option of a widget. Streamlit's labels, captions and messages read Markdown, so they never get it.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context

from spanjury.attributes import Module
from spanjury_collector.errors import StoreUnavailable, UserError
from spanjury_collector.phrases import Phrase
from spanjury_dashboard.ui import formats, language, links
from spanjury_evaluator.domain.units import show_change
from spanjury_evaluator.present import names
from spanjury_evaluator.present.case import OUTSIDE, blamed_title, outcome
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import Words, amount
from spanjury_evaluator.services.production.webhook import headline


@cache
def asset(name: str) -> str:
    return files("spanjury_dashboard").joinpath("static", name).read_text("utf-8")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("spanjury_dashboard"),
        autoescape=True,
        finalize=pass_context(lambda context, value: _localised(value)),
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "_": language._,
        "view_of": RunView,
        "outcome": outcome,
        "href": links.href,
        "here": links.here,
        "case_href": links.case_href,
        "param": links.param,
        "offset": links.offset,
        "RULES": names.RULES,
        "OUTSIDE": list(OUTSIDE),
        "MODULES": [module.value for module in Module],
    }
    templates.filters |= {
        "word": _unfolded(language.word),
        "module": _unfolded(blamed_title),
        "description": _unfolded(
            lambda name: language.local(names.description(name)).replace("`", "")
        ),
        "local": language.local,
        "amount": amount,
        "share": lambda value: amount(value, "share"),
        "ms": lambda value: amount(value, "ms"),
        "change": show_change,
        "headline": headline,
        "when": formats.when,
        "json": formats.as_json,
        "clip": formats.clip,
        "run_title": formats.run_title,
    }
    return templates


def _localised(value: object) -> object:
    return language.local(value) if isinstance(value, Phrase) else value


def _unfolded(translate: Callable[[str], Words]) -> Callable[..., str]:
    """Jinja would apply a plain filter to a constant once, in the first visitor's language."""
    return pass_context(lambda context, code: language.local(translate(code)))


def compile_templates() -> None:
    for name in _templates().list_templates():
        _templates().get_template(name)


@cache
def _component() -> Any:
    return st.components.v2.component("view", js=asset("view.js"), isolate_styles=False)


def show(view: str, /, *, key: str = "", **values: object) -> str | None:
    """Draw the macro `file.macro`. Returns the `data-action` of a button just pressed in it."""
    file, macro = view.split(".")
    html = getattr(_templates().get_template(f"{file}.html").module, macro)(**values)
    drawn = _component()(key=view + key, data={"html": str(html)}, on_action_change=lambda: None)
    action: str | None = drawn.action
    return action


def notice(text: Words, tone: str = "fail", key: str = "") -> None:
    show("frame.notice", key=key, text=text, tone=tone)


@contextmanager
def guarded() -> Iterator[None]:
    """Whatever goes wrong becomes one message, never a traceback."""
    title = language._("This page cannot be shown")
    try:
        yield
    except StoreUnavailable as error:
        show("frame.trouble", title=language._("The store cannot be reached"), text=error.phrase)
    except UserError as error:
        show("frame.trouble", title=title, text=error.phrase)
    except Exception:
        logging.getLogger(__name__).exception("a page failed")
        text = language._("The details are in the terminal that runs the dashboard.")
        show("frame.trouble", title=title, text=text)


def go(address: str) -> None:
    """Follow a link of ours, as a click would."""
    _component()(key="go", data={"go": address})
