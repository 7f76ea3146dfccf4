"""Calls and hand-offs that go round in a circle."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.steps import ModelStep, Step, ToolStep
from spanjury_evaluator.domain.text import clip, show
from spanjury_evaluator.metrics.rules.arguments import fingerprint
from spanjury_evaluator.metrics.rules.tools import LOOP, loop


def call_loops(flow: Flow) -> Iterator[Finding]:
    for number, turn in flow.turns.items():
        if len(flow.tools[number]) >= LOOP and (verdict := loop(turn)):
            steps = flow.tools[number]
            counts = Counter((step.tool, fingerprint(step.input)) for step in steps)
            looping = flow.step(number, verdict.span_id)
            key = (
                (looping.tool, fingerprint(looping.input))
                if isinstance(looping, ToolStep)
                else counts.most_common(1)[0][0]
            )
            again = [step for step in steps if (step.tool, fingerprint(step.input)) == key][1]
            yield loop_from(flow, number, again, verdict.phrase)


def refusal_loops(flow: Flow) -> Iterator[Finding]:
    """One change is tried again and again, each time in a way that the tool turns down."""
    refused: dict[str, list[tuple[int, ToolStep]]] = defaultdict(list)
    for number, steps in flow.tools.items():
        for step in steps:
            if step.error is None:
                refused.pop(step.tool, None)
            elif not cues.only_reads(step.tool) and cues.error_sort(step.error) != "outage":
                refused[step.tool].append((number, step))
                if len(refused[step.tool]) == LOOP:
                    facts = {"tool": clip(step.tool, 60), "times": LOOP, "error": show(step.error)}
                    words = Phrase(
                        "{tool} was refused {times} times in a row, last with {error}.", **facts
                    )
                    found = loop_from(flow, *refused[step.tool][1], words)
                    yield replace(found, kind="refused_call", certainty="inferred")


def loop_from(flow: Flow, number: int, again: ToolStep, words: Phrase) -> Finding:
    """A loop begins with the first call that is made again."""
    place, origin = flow.choice(number, again)
    clue, facts = Clue(place, words), {"tool": again.tool}
    return Finding("loop", Module.TOOL, origin, (clue,), facts, subject=again.span_id)


def handoff_loops(flow: Flow) -> Iterator[Finding]:
    """A supervisor may call on one agent many times, so work in between starts the count anew."""
    for number, turn in flow.turns.items():
        if len(flow.models[number]) < LOOP or len(turn.handoffs) < LOOP:
            continue
        limit = LOOP if turn.output and turn.error is None else LOOP - 1
        idle: list[Step] = []
        counts: Counter[tuple[str | None, object]] = Counter()
        for step in sorted(turn.steps, key=lambda step: step.start_ms):
            if _is_work(step):
                idle.clear()
                counts.clear()
            elif step.kind == "handoff" and step.ok is not False:
                idle.append(step)
                counts[step.agent, step.output] += 1
                if counts[step.agent, step.output] == limit:
                    yield _handoff_loop(flow, number, idle)
                    break


def _is_work(step: Step) -> bool:
    if isinstance(step, ModelStep):
        return bool(step.output and step.output.content and not step.output.tool_calls)
    return isinstance(step, ToolStep) and step.ok is not False


def _handoff_loop(flow: Flow, number: int, handoffs: list[Step]) -> Finding:
    """It begins with the first hand-off to an agent that has had the request already."""
    had: set[str | None] = set()
    for back in handoffs:
        had.add(back.agent)
        if back.output in had:
            break
    words = Phrase(
        "{agent} handed the request back to {to}, and it went round again with no work done.",
        agent=show(back.agent),
        to=show(back.output),
    )
    place, origin = flow.choice(number, back)
    clue, facts = Clue(place, words), {"to_agent": back.output}
    return Finding("handoff_loop", Module.PLANNING, origin, (clue,), facts, subject=back.span_id)
