"""Masking a whole record: JSON data, pydantic models or a mix.

A secret that is recognised in one place, as in "my password is hunter2", is hidden wherever else
the record has it, as in `login(pw="hunter2")`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from spanjury.masking.masker import Masker, in_values
from spanjury.masking.masks import MASK, MASKS, mask_for
from spanjury.masking.rules import PERSONAL_DATA, name_for_parts

Value = TypeVar("Value")
Scalar = str | int
Change = Callable[[str, Scalar], Scalar]  # gets the name of the field, and its value

# A shorter secret, or one of letters alone, may well be an ordinary word elsewhere.
_SHORTEST_ECHO = 6
_LONGEST_GUESS = 4096
_WORD_STARTS = re.compile(r"(?<![A-Za-z0-9])\S|(?<=[A-Za-z0-9])[^\sA-Za-z0-9]")
_WORDS = (re.compile(r"[\w-]+", re.ASCII), re.compile(r"""(?:(?![\s"'\\,;<>()\[\]{}])[!-~])+"""))


def mask_values(value: Value) -> Value:
    """The value with credentials hidden, in its texts and under names such as `password`."""
    hidden, known = _secrets(value)
    echoes: dict[str, list[str]] = defaultdict(list)  # by how they start, the longest first
    for secret in sorted(map(str, known.values()), key=len, reverse=True):
        if len(secret) >= _SHORTEST_ECHO and not secret.isalpha() and MASK not in secret:
            echoes[secret[:_SHORTEST_ECHO]].append(secret)
    if not echoes:
        return hidden

    def hide_echoes(_: str, item: Scalar) -> Scalar:
        return in_values(item, lambda text: _hide(text, echoes)) if isinstance(item, str) else item

    return _rewritten(hidden, hide_echoes)


def unmask(value: Value) -> Value:
    """The value with each mask undone whose secret stands in plain text elsewhere in it.

    A case that expects `cookie="peanut"` can so be compared with a span that masked that argument.
    """
    known = _secrets(value)[1]

    def restore(name: str, item: Scalar) -> Scalar:
        if not isinstance(item, str) or MASK not in item:
            return item
        if name and isinstance(known.get(item), int):
            return known[item]
        return MASKS.sub(lambda m: str(restore("", known[m[0]])) if m[0] in known else m[0], item)

    return _rewritten(value, restore) if known else value


def _secrets(value: Value) -> tuple[Value, dict[str, Scalar]]:
    """The value as the rules mask it, and each secret that it shows in plain text, by its mask."""
    found: dict[str, str] = {}
    masker, items = Masker(found=found), set[Scalar]()

    def hide(name: str, item: Scalar) -> Scalar:
        items.add(item)
        hidden = masker.field(name, text := str(item))
        return item if hidden == text else hidden

    hidden = _rewritten(value, hide)
    known: dict[str, Scalar] = dict(found)
    text = "\n".join(item for item in items if isinstance(item, str))
    if masks := set(MASKS.findall(text)):
        words = {word for pattern in _WORDS for word in pattern.findall(text)}
        words |= {word.rstrip(".?!:") for word in words}
        # A card's or a phone's number may have spaces in it.
        words |= {m[0] for kind in PERSONAL_DATA.values() for m in re.finditer(kind, text)}
        # Numbers come last, so that a masked `password=123456` comes back as a number.
        for guess in (*words, *sorted(items, key=lambda item: isinstance(item, int))):
            plain = str(guess)
            if len(plain) <= _LONGEST_GUESS and (mask := mask_for(plain)) in masks:
                known[mask] = guess
    return hidden, known


def _hide(text: str, secrets: Mapping[str, list[str]]) -> str:
    pieces, done = [], 0
    for word in _WORD_STARTS.finditer(text):
        start = word.start()
        for secret in secrets.get(text[start : start + _SHORTEST_ECHO], ()):
            end = start + len(secret)
            runs_on = (pair := text[end - 1 : end + 1]).isascii() and pair.isalnum() and pair[1:]
            if start >= done and text.startswith(secret, start) and not runs_on:
                pieces += [text[done:start], mask_for(secret)]
                done = end
    return "".join([*pieces, text[done:]])


def _rewritten(value: Value, change: Change) -> Value:
    """The value with its texts and named numbers changed. What does not change is not copied."""
    models: dict[int, Any] = {}  # a model that is held twice stays one

    def visit(item: Any, name: str) -> Any:
        if type(item) is str or (type(item) is int and name):
            changed = change(name, item)
            return item if changed == item else changed
        if isinstance(item, list | tuple):
            items = [visit(each, name) for each in item]
            return item if _same(items, item) else tuple(items) if type(item) is tuple else items
        if isinstance(item, Mapping):
            inherited = name_for_parts(name, item)
            keys = [visit(key, "") for key in item]
            items = [visit(each, inherited or str(key)) for key, each in item.items()]
            is_same = _same(keys, item) and _same(items, item.values())
            return item if is_same else dict(zip(keys, items, strict=True))
        if hasattr(item, "model_fields_set"):
            return models.get(id(item)) or models.setdefault(id(item), visit_model(item))
        return item

    def visit_model(model: Any) -> Any:
        fields = {name: getattr(model, name) for name in type(model).model_fields}
        changed = {name: visit(each, "") for name, each in fields.items()}
        if _same(changed.values(), fields.values()):
            return model
        return model.model_construct(model.model_fields_set, **changed)

    return cast(Value, visit(value, ""))


def _same(new: Any, old: Any) -> bool:
    return all(left is right for left, right in zip(new, old, strict=True))
