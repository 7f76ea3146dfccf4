"""Other tools' values as a span holds them: text, ids and times."""

import ast
import hashlib
import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from spanjury_collector.errors import BadValue

Record = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEX = re.compile(r"[0-9a-f]+")
_YEAR_2001_NS = 10**18


def first(record: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that is filled."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def as_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode()  # half an emoji stays an escape


def as_attributes(values: Mapping[str, Any]) -> dict[str, str]:
    """As text, which is how the store keeps every attribute."""
    texts = {}
    for key, value in values.items():
        if isinstance(value, float) and not math.isnan(value):
            # A column with gaps holds its whole numbers as floats.
            texts[key] = str(int(value) if value.is_integer() else value)
        elif value is not None and not isinstance(value, float):
            texts[key] = value if isinstance(value, str) else as_json(value)
    return texts


def decoded(value: Any) -> Any:
    """A list or an object that a table holds as text: JSON, or Python's, as pandas writes CSV."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value)
            except (ValueError, SyntaxError, TypeError, MemoryError):
                continue
    return value


def is_python(value: Any) -> bool:
    """Whether it is a list or a dict as Python prints it."""
    return isinstance(value, str) and value.startswith(("{'", "[{'", "['"))


def hex_id(id: Any, digits: int) -> str:
    """An OTLP id. One that is too long, or no hex, is hashed, so that its references still meet."""
    if id is None or id == "":
        raise BadValue("a span has no id, or no trace id")
    plain = str(id).lower().removeprefix("0x").replace("-", "")
    if len(plain) <= digits and _HEX.fullmatch(plain):
        return plain.zfill(digits)
    return hashlib.sha256(as_json(id).encode()).hexdigest()[:digits]


def nanoseconds(moment: Any) -> int:
    """From a date, its ISO text, or a count since 1970 in any unit. No time zone means UTC."""
    try:
        if isinstance(moment, str):
            is_count = moment.replace(".", "", 1).isdigit()
            moment = json.loads(moment) if is_count else datetime.fromisoformat(moment.strip())
        if isinstance(moment, datetime):
            aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return int((aware - _EPOCH) // timedelta(microseconds=1)) * 1000
        counts = (moment * unit for unit in (1, 10**3, 10**6, 10**9))
        return int(next(count for count in counts if count >= _YEAR_2001_NS))
    except (ValueError, TypeError, OverflowError, StopIteration):
        raise BadValue(
            "{value} is no time such as 2026-01-31T09:30:00Z", value=as_json(moment)[:50]
        ) from None


def duration_ns(start_ns: int, end: Any) -> int | None:
    """None for a span that has not ended."""
    return None if end in (None, "") else nanoseconds(end) - start_ns
