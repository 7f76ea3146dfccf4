"""How values are written on a page."""

import json
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import streamlit as st

from spanjury_dashboard.ui.language import local
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.text import clip_lines
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import amount

MAX_CHARACTERS = 20_000


def when(moment: datetime | int, pattern: str = "%Y-%m-%d %H:%M") -> str:
    """A time, or nanoseconds since 1970, in the browser's time zone."""
    if isinstance(moment, int):
        moment = datetime.fromtimestamp(moment / 1e9, UTC)
    return moment.astimezone(_zone()).strftime(pattern)


def _zone() -> tzinfo:
    try:
        return ZoneInfo(st.context.timezone or "")
    except (ValueError, ZoneInfoNotFoundError):
        return timezone(timedelta(minutes=-(st.context.timezone_offset or 0)))


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def clip(text: str, most: int = MAX_CHARACTERS) -> str:
    """Long text, cut where a browser would struggle. The cut is always said."""
    return local(clip_lines(text, most))


def run_title(run: Run) -> str:
    return run.name or RunView(run).subject or run.id


def run_label(run: Run) -> str:
    rate = amount(run.summary.pass_rate if run.finished else None, "share")
    return f"{run_title(run)} · {rate} · {when(run.created_at, '%m-%d %H:%M')} · {run.id[:6]}"
