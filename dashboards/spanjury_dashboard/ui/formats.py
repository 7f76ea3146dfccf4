"""How values are written on a page."""

import json
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import streamlit as st

from spanjury_dashboard.ui.language import _
from spanjury_evaluator.analysis.figures import Unit, show
from spanjury_evaluator.domain.run import Run

UNKNOWN = "–"
MAX_CHARACTERS = 20_000


def amount(value: float | None, unit: Unit = "number") -> str:
    return UNKNOWN if value is None else show(value, unit)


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
    if len(text) <= most:
        return text
    return f"{text[:most]}… " + _("({n} more characters)", n=f"{len(text) - most:,}")


def run_title(run: Run) -> str:
    return run.name or " · ".join(filter(None, [run.agent, run.graph, run.variant])) or run.id


def run_label(run: Run) -> str:
    rate = amount(run.summary.pass_rate if run.finished else None, "share")
    return f"{run_title(run)} · {rate} · {when(run.created_at, '%m-%d %H:%M')} · {run.id[:6]}"
