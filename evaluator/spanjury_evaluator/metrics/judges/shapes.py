"""The shapes of a judge's task: what it is asked to reply, and how code makes that a verdict."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Protocol

from pydantic import BeforeValidator, Field, StrictBool, create_model

from spanjury_collector.phrases import Phrase, sentences
from spanjury_evaluator.domain.text import clip, fold, show_each
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.llm.errors import BadReply
from spanjury_evaluator.llm.replies import Reply, Text
from spanjury_evaluator.metrics.judges.question import Items
from spanjury_evaluator.metrics.rules.base import worded


class Shape(Protocol):
    @property
    def form(self) -> str:
        """The reply that is asked for, as the prompt shows it."""

    @property
    def reply(self) -> type[Reply]: ...

    def verdict(self, reply: Any, items: Items) -> Verdict:
        """Raises BadReply where the reply does not answer what was asked."""


class Reasoned(Reply):
    reasoning: Text = Field(default_factory=str)


def decided(passed: bool, reason: Phrase | str, **more: Any) -> Verdict:
    status: Literal["pass", "fail"] = "pass" if passed else "fail"
    return Verdict(status=status, **worded(reason or Phrase("The judge gave no reason.")), **more)


class Passed(Reasoned):
    passed: StrictBool


class YesOrNo:
    form = '{"reasoning": "...", "passed": true} or {"reasoning": "...", "passed": false}'
    reply = Passed

    def verdict(self, reply: Passed, items: Items) -> Verdict:
        return decided(reply.passed, reply.reasoning)


class Matches(Reasoned):
    matched: list[Text]
    missing: list[Text]
    extra: list[Text]


class SetMatch:
    """The items are the expected set. With none, the judge names that set itself."""

    form = '{"reasoning": "...", "matched": ["..."], "missing": ["..."], "extra": ["..."]}'
    reply = Matches

    def verdict(self, reply: Matches, items: Items) -> Verdict:
        expected = len(reply.matched) + len(reply.missing)
        if not expected or (items and expected != len(items)):
            raise BadReply("each expected item must be in `matched` or in `missing`, once")
        said = []
        if reply.missing:
            said.append(Phrase("Missing: {items}.", items=show_each(reply.missing)))
        if reply.extra:
            said.append(Phrase("Extra: {items}.", items=show_each(reply.extra)))
        if reply.reasoning:
            said.append(Phrase("{text}", text=reply.reasoning))
        return decided(
            not (reply.missing or reply.extra),
            sentences(said) if said else "",
            value=len(reply.matched) / (expected + len(reply.extra)),
            detail=reply.model_dump(exclude={"reasoning"}),
        )


@dataclass(frozen=True)
class Labels:
    outcomes: Mapping[str, bool | None]  # by label: passes, fails, or does not count

    @property
    def choices(self) -> str:
        return " | ".join(f'"{label}"' for label in self.outcomes)

    @property
    def label(self) -> Any:
        return Annotated[Literal[tuple(self.outcomes)], BeforeValidator(_plain_label)]


def _plain_label(label: Any) -> Any:
    return label.strip().lower().replace(" ", "_") if isinstance(label, str) else label


class BehaviourClass(Labels):
    @property
    def form(self) -> str:
        return f'{{"reasoning": "...", "label": {self.choices}}}'

    @cached_property
    def reply(self) -> type[Reply]:
        return create_model("Behaviour", __base__=Reasoned, label=(self.label, ...))

    def verdict(self, reply: Any, items: Items) -> Verdict:
        return decided(bool(self.outcomes[reply.label]), reply.reasoning, kind=reply.label)


class Numbered(Reply):
    id: int
    reasoning: Text = Field(default_factory=str)


@dataclass(frozen=True)
class EachItem(Labels):
    """A label for every item: claims against evidence, relevance and coverage are all this."""

    tally: Phrase  # whose template takes `good` and `counted`
    nothing: Phrase  # the reason where no item counts
    needed: float = 1.0  # the share of the items that count which must pass

    @property
    def form(self) -> str:
        entry = f'{{"id": 1, "reasoning": "...", "label": {self.choices}}}'
        return f'{{"items": [{entry}]}} with one entry for each of the data\'s items'

    @cached_property
    def reply(self) -> type[Reply]:
        entry = create_model("Entry", __base__=Numbered, label=(self.label, ...))
        return create_model("Entries", __base__=Reply, items=(list[entry], ...))

    def verdict(self, reply: Any, items: Items) -> Verdict:
        entries = sorted(reply.items, key=lambda entry: entry.id)
        if [entry.id for entry in entries] != sorted(items):
            raise BadReply(
                "it needs exactly one entry for each of the ids {items}", items=sorted(items)
            )
        shown = [{**dict(entry), "text": clip(items[entry.id].text, 200)} for entry in entries]
        counted = [entry for entry in entries if self.outcomes[entry.label] is not None]
        if not counted:
            return Verdict(
                status="not_applicable", reason=str(self.nothing), detail={"items": shown}
            )
        failed = [entry for entry in counted if not self.outcomes[entry.label]]
        good = len(counted) - len(failed)
        passed = good >= self.needed * len(counted)
        faults = [f"“{clip(items[e.id].text, 80)}”: {e.reasoning or e.label}" for e in failed[:3]]
        tally = Phrase(self.tally.template, good=good, counted=len(counted))
        outcomes = [(items[e.id].turn, e not in failed) for e in counted]
        return decided(
            passed,
            sentences([tally, *(Phrase("{text}", text=each) for each in faults)]),
            value=good / len(counted),
            span_id=None if passed else items[failed[0].id].span_id,
            turns={turn: (turn, False) not in outcomes for turn, _ in outcomes if turn},
            detail={"items": shown},
        )


class Rated(Reasoned):
    critical_issues: list[Text] = Field(default_factory=list)
    rating: Annotated[int, Field(strict=True, ge=1, le=5)] | None
    suggestion: Text = Field(default_factory=str)


@dataclass(frozen=True)
class Rating:
    """One dimension of the rubric."""

    lowest_pass: int = 3
    optional: bool = False  # whether the judge may find that the dimension does not apply
    reply = Rated

    @property
    def form(self) -> str:
        rating = "1 | 2 | 3 | 4 | 5" + " | null" * self.optional
        issues = '"critical_issues": ["..."]'
        return f'{{"reasoning": "...", {issues}, "rating": {rating}, "suggestion": "..."}}'

    def verdict(self, reply: Rated, items: Items) -> Verdict:
        if reply.rating is None and not self.optional:
            raise BadReply("the rating must be a whole number from 1 to 5")
        if reply.rating is None:
            return Verdict(
                status="not_applicable", **worded(reply.reasoning or Phrase("Does not apply."))
            )
        detail = reply.model_dump(include={"critical_issues", "suggestion"})
        passed = reply.rating >= self.lowest_pass
        return decided(passed, reply.reasoning, value=reply.rating, detail=detail)


class Pointed(Reasoned):
    step: int | None
    quotation: Text = Field(default_factory=str)
    origin: Annotated[
        Literal["model", "tool", "retrieval", "memory", "code", "user"] | None,
        BeforeValidator(_plain_label),
    ]


class FirstFault:
    """The items are steps. It fails at the one that the judge cites, if the quotation is in it."""

    form = (
        '{"reasoning": "...", "step": an item\'s id | null, "quotation": "...",'
        ' "origin": "model" | "tool" | "retrieval" | "memory" | "code" | "user"}'
    )
    reply = Pointed

    def verdict(self, reply: Pointed, items: Items) -> Verdict:
        if reply.step is None:
            return decided(True, reply.reasoning)
        if (item := items.get(reply.step)) is None or reply.origin is None:
            raise BadReply("`step` must be the id of an item, and have an `origin`")
        quotation = reply.quotation.strip("….。 ")
        if len(_bare(quotation)) < 2 or _bare(quotation) not in _bare(item.text):
            raise BadReply("the quotation is not in item {id}", id=reply.step)
        return decided(
            False,
            reply.reasoning,
            span_id=item.span_id,
            turns={item.turn or 1: False},
            detail={"origin": reply.origin, "quotation": clip(quotation, 200)},
        )


def _bare(text: str) -> str:
    """Models copy words faithfully, and spacing and quotation marks less so."""
    return re.sub(r"""[\s\\"'“”‘’]+""", "", fold(text))


SHAPES: dict[str, Shape] = {
    "first_fault": FirstFault(),
    "yes_or_no": YesOrNo(),
    "set_match": SetMatch(),
    "behaviour": BehaviourClass(
        {"asked": True, "inferred": True, "off_topic": False, "invented": False}
    ),
    "claims": EachItem(
        {"supported": True, "unsupported": False, "contradicted": False, "no_claim": None},
        Phrase("{good} of {counted} claims supported."),
        Phrase("The judge found no claims."),
    ),
    "relevance": EachItem(
        {"relevant": True, "irrelevant": False},
        Phrase("{good} of {counted} chunks relevant."),
        Phrase("The judge found no chunks."),
        needed=0.5,
    ),
    "coverage": EachItem(
        {"covered": True, "missing": False},
        Phrase("{good} of {counted} points covered."),
        Phrase("The judge found no points."),
    ),
    "retention": EachItem(
        {"kept": True, "lost": False, "not_needed": None},
        Phrase("{good} of {counted} follow-up turns kept."),
        Phrase("The judge found no follow-up turns."),
    ),
    "arguments": EachItem(
        {"right": True, "wrong": False},
        Phrase("{good} of {counted} calls right."),
        Phrase("The judge found no calls."),
    ),
    "rating": Rating(),
    "optional_rating": Rating(optional=True),
    "veto_rating": Rating(lowest_pass=5),
}
