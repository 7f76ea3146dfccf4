"""Why a tool refused the very call that the case expects."""

from collections.abc import Iterator
from dataclasses import replace

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.diagnosis.values import named_ids
from spanjury_evaluator.domain.case import ExpectedCall
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.steps import ToolStep
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.metrics.rules.arguments import differing


def trace_refusal(
    flow: Flow, found: Finding, step: ToolStep, labelled: list[ExpectedCall]
) -> Finding:
    """A call as labelled fails by the tool's fault, unless one that was due later got in first."""
    if cues.error_sort(step.error or "") == "outage":
        return found
    ids = {value for _, value in named_ids(step.input)}
    for number, earlier in _steps_before(flow, step):
        is_write = earlier.ok and not cues.only_reads(earlier.tool) and earlier.tool != step.tool
        shares_a_record = not ids.isdisjoint(value for _, value in named_ids(earlier.input))
        if is_write and shares_a_record and _rank(labelled, earlier) > _rank(labelled, step):
            place, origin = flow.choice(number, earlier)
            names = {"first": clip(earlier.tool, 60), "second": clip(step.tool, 60)}
            words = Phrase(
                "{first} was called before {second}, which the case lists first.", **names
            )
            return found.because(
                Clue(place, words),
                kind="wrong_order",
                origin=origin,
                certainty="inferred",
                facts={"tool": earlier.tool},
                rival=replace(found, certainty="inferred", rival=None),
            )
    return replace(found, certainty="inferred")


def _steps_before(flow: Flow, step: ToolStep) -> Iterator[tuple[int, ToolStep]]:
    for number, steps in flow.tools.items():
        for earlier in steps:
            if earlier is step:
                return
            yield number, earlier


def _rank(labelled: list[ExpectedCall], step: ToolStep) -> int:
    fits = (call.name == step.tool and not differing(call, step.input) for call in labelled)
    return next((place for place, does in enumerate(fits) if does), -1)
