"""A value written as its difference from an earlier one, since each prompt repeats the last.

`$same` stands for the earlier value itself, and `{$same: 0-4}` for those of its items or
characters, the last not included. `{$text: [...]}` is a text in such parts.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

from spanjury_evaluator.domain.values import as_text

SAME, TEXT, AS_IS = "$same", "$text", "$as_is"

_WORTH = 120  # a shorter value reads better in full
_PIECE_END = re.compile(r"(?<=[\n。！？])|(?<=\\n|[.,;!?] |[}\"],)")


def delta(old: Any, new: Any) -> Any:
    if new == SAME or (isinstance(new, dict) and new.keys() & {SAME, TEXT, AS_IS}):
        return {AS_IS: new}
    if new == old and len(as_text(new) or "") >= _WORTH:
        return SAME
    if isinstance(new, dict):
        old = old if isinstance(old, dict) else {}
        return {key: delta(old.get(key), item) for key, item in new.items()}
    if isinstance(new, list):
        return _list_delta(old if isinstance(old, list) else [], new)
    if isinstance(new, str) and isinstance(old, str) and len(new) >= 2 * _WORTH:
        return _text_delta(old, new)
    return new


def apply(old: Any, change: Any) -> Any:
    """Raises ValueError, TypeError or LookupError where the change does not fit."""
    if change == SAME:
        if old is None:
            raise ValueError(SAME)
        return old
    if isinstance(change, list):
        return _joined(old if isinstance(old, list) else [], change)
    if not isinstance(change, dict):
        return change
    if AS_IS in change:
        return change[AS_IS]
    if TEXT in change:
        return "".join(_joined(old, change[TEXT]))
    old = old if isinstance(old, dict) else {}
    return {key: apply(old.get(key), item) for key, item in change.items()}


def _joined(old: Any, parts: list[Any]) -> list[Any]:
    items: list[Any] = []
    used = 0  # spans only go forward, so that a small file cannot unfold into a vast one
    for part in parts:
        if isinstance(part, dict) and SAME in part:
            start, end = map(int, str(part[SAME]).split("-"))
            if not used <= start < end <= len(old):
                raise ValueError(SAME)
            items += [old[start:end]] if isinstance(old, str) else old[start:end]
            used = end
        elif isinstance(old, str):
            items.append(part)
        else:
            items.append(apply(old[len(items)] if len(items) < len(old) else None, part))
    return items


def _list_delta(old: list[Any], new: list[Any]) -> list[Any]:
    parts: list[Any] = []
    done = 0
    texts = [[repr(item) for item in each] for each in (old, new)]
    for start, at, size in [*_shared(*texts), (0, len(new), 0)]:
        parts += [delta(old[n] if n < len(old) else None, new[n]) for n in range(done, at)]
        parts += [{SAME: f"{start}-{start + size}"}] if size else []
        done = at + size
    return parts


def _text_delta(old: str, new: str) -> Any:
    before, after = _PIECE_END.split(old), _PIECE_END.split(new)
    if not (shared := _shared(before, after)):
        return new
    offsets = [0, *accumulate(map(len, before))]
    parts: list[Any] = []
    done = 0
    for start, at, size in shared:
        parts += ["".join(after[done:at]), {SAME: f"{offsets[start]}-{offsets[start + size]}"}]
        done = at + size
    return {TEXT: list(filter(None, [*parts, "".join(after[done:])]))}


def _shared(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    """Each long run that both have: its start in the old, its start in the new, and its length."""
    runs = SequenceMatcher(None, old, new).get_matching_blocks()
    return [(a, b, size) for a, b, size in runs if sum(map(len, old[a : a + size])) >= _WORTH]
