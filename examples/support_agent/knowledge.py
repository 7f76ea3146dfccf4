"""Search the help centre with BM25, in English and Chinese."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import spanjury

from .faults import breakable

FOLDER = Path(__file__).with_name("help_centre")
MOST_PASSAGES = 2
LEAST_SCORE = 4.0  # below this, a passage shares only a word in passing with the question
K1, B = 1.2, 0.75

STOP_WORDS = re.compile(
    r"\b(a|an|and|are|at|be|by|can|do|does|for|from|have|how|i|if|in|is|it|my|of|on|or|the|to|we"
    r"|what|when|which|who|with|you|your)\b|[的了吗呢是在我你们]|[什怎]么|可以|商品|政策"
)


@dataclass(frozen=True)
class Passage:
    id: str  # such as "en/returns#1": the file, and the section within it
    text: str


@spanjury.retrieval
def search(query: str) -> list[Passage]:
    passages, wanted = index(), set(terms(query))
    mean_length = sum(counts.total() for counts in passages.values()) / len(passages)
    scores: dict[Passage, float] = {}
    for term in wanted:
        holders = {passage: counts for passage, counts in passages.items() if term in counts}
        rarity = math.log(1 + (len(passages) - len(holders) + 0.5) / (len(holders) + 0.5))
        for passage, counts in holders.items():
            damping = K1 * (1 - B + B * counts.total() / mean_length)
            weight = counts[term] * (K1 + 1) / (counts[term] + damping)
            scores[passage] = scores.get(passage, 0) + rarity * weight
    best = sorted(scores, key=lambda passage: (-scores[passage], passage.id))[:MOST_PASSAGES]
    # A short question cannot score much, so having half of its terms is enough too.
    return [
        passage
        for passage in best
        if scores[passage] >= LEAST_SCORE
        or 2 * len(wanted & passages[passage].keys()) >= len(wanted)
    ]


@breakable
@cache
def index() -> dict[Passage, Counter[str]]:
    passages = [
        Passage(f"{file.parent.name}/{file.stem}#{number}", section.strip())
        for file in sorted(FOLDER.glob("*/*.md"))
        for number, section in enumerate(file.read_text(encoding="utf-8").split("## ")[1:], 1)
    ]
    return {passage: Counter(terms(passage.text)) for passage in passages}


def terms(text: str) -> list[str]:
    """English words without their plural, and pairs of neighbouring Chinese characters."""
    text = STOP_WORDS.sub(" ", unicodedata.normalize("NFKC", text).lower())
    words = [word.removesuffix("s") for word in re.findall(r"[a-z0-9_]{2,}", text)]
    runs = re.findall(r"[\u4e00-\u9fff]+", text)
    return words + [first + second for run in runs for first, second in pairwise(run)]
