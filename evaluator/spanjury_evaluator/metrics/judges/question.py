"""What a metric returns when only a model can decide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from spanjury_collector.phrases import Phrase

if TYPE_CHECKING:
    from spanjury_evaluator.metrics.judges.prompts import Prompt


@dataclass(frozen=True, slots=True)
class Item:
    """One of several things that get a verdict each: a claim, a chunk, a point, a call."""

    text: str
    turn: int | None = None
    span_id: str | None = None


Items = Mapping[int, Item]  # by the id that the judge is shown


@dataclass(frozen=True, slots=True)
class Question:
    """`data` and `items` are called only if there is a judge, so a question costs little."""

    prompt: "Prompt"
    data: Callable[[], Mapping[str, Any]]  # JSON values, all of which are quoted
    items: Callable[[], Items] = dict
    language_of: str = ""  # the judge reasons in the language of this text
    span_id: str | None = None
    note: Phrase | None = None  # added to the verdict's reason
    may_repeat: bool = True  # whether an unusable reply is worth a second call
