"""Splitting an answer into the sentences that are judged one by one."""

import math
import re

from spanjury.masking import mask
from spanjury_evaluator.metrics.judges.question import Item, Items

MOST_CLAIMS = 40  # of one answer; beyond that, neighbours are judged together

# Chinese sentences end with no space after them. A full stop after an initial, a title or a list
# item's number ends nothing.
_BOUNDARY = re.compile(
    r"\n|(?<=[。！？；])(?![。！？；”’」』）)])|(?<=[。！？][”’」』）)])|(?<=[!?;])(?=[\u4e00-\u9fff])"
    r"|(?<=[!?])\s|(?<=[.!?][\"”’)])\s(?![a-z])"
    r"|(?<=\.)(?<!\b\w\.)(?<!^\d\d\.)(?<!\b(?:Mr|Ms|Dr|St|No|vs)\.)(?<!\bMrs\.)\s(?![a-z])",
    re.MULTILINE,
)
_WORD = re.compile(r"[^\W_]")


def sentences(text: str) -> list[str]:
    return [piece.strip() for piece in _BOUNDARY.split(text) if _WORD.search(piece)]


def split_claims(answer: str) -> list[str]:
    pieces = sentences(answer)
    size = math.ceil(len(pieces) / MOST_CLAIMS) or 1
    return [" ".join(pieces[start : start + size]) for start in range(0, len(pieces), size)]


def has_claims(answer: str | None) -> bool:
    return _WORD.search(answer or "") is not None


def claims_of(answers: dict[int, str]) -> Items:
    """The claims of each turn's answer. Masking comes first: a key may run over several lines."""
    claims = (
        Item(claim, turn) for turn, text in answers.items() for claim in split_claims(mask(text))
    )
    return dict(enumerate(claims, 1))
