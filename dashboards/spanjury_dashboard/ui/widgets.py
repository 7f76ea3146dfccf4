"""Widgets whose value lives in the address."""

from collections.abc import Mapping

import streamlit as st

from spanjury_dashboard.ui.links import param


def select(
    name: str, label: str, options: Mapping[str, str], default: str | None = None, every: str = ""
) -> str | None:
    """One key of `options`. With `every`, it is a filter, and that is what no choice is called."""
    chosen = param(name) if param(name) in options else default
    st.session_state[name] = chosen
    st.selectbox(
        label,
        list(options),
        index=None if default is None else 0,
        format_func=lambda key: options.get(key, key),
        key=name,
        on_change=_publish,
        args=(name,),
        placeholder=every or None,
        label_visibility="collapsed" if every else "visible",
    )
    return chosen


def select_many(name: str, label: str, options: Mapping[str, str]) -> list[str]:
    chosen = [key for key in dict.fromkeys((param(name) or "").split(",")) if key in options]
    st.session_state[name] = chosen
    st.multiselect(
        label,
        list(options),
        format_func=lambda key: options.get(key, key),
        key=name,
        on_change=_publish,
        args=(name,),
        placeholder=label,
        label_visibility="collapsed",
    )
    return chosen


def search(label: str) -> str:
    st.session_state["q"] = text = param("q") or ""
    st.text_input(
        label,
        key="q",
        on_change=_publish,
        args=("q",),
        placeholder=label,
        icon=":material/search:",
        label_visibility="collapsed",
    )
    return text.strip()


def _publish(name: str) -> None:
    value = st.session_state[name]
    query = st.query_params.to_dict() | {
        name: ",".join(value) if isinstance(value, list) else value,
        "page": None,
    }
    st.query_params.from_dict({key: text for key, text in query.items() if text})
