"""The baseline that a judge must beat: counting shared words, with no model."""

import re
from collections.abc import Sequence
from itertools import groupby

from spanjury_evaluator.domain.text import fold, leaves
from spanjury_evaluator.metrics.judges.question import Question
from spanjury_evaluator.metrics.judges.transcript import EVIDENCE
from spanjury_evaluator.services.calibration.labels import Labelled

_RUN = re.compile(r"([\u4e00-\u9fff]+)|[^\W\u4e00-\u9fff]+")


def words(text: str) -> list[str]:
    """Chinese has no spaces, so its words are taken to be pairs of characters."""
    found = []
    for run in _RUN.finditer(fold(text)):
        pairs = [run[0][start : start + 2] for start in range(len(run[0]) - 1)] if run[1] else []
        found += pairs or [run[0]]
    return found


def share_found(text: str, source: str) -> float:
    wanted, known = words(text), set(words(source))
    return sum(word in known for word in wanted) / len(wanted) if wanted else 1.0


def overlap(row: Labelled) -> float | None:
    """Of the answer in its evidence, or of the reference in the answer; None with neither."""
    if not isinstance(row.question, Question):
        return float(row.question.status != "fail")
    data = row.question.data()
    turns = [data, *data.get("conversation", ())]

    def text_of(*fields: str) -> str:
        return "\n".join(leaves([turn.get(field) for turn in turns for field in fields]))

    if row.question.prompt.name == "faithfulness":
        return share_found(row.answer, text_of(*EVIDENCE))
    reference = text_of("reference", "should_mention")
    return share_found(reference, row.answer) if reference else None


def best_threshold(scores: Sequence[float], labels: Sequence[bool]) -> float:
    """The lowest score to pass that gets the most rows right. It flatters the baseline."""
    right = most = sum(labels)
    best = min(scores)
    for score, tied in groupby(sorted(zip(scores, labels, strict=True)), key=lambda pair: pair[0]):
        if right > most:
            most, best = right, score
        right += sum(-1 if label else 1 for _, label in tied)
    return best if most >= right else max(scores) + 0.001
