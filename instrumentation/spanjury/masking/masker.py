"""Masking one text. JSON stays valid JSON."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from spanjury.masking.masks import MASK, MASKS, mask_for, unescaped
from spanjury.masking.rules import (
    CREDENTIALS,
    PERSONAL_DATA,
    SECRET_PARTS,
    Rule,
    is_secret_field,
    is_secret_name,
    name_for_parts,
)
from spanjury.values import to_text, well_formed

_ALREADY_MASKED = re.compile(rf"(?i:bearer )?{MASKS.pattern}")


class Masker:
    """Masks credentials and `patterns`: names from PERSONAL_DATA, or regular expressions.

    If `found` is given, each hidden value is put there, by its mask.
    """

    def __init__(
        self,
        patterns: Iterable[str] = (),
        *,
        credentials: bool = True,
        found: dict[str, str] | None = None,
    ) -> None:
        self._patterns = [re.compile(PERSONAL_DATA.get(pattern, pattern)) for pattern in patterns]
        self._rules = CREDENTIALS if credentials else ()
        self._hints = _HINTS if credentials else {}
        self._found = found

    def may_change(self, text: str) -> bool:
        return bool(self._patterns) or any(map(_folded(text).__contains__, self._hints))

    def hides(self, name: str) -> bool:
        """Whether a field of this name holds a credential, whatever its value."""
        return bool(self._rules) and is_secret_name(name)

    def __call__(self, text: str) -> str:
        if self._rules and (hinted := _hinted_rules(text)):
            text = self._hide_credentials(text, hinted)
        return in_values(text, self._hide_patterns) if self._patterns else text

    def field(self, name: str, text: str) -> str:
        """The masked value of a field, which its name alone may show to be a secret."""
        is_secret = text and self._rules and is_secret_field(name, text)
        return self._hide(self(text)) if is_secret else self(text)

    def _hide(self, secret: str) -> str:
        if _ALREADY_MASKED.fullmatch(secret):
            return secret
        mask = mask_for(secret)
        if self._found is not None:
            self._found[mask] = unescaped(secret)
        return mask

    def _hide_credentials(self, text: str, hinted: list[Rule]) -> str:
        hidden = text
        for rule in hinted:
            hidden = rule.apply(hidden, self._hide)
        # Stray quotes in a key can lead a rule out of its JSON string. Value by value, they cannot.
        is_whole = hidden == text or _parsed(hidden) is not None
        if (is_whole and not SECRET_PARTS.search(text)) or (value := _parsed(text)) is None:
            return hidden
        changed = _changed(value, self.field)
        return text if changed == value else json.dumps(changed, ensure_ascii=False)

    def _hide_patterns(self, text: str) -> str:
        for pattern in self._patterns:
            masks = [*MASKS.findall(text), ""]
            pieces = (pattern.sub(lambda found: self._hide(found[0]), p) for p in MASKS.split(text))
            text = "".join(piece + mask for piece, mask in zip(pieces, masks, strict=True))
        return text


def in_values(text: str, change: Callable[[str], str]) -> str:
    """Change a text. JSON is changed value by value, so its escapes and numbers do no harm."""
    if (value := _parsed(text)) is None:
        return change(text)
    changed = _changed(value, lambda _, inner: in_values(inner, change))
    return text if changed == value else json.dumps(changed, ensure_ascii=False)


def _parsed(text: str) -> object:
    """The JSON object, list or string that the text holds, if any."""
    if text.startswith(("[", "{", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def _changed(value: object, change: Callable[[str, str], str], name: str = "") -> object:
    """Parsed JSON with its keys, texts and whole numbers changed, each with its field's name."""
    if isinstance(value, dict):
        outer = name_for_parts(name, value)
        return {change("", k): _changed(item, change, outer or k) for k, item in value.items()}
    if isinstance(value, list):
        return [_changed(item, change, name) for item in value]
    if type(value) not in (str, int):
        return value
    text = change(name, to_text(value))
    return value if text == to_text(value) else well_formed(text)


def _folded(text: str) -> str:
    """Lower case at a byte a character, which is several times faster to make and to search."""
    return text.encode(errors="replace").lower().decode("latin-1")


_HINTS = {_folded(hint): hint for rule in CREDENTIALS for hint in rule.hints}
_DEFAULT = Masker()


def _hinted_rules(text: str) -> list[Rule]:
    """The rules that may find a credential in the text."""
    if not (found := list(filter(_folded(text).__contains__, _HINTS))):
        return []
    lower, present = text.lower(), {_HINTS[hint] for hint in found}
    return [rule for rule in CREDENTIALS if rule.is_hinted(lower, present)]


def may_have_secrets(text: str) -> bool:
    """A quick look, for JSON or prose, at whether anything in it is masked or may need to be."""
    return MASK in text or bool(_hinted_rules(text))


def mask(text: str) -> str:
    """Hide keys, bearer tokens and the values of password fields."""
    return _DEFAULT(text)
