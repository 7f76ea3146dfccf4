"""What stands in for a hidden value, such as `[masked]~kqzdhwpeiruvnx`.

The letters are a keyed digest, so equal values get equal masks and different values different
ones, and nobody without the key can test a guess. The first four letters name the key. The sign
is `~` for one word and `+` for anything longer. Format 1 stored a bare `[masked]`.
"""

import hmac
import json
import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from string import ascii_lowercase

from spanjury.values import same_json, to_text

MASK = "[masked]"
MASKS = re.compile(r"\[masked\](?:[~+][a-z]{14})?")
KEY_VARIABLE = "SPANJURY_MASK_KEY"

_WORD = re.compile(r"[\w-]+", re.ASCII)
# Digits in a digest would read as a number or an identifier.
_AS_LETTERS = (ascii_lowercase * 10)[:256].encode()

_given_key: bytes | None = None


def mask_for(value: str) -> str:
    value = unescaped(value)
    return f"{MASK}{'~' if _WORD.fullmatch(value) else '+'}{_key_name()}{_digest(value, 10)}"


def unescaped(value: str) -> str:
    """The same value, however many times the JSON around it was encoded."""
    with suppress(ValueError):
        while "\\" in value:
            value = json.loads(f'"{value}"')
    return value


def without_digests(text: str) -> str:
    """The text as it reads under any key."""
    return MASKS.sub(MASK, text)


def may_hide(text: str) -> bool:
    """Whether a mask in the text could hide a word that `unmask` has already tried."""
    ours = f"{MASK}~{_key_name()}" if MASK in text else ""
    return bool(ours) and not all(found.startswith(ours) for found in MASKS.findall(text))


def could_be(left: object, right: object) -> bool:
    """Equality of JSON values, in which a mask made with another key matches any text."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(could_be(left[k], right[k]) for k in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(could_be, left, right))
    return same_json(left, right) or _covers(left, right) or _covers(right, left)


def _covers(masked: object, other: object) -> bool:
    if not isinstance(masked, str) or MASK not in masked or other is None:
        return False
    text = to_text(other)
    comparable = {_key_name(), *(found[-14:-10] for found in MASKS.findall(text))} - {""}
    if all(found[-14:-10] in comparable for found in MASKS.findall(masked)):
        return False
    first, *middle, last = MASKS.split(masked)
    position = len(first)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)


def current_key() -> bytes:
    return _given_key or _own_key()


def use_key(key: bytes) -> None:
    """Mask with another process's key from now on, as a run's worker does with the run's."""
    global _given_key
    _given_key = key
    _key_name.cache_clear()


def _digest(value: str, letters: int) -> str:
    digest = hmac.digest(current_key(), value.encode(errors="replace"), "sha256")
    return digest[:letters].translate(_AS_LETTERS).decode()


@cache
def _key_name() -> str:
    return _digest("", 4)


@cache
def _own_key() -> bytes:
    """All of a user's processes on one machine share a key, so their masks compare."""
    if given := os.environ.get(KEY_VARIABLE):
        return given.encode()
    fresh = secrets.token_hex(32).encode()
    try:
        file = Path.home() / ".config" / "spanjury" / "mask-key"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft:
                draft.write(fresh)
                with suppress(FileExistsError):  # another process was first
                    os.link(draft.name, file)
        return file.read_bytes().strip() or fresh
    except (OSError, RuntimeError):  # a container may have no home, or a read-only one
        return fresh
