"""Calls that changed something, in a way that the user had not agreed to."""

from collections.abc import Iterator
from itertools import pairwise

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.flow import Flow, has
from spanjury_evaluator.diagnosis.values import named_ids
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.steps import ToolStep
from spanjury_evaluator.domain.text import clip, fold, show


def unwanted_writes(flow: Flow) -> Iterator[Finding]:
    for number, steps in flow.tools.items():
        writes = [step for step in steps if not cues.only_reads(step.tool)]
        if not writes or writes[-1].ok is False:
            continue
        reply = flow.turns[number + 1].input if number + 1 in flow.turns else None
        if reply and cues.objects(reply):
            facts = {"tool": clip(writes[-1].tool, 60), "reply": show(reply)}
            words = Phrase("The user objected to what {tool} did: {reply}", **facts)
            yield _unwanted(flow, number, writes[-1], words)
        for tried, step in pairwise(writes):
            if value := _substitute(tried, step, flow.turns[number].input or ""):
                words = Phrase(
                    "{tool} answered {error}, and the agent used {value} instead without asking.",
                    tool=clip(step.tool, 60),
                    error=show(tried.error),
                    value=show(value),
                )
                yield _unwanted(flow, number, step, words)


def _substitute(tried: ToolStep, step: ToolStep, message: str) -> str | None:
    """What the user chose was not to be had, such as a card with too little on it."""
    if tried.tool != step.tool or not (tried.error and step.ok):
        return None
    if cues.error_sort(tried.error) != "true_answer":
        return None
    old, new = ({value for _, value in named_ids(each.input)} for each in (tried, step))
    unasked = (value for value in sorted(new - old) if not has(fold(message), value))
    return next(unasked, None) if old & new else None  # or else it is another request


def _unwanted(flow: Flow, number: int, step: ToolStep, words: Phrase) -> Finding:
    place, origin = flow.choice(number, step)
    chain, facts = (Clue(place, words),), {"tool": step.tool}
    return Finding(
        "unwanted_change", Module.TOOL, origin, chain, facts, "inferred", subject=step.span_id
    )
