"""Each kind of value in a case, from the ways that people write it. A bad one raises BadValue."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from typing import Any

from spanjury.values import well_formed
from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.formats.json_text import parse_value
from spanjury_evaluator.datasets.formats.source import Bare, Unreadable, plain
from spanjury_evaluator.domain.patterns import check_schema, compiled
from spanjury_evaluator.domain.text import clip

_NONE = ("null", "无")
_NO_CALLS = (*_NONE, "none", "n/a", "不调用", "不调用工具", "无需调用", "不需要")
_QUOTED_OR_MARK = re.compile(r""""[^"]*"|'[^']*'|[“”][^“”]*[“”]|[‘’][^‘’]*[‘’]|[（），＝]""")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "是"), True) | dict.fromkeys(
    ("false", "no", "n", "0", "否"), False
)
# What DeepEval and LangChain record of a call, besides what was asked of the tool.
_ABOUT_A_CALL = ("id", "type", "description", "reasoning", "output", "turn")
_APPROVALS = dict.fromkeys(("true", "是", "同意", "批准"), True) | dict.fromkeys(
    ("false", "否", "不同意", "拒绝"), False
)
# Not "[Sale] now" or "{name}", which are keywords.
_LOOKS_LIKE_JSON = re.compile(r"""[\[{]\s*["'“{]|\[(\s*|[\d.]+|[^,]*,.*)\]$""", re.DOTALL)
_COMMAS = "\n,，、;；"
_BETWEEN_KEYWORDS = re.compile(r"[，、;；]|(?<!\d),|,(?!\d{3}(?!\d))")  # not in 1,000
_NUMBERED = re.compile(r"^\d{1,2}(?:[、)）]|\.(?!\d))", re.MULTILINE)
_TOOL_NAME = r"[^\s()（）{}\[\],，、;；]+"


def text(value: Any) -> str:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, Bare):
        return value.text
    if isinstance(value, int | float):
        return str(value).lower()
    found = (
        "null" if value is None else Phrase("an object" if isinstance(value, dict) else "a list")
    )
    raise BadValue("expected text, found {found}; put text in quotes", found=found)


def name(value: Any) -> str:
    return text(value).strip()


def name_or_none(value: Any) -> str | None:
    return None if value is None or name(value).lower() in _NONE else name(value)


def prose(value: Any) -> str:
    return "\n".join(map(text, value)) if isinstance(value, list) else text(value)


def flag(value: Any) -> bool:
    if (truth := _TRUTH.get(name(value).lower())) is None:
        raise BadValue("expected true or false")
    return truth


def turn_digits(written: str) -> str:
    return written.removeprefix("第").removesuffix("轮").strip()


def count(value: Any) -> int:
    # pandas writes 4.0 in a column that has empty cells.
    if not (digits := turn_digits(name(value)).removesuffix(".0")).isdecimal():
        raise BadValue("expected a whole number")
    return int(digits)


def mapping(value: Any) -> dict[str, Any]:
    found = plain(parse_value(value) if isinstance(value, str) else value)
    if not isinstance(found, dict):
        raise BadValue("expected an object")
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
            raise BadValue(
                "{error}; write a JSON array, or one item on each line", error=error
            ) from None
        return parsed if isinstance(parsed, list) else [parsed]
    return [item for part in re.split(f"[{separators}]", value) if (item := part.strip())]


def texts(value: Any, separators: str = "\n") -> list[str]:
    found = [text(item) for item in items(value, separators)]
    if not all(item.strip() for item in found):
        raise BadValue("an item is empty")
    return found


def patterns(value: Any) -> list[str]:
    """Regular expressions. `[a-z]{1,3}` only looks like a JSON array, so one needs its quotes."""
    if isinstance(value, str) and not re.fullmatch(r'\s*\[\s*(".*"\s*)?\]\s*', value, re.DOTALL):
        value = [line for line in value.split("\n") if line.strip()]
    found = texts(value)
    for pattern in found:
        compiled(pattern)
    return found


def json_fields(value: Any) -> dict[str, Any] | list[str]:
    """Fields with their values, or only their names."""
    is_object = isinstance(value, dict) or (isinstance(value, str) and "{" in value)
    if not is_object and isinstance(value, str) and re.search("[:：=]", value):
        raise BadValue("expected an object")
    return mapping(value) if is_object else names(value)


def schema(value: Any) -> dict[str, Any]:
    check_schema(found := mapping(value))
    return found


def approval_in(cell: str) -> Any:
    """A table's cell as the answer to a pause: true, false, a JSON value or else its text."""
    if cell.lower() in _APPROVALS:
        return _APPROVALS[cell.lower()]
    with suppress(Unreadable):
        return parse_value(cell) if cell[0] in '{["' else cell
    return cell


def keyword_lines(cell: str) -> str:
    """A table's cell of keywords, with one on each line."""
    if _LOOKS_LIKE_JSON.match(cell):
        return cell
    if "\n" not in cell:
        return _BETWEEN_KEYWORDS.sub("\n", cell)
    numbered = all(_NUMBERED.match(line) for line in cell.split("\n") if line)
    return _NUMBERED.sub("", cell) if numbered and cell.startswith("1") else cell


def names(value: Any) -> list[str]:
    if isinstance(value, str) and name_or_none(value) is None:
        return []
    return [item.strip() for item in texts(value, _COMMAS)]


def calls(value: Any) -> list[Any]:
    if isinstance(value, str) and value.strip().lower() in _NO_CALLS:
        return []
    has_arguments = isinstance(value, str) and ("(" in value or "（" in value)
    return items(value, "\n" if has_arguments else _COMMAS)


def call(value: Any) -> Any:
    """A call as an object: from a name, `name(a=1)`, OpenAI's shape or BFCL's."""
    if not isinstance(value, dict):
        return _written_call(name(value))
    if isinstance(value.get("function"), dict):
        return value["function"]
    if "name" in value:
        return {key: item for key, item in value.items() if key not in _ABOUT_A_CALL}
    if len(value) == 1:
        [(tool, arguments)] = value.items()
        if isinstance(arguments, dict) and tool != "arguments":
            choices = arguments and all(isinstance(item, list) for item in arguments.values())
            return {"name": tool, "acceptedArguments" if choices else "arguments": arguments}
    return value


def _written_call(written: str) -> dict[str, Any]:
    if re.fullmatch(_TOOL_NAME, written):
        return {"name": written}
    # As written first: Chinese punctuation inside quotes belongs to the value.
    for code in (written, _QUOTED_OR_MARK.sub(_as_code, written)):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            if match := re.fullmatch(rf"({_TOOL_NAME})\s*(\(.*\))", code, re.DOTALL):
                node = ast.parse(f"f{match[2]}", mode="eval").body
                if isinstance(node, ast.Call) and not node.args:
                    return {"name": match[1], "arguments": dict(map(_argument, node.keywords))}
    code, data = 'name(key="value")', '{"name": ..., "arguments": {...}}'
    raise BadValue(
        "cannot read {written!r} as a call; write a tool's name, {code} or {data}",
        written=clip(written, 60),
        code=code,
        data=data,
    )


def _as_code(found: re.Match[str]) -> str:
    """Python's form of a quoted text, or of a mark from a Chinese keyboard."""
    token = found[0]
    return repr(token[1:-1]) if token[1:] else unicodedata.normalize("NFKC", token)


def _argument(word: ast.keyword) -> tuple[str, object]:
    if word.arg is None:
        raise BadValue("an argument has no name")
    if isinstance(node := word.value, ast.Name):
        return word.arg, {"true": True, "false": False, "null": None}.get(node.id, node.id)
    return word.arg, json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))


def accepted(value: Any) -> dict[str, list[Any]]:
    return {key: v if isinstance(v, list) else [v] for key, v in mapping(value).items()}
