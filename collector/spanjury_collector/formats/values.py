"""Other tools' values as a span holds them."""

import json
from collections.abc import Mapping
from typing import Any


def first(record: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that is filled."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def as_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return text.encode(errors="backslashreplace").decode()  # half an emoji stays an escape


def as_attributes(values: Mapping[str, Any]) -> dict[str, str]:
    """As text, which is how the store keeps every attribute."""
    return {
        key: value if isinstance(value, str) else as_json(value)
        for key, value in values.items()
        if value is not None
    }


def decoded(value: Any) -> Any:
    """Tables and databases keep a list or an object as its JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except ValueError:
            pass
    return value
