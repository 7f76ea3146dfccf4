"""English and Chinese. Every string of the dashboard is in strings.toml."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st

from spanjury.attributes import Module
from spanjury_evaluator.analysis.aggregate import LATENCIES
from spanjury_evaluator.diagnosis import advice
from spanjury_evaluator.metrics.catalog import METRICS, RUN_FIGURES
from spanjury_evaluator.metrics.scopes import SCOPES

_METRICS = METRICS | {figure.name: figure for figure in RUN_FIGURES}


@cache
def _strings() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("strings.toml").read_text("utf-8"))


def lang() -> str:
    """The link's language, or else the browser's."""
    wanted = st.query_params.get("lang") or st.context.locale or ""
    return "zh" if wanted.lower().startswith("zh") else "en"


def _(english: str, /, **values: object) -> str:
    text: str = _strings()["chinese"].get(english, english) if lang() == "zh" else english
    return text.format(**values)


def word(code: str) -> str:
    """What a status, a figure, a module or a metric is called. A user's own name stays as it is."""
    if titles := _strings()["words"].get(code):
        return str(titles[lang() == "zh"])
    if code in tuple(Module):
        return module_title(code)
    if code.endswith("_ms") and code.removesuffix("_ms") in LATENCIES:
        return _("{name} time", name=word(code.removesuffix("_ms")))
    if metric := _METRICS.get(code):
        return metric.title_zh if lang() == "zh" else metric.title
    if scope := SCOPES.get(code):
        english = code.replace("_", " ").capitalize().replace(" qa", " QA")
        return scope.title_zh if lang() == "zh" else english
    return code


def module_title(module: str) -> str:
    return advice.module_title(module, lang())


def fault(module: str, kind: str = "") -> advice.Advice:
    return advice.advice(module, kind, lang())


def description(name: str) -> str:
    if not (metric := _METRICS.get(name)):
        return ""
    return (metric.description_zh if lang() == "zh" else metric.description).replace("`", "")
