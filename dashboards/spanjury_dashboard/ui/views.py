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
from spanjury_dashboard.ui import formats, language, links
from spanjury_evaluator.analysis.basis import by_expectations
from spanjury_evaluator.analysis.figures import show_change
from spanjury_evaluator.analysis.wording import result_of
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.services.production.scoring import fault_of
from spanjury_evaluator.services.production.webhook import headline


@cache
def asset(name: str) -> str:
    return files("spanjury_dashboard").joinpath("static", name).read_text("utf-8")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("spanjury_dashboard"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "_": language._,
        "fault": language.fault,
        "fault_of": fault_of,
        "href": links.href,
        "here": links.here,
        "case_href": links.case_href,
        "param": links.param,
        "offset": links.offset,
        "RULES": {name for name, metric in METRICS.items() if metric.by == "rule"},
        "MODULES": [module.value for module in Module],
    }
    templates.filters |= {
        "word": _unfolded(language.word),
        "module": _unfolded(language.module_title),
        "description": _unfolded(language.description),
        "local": lambda said: said.in_language(language.lang()),
        "amount": formats.amount,
        "share": lambda value: formats.amount(value, "share"),
        "ms": lambda value: formats.amount(value, "ms"),
        "change": show_change,
        "result": lambda change: result_of(change).replace(" ", "_"),
        "headline": lambda alert: headline(alert, lang=language.lang()),
        "when": formats.when,
        "json": formats.as_json,
        "clip": formats.clip,
        "run_title": formats.run_title,
    }
    templates.tests["held_to_expectations"] = by_expectations
    return templates


def _unfolded(translate: Callable[[str], str]) -> Callable[..., str]:
    """Jinja would apply a plain filter to a constant once, in the first visitor's language."""
    return pass_context(lambda context, code: translate(code))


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


def notice(text: str, tone: str = "fail", key: str = "") -> None:
    show("frame.notice", key=key, text=text, tone=tone)


@contextmanager
def guarded() -> Iterator[None]:
    """Whatever goes wrong becomes one message, never a traceback."""
    title = language._("This page cannot be shown")
    try:
        yield
    except StoreUnavailable as error:
        show("frame.trouble", title=language._("The store cannot be reached"), text=str(error))
    except UserError as error:
        show("frame.trouble", title=title, text=str(error))
    except Exception:
        logging.getLogger(__name__).exception("a page failed")
        text = language._("The details are in the terminal that runs the dashboard.")
        show("frame.trouble", title=title, text=text)


def go(address: str) -> None:
    """Follow a link of ours, as a click would."""
    _component()(key="go", data={"go": address})
