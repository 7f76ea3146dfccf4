"""Each kind of value in a case, from the ways that people write it. Faults are ValueErrors."""

import ast
import json
import re
from typing import Any

from spanjury_evaluator.cases.formats.json_text import parse_value
from spanjury_evaluator.cases.formats.source import Bare, Unreadable, plain, whole_characters

_NONE = ("null", "无")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "是"), True) | dict.fromkeys(
    ("false", "no", "n", "0", "否"), False
)
# Not "[Sale] now" or "{name}", which are keywords.
_LOOKS_LIKE_JSON = re.compile(r"""[\[{]\s*["'“{]|\[(\s*|[\d.]+|[^,]*,.*)\]$""", re.DOTALL)
_TOOL_NAME = r"[^\s(){}\[\],，、;；]+"


def text(value: Any) -> str:
    if isinstance(value, str):
        return whole_characters(value)
    if isinstance(value, Bare):
        return value.text
    if isinstance(value, int | float):
        return str(value).lower()
    found = "null" if value is None else "an object" if isinstance(value, dict) else "a list"
    raise ValueError(f"expected text, found {found}; put text in quotes")


def name(value: Any) -> str:
    return text(value).strip()


def name_or_none(value: Any) -> str | None:
    return None if value is None or name(value).lower() in _NONE else name(value)


def prose(value: Any) -> str:
    return "\n".join(map(text, value)) if isinstance(value, list) else text(value)


def flag(value: Any) -> bool:
    if (truth := _TRUTH.get(name(value).lower())) is None:
        raise ValueError("expected true or false")
    return truth


def count(value: Any) -> int:
    if not (digits := name(value)).isdecimal():
        raise ValueError("expected a whole number")
    return int(digits)


def mapping(value: Any) -> dict[str, Any]:
    found = plain(parse_value(value) if isinstance(value, str) else value)
    if not isinstance(found, dict):
        raise ValueError("expected an object")
    return found


def items(value: Any, separators: str = "\n") -> list[Any]:
    """A list, a JSON array in a text, a text with an item on each line, or a lone item."""
    if isinstance(value, list | tuple):
        return list(value)
    if not isinstance(value, str):
        return [] if value is None else [value]
    if _LOOKS_LIKE_JSON.match(value.strip()):
        try:
            parsed = parse_value(value)
        except Unreadable as error:
            raise ValueError(f"{error}; write a JSON array, or one item on each line") from None
        return parsed if isinstance(parsed, list) else [parsed]
    return [item for part in re.split(f"[{separators}]", value) if (item := part.strip())]


def texts(value: Any, separators: str = "\n") -> list[str]:
    found = [text(item) for item in items(value, separators)]
    if not all(item.strip() for item in found):
        raise ValueError("an item is empty")
    return found


def names(value: Any) -> list[str]:
    if isinstance(value, str) and name_or_none(value) is None:
        return []
    return [item.strip() for item in texts(value, "\n,，、;；")]


def calls(value: Any) -> list[Any]:
    if isinstance(value, str) and value.strip().lower() in (*_NONE, "none", "n/a"):
        return []
    return items(value, "\n" if isinstance(value, str) and "(" in value else "\n,，、;；")


def call(value: Any) -> Any:
    """A call as an object: from a name, `name(a=1)`, OpenAI's shape or BFCL's."""
    if not isinstance(value, dict):
        return _written_call(name(value))
    if isinstance(value.get("function"), dict):
        return value["function"]
    if len(value) == 1:
        [(tool, arguments)] = value.items()
        if isinstance(arguments, dict) and tool != "arguments":
            choices = arguments and all(isinstance(item, list) for item in arguments.values())
            return {"name": tool, "acceptedArguments" if choices else "arguments": arguments}
    return value


def _written_call(written: str) -> dict[str, Any]:
    if re.fullmatch(_TOOL_NAME, written):
        return {"name": written}
    try:
        if match := re.fullmatch(rf"({_TOOL_NAME})\s*(\(.*\))", written, re.DOTALL):
            node = ast.parse(f"f{match[2]}", mode="eval").body
            if isinstance(node, ast.Call) and not node.args and all(k.arg for k in node.keywords):
                arguments = {word.arg: _literal(word.value) for word in node.keywords}
                return {"name": match[1], "arguments": arguments}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    shapes = """a tool's name, name(key="value") or {"name": ..., "arguments": {...}}"""
    raise ValueError(f"cannot read {written[:60]!r} as a call; write {shapes}")


def _literal(node: ast.expr) -> object:
    if isinstance(node, ast.Name):
        return {"true": True, "false": False, "null": None}.get(node.id, node.id)
    return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))


def accepted(value: Any) -> dict[str, list[Any]]:
    return {key: v if isinstance(v, list) else [v] for key, v in mapping(value).items()}
