"""An error's text without what differs from one occurrence to the next."""

import json
import re
import string
from typing import Any

from spanjury.masking import without_digests
from spanjury_evaluator.domain.text import leaves

ANY = "#"
MOST_READ, MOST_KEPT = 2000, 160  # characters

_WIDE = {ord(c) + 0xFEE0: c for c in string.ascii_letters + string.digits}
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_STACK = re.compile(r"\s+at [\w$.<>/]+ ?\(.*", re.DOTALL)  # Java's and JavaScript's
# A refusal, a missing page and an outage have different fixes, so a status is no mere number.
_STATUS = re.compile(
    r"((?i:http|status(?:[ _]?code)?|error code|状态码)\W{0,3}|\b(?=\d{3} [A-Z][a-z]))"
    r"(40[134]|429|50[0-4])(?!\d)"
)
_QUOTED = re.compile(
    r"""(?<![A-Za-z0-9])(?:'([^']{1,80})'|"([^\s":,][^"]{0,80})"|`([^`]{1,80})`)(?![A-Za-z0-9])"""
    r"|“([^”]{1,80})”|‘([^’]{1,80})’|「([^」]{1,80})」|《([^》]{1,80})》|【([^】]{1,80})】"
)
# What follows these is part of the message: all of it, a value in JSON, or a name in the program.
_BEFORE_WORDS = re.compile(
    r"""(?i)(?:["']\s*:|error(?:: name)?|exception|module named"""
    r"|attribute|argument|parameter|field|property|column|字段|参数|属性)\W{0,3}$"
)
_VALUES = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
    r"|(?<=\w)\?[\w%]+=[^\s'\"]*"  # an address's query
    r"|(?<![\w-])[\w-]*?\d[\w-]*(?:\.\d\w*)*"
    r"|\b[a-z]{2,8}[_-](?=[a-z]*[A-Z]{2}|(?:[a-z]*[A-Z]){3})[A-Za-z]{8,}\b"  # such as req_aXbYcZde
    r"|(?<=第)[零一二两三四五六七八九十百千]+"
    r"|[零一二两三四五六七八九十百千万]+(?=[次秒个条天元件页行张位]|分钟|小时|毫秒)",
    re.ASCII,
)
# A booking code may happen to have no digit.
_LETTER_CODE = re.compile(
    r"((?i:\b(?:id|order|reservation|booking|ticket|ref)|订单|预订|号)[ :：=#]{0,3})[A-Z]{4,}\b",
    re.ASCII,
)
_SEVERAL = re.compile(r"[$¥€£+-]?#(?:[ ,.:/、，：+-]{0,2}[$¥€£]?#)*")


def error_pattern(error: str, arguments: Any = None) -> str:
    """Without ids, numbers, quoted values and what it repeats of the call's `arguments`.

    Both "Order A17 not found" and "Order 'B-204' not found" give "Order # not found".
    """
    text = without_digests(error).strip()
    if text.startswith("Traceback"):
        text = text.rpartition("\n")[2]
    text = _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text[:MOST_READ])
    text = " ".join(_plain(_STACK.sub("", text)).split())
    said = {value for value in map(_plain, leaves(arguments)) if len(value) > 1 and value in text}
    for value in sorted(said, key=lambda value: (-len(value), value)):
        text = re.sub(rf"(?<![A-Za-z0-9_-]){re.escape(value)}(?![A-Za-z0-9_-])", ANY, text)
    parts = _STATUS.split(_QUOTED.sub(_unless_words, text))
    parts[0::3] = (_without_values(part) for part in parts[0::3])
    parts[2::3] = ("5xx" if status[0] == "5" else status for status in parts[2::3])
    return "".join(parts)[:MOST_KEPT].rstrip(" .。")


def _plain(text: str) -> str:
    """With ordinary digits and letters for wide ones, and no half of a character."""
    return text[:MOST_READ].encode(errors="replace").decode().translate(_WIDE)


def _unless_words(quoted: re.Match[str]) -> str:
    text, start = quoted.string, quoted.start()
    inside = quoted[0][1:-1]
    is_key = quoted[0][0] in "'\"" and text[max(start - 2, 0) : start].strip().endswith(("{", ","))
    is_key = is_key and text.startswith(":", quoted.end())
    if is_key or inside.count(" ") > 2 or _BEFORE_WORDS.search(text[max(start - 20, 0) : start]):
        return quoted[0][0] + _QUOTED.sub(_unless_words, inside) + quoted[0][-1]
    return ANY


def _without_values(text: str) -> str:
    return _SEVERAL.sub(ANY, _VALUES.sub(ANY, _LETTER_CODE.sub(rf"\1{ANY}", text)))
