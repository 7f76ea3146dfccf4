"""The address holds all that a page shows, so every view has a link and Back works."""

from urllib.parse import urlencode

import streamlit as st

from spanjury_evaluator.domain.run import CaseResult


def href(path: str, /, **query: object) -> str:
    query = {"lang": param("lang")} | query
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def here(**changes: object) -> str:
    """This page with other parameters. A changed filter starts at its first page again."""
    return href("", **(st.query_params.to_dict() | {"page": None} | changes)) or "?"


def case_href(run_id: str, result: CaseResult) -> str:
    return href("/case", run=run_id, id=result.id, repeat=result.repeat)


def param(name: str) -> str | None:
    return st.query_params.get(name) or None


def offset(size: int) -> int:
    """How many items come before the page that the address asks for."""
    page = (param("page") or "")[:6]
    return max(int(page) - 1, 0) * size if page.isdecimal() else 0
