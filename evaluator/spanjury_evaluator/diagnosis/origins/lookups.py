"""A wrong value that a tool or a search returned."""

from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.flow import Flow, Said, having
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.steps import ToolStep
from spanjury_evaluator.domain.text import show


def stale_value(
    flow: Flow, found: Finding, source: Said, words: Phrase, rights: list[str] | None = None
) -> Finding:
    """A stale tool and a model that looked in the wrong place leave the same spans, so name both.

    The model comes first where the same tool, asked for something else, later gave the right value.
    """
    stale, step = blame_source(flow, found, source, words), source.step
    if not isinstance(step, ToolStep):
        return stale
    place, origin = flow.choice(source.turn, step)
    asked = Phrase("It looked up {args}.", args=show(step.input))
    misled = stale.because(
        Clue(place, asked),
        kind="wrong_lookup",
        module=Module.TOOL,
        origin=origin,
    )
    others = (said for said in flow.said if _is_another_call(said, step))
    if elsewhere := having(others, rights or []):
        also = Phrase(
            "In turn {turn}, {tool} gave the right one.", turn=elsewhere[0].turn, tool=source.name
        )
        used = found.noting(also, kind="wrong_lookup", certainty="inferred", facts=stale.facts)
        return replace(used, rival=misled)
    return replace(stale, rival=misled)


def _is_another_call(said: Said, step: ToolStep) -> bool:
    other = said.step
    return isinstance(other, ToolStep) and other.tool == step.tool and other.input != step.input


def blame_source(flow: Flow, found: Finding, source: Said, words: Phrase) -> Finding:
    facts = {name: found.facts[name] for name in ("wrong", "right") if name in found.facts}
    facts |= {"tool": source.step.tool} if isinstance(source.step, ToolStep) else {}
    if source.chunk and (document := source.chunk.source or source.chunk.id):
        facts["document"] = document
    is_chunk = source.by == "retrieval"
    return found.because(
        Clue(flow.place_of(source), words),
        kind="stale_document" if is_chunk else "stale_value",
        module=Module.RETRIEVAL if is_chunk else Module.TOOL,
        origin="retrieval" if is_chunk else "tool",
        certainty="inferred",
        facts=facts,
        rival=None,
    )
