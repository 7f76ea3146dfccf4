"""Recorded text as a model is shown it: masked, and inside JSON strings that it cannot close."""

import json
import re
from collections.abc import Mapping
from typing import Any

from spanjury.masking import Masker, mask_values
from spanjury.values import well_formed

_MASKER = Masker()

# A server turns a chat template's markers into control tokens wherever they stand.
_MARKER = re.compile(r"<(?=[|｜]|/?(?:s|think|eos|bos|\w{1,8}_of_\w{1,8})>)|\[(?=/?INST\])")
_HAN = re.compile(r"[\u4e00-\u9fff]")
_KANA_OR_HANGUL = re.compile(r"[\u3040-\u30ff\uac00-\ud7af]")
_WORD = re.compile(r"[A-Za-z]{2,}")


def quote(data: Mapping[str, Any]) -> str:
    """One line of JSON, without the fields that are None."""
    fields = given(data)
    if _MASKER.may_change(text := _as_json(fields)):
        text = _as_json(mask_values(fields))
    return well_formed(without_markers(text))


def without_markers(text: str) -> str:
    return _MARKER.sub(lambda marker: f"\\u{ord(marker[0]):04x}", text)


def quote_call(name: str, arguments: Any) -> str:
    return f"{name}({_as_json(mask_values(arguments))})"


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def language_of(text: str, otherwise: str = "") -> str:
    """A name for a text's language. Models drift from Chinese to English unless it is named."""
    start = text[:2000]
    han = len(_HAN.findall(start))
    if han and 2 * han >= len(_WORD.findall(start)) and not _KANA_OR_HANGUL.search(start):
        return "Chinese"
    return otherwise


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
