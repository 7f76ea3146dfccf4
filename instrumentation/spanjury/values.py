"""Python values as JSON and as text."""

import dataclasses
import json
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import ModuleType
from typing import Any
from uuid import UUID

_MAX_DEPTH = 64
_LIBRARY_FOLDERS = (f"{PurePath(dataclasses.__file__).parent}/", f"{PurePath(__file__).parent}/")


def well_formed(text: str) -> str:
    """Text that UTF-8 can carry: halves of a character are joined, or else become U+FFFD."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def is_own_code(module: object) -> bool:
    """Whether a module is the application's, and no installed library's."""
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if file is None:
        return type(module) is ModuleType and module.__name__ == "__main__"  # a notebook
    return "-packages" not in file and not file.startswith(_LIBRARY_FOLDERS)


def same_json(left: object, right: object) -> bool:
    """Equality of JSON values: 2 equals 2.0, long integers are exact, and true is not 1."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same_json(left[k], right[k]) for k in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and left == right


def to_json(value: object) -> str:
    """Any value as JSON text. It never raises and consumes no iterator."""
    try:
        return _encode(value)
    except Exception:  # a cycle, a NaN, an odd key or an object that raises
        return _encode(plain(value))


def to_text(value: object) -> str:
    return value if type(value) is str else to_json(value)


def plain(value: object, _parents: tuple[int, ...] = ()) -> Any:
    """Any value as dicts, lists and scalars."""
    if value is None or type(value) in (str, bool):
        return value
    if id(value) in _parents or len(_parents) > _MAX_DEPTH:
        return "<cycle>"
    parents = (*_parents, id(value))
    try:
        if isinstance(value, Enum):
            return plain(value.value, parents)
        if isinstance(value, str | int | float):
            finite = not isinstance(value, float) or math.isfinite(value)
            return json.loads(_encode(value)) if finite else str(value)
        if isinstance(value, dict):
            return {to_text(plain(k, parents)): plain(v, parents) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item, parents) for item in value]
        return plain(_simpler(value), parents)
    except Exception:
        return f"<{type(value).__name__}>"


def _simpler(value: Any) -> object:
    """One step from an object towards JSON."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return f"<{len(value)} bytes>"
    if hasattr(type(value), "model_dump"):
        return value.model_dump(warnings=False)
    if dataclasses.is_dataclass(type(value)):
        # A field that its class keeps out of `repr` is often a secret.
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar
        return value.item()
    return repr(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_simpler).encode
