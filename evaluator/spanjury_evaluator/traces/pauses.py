"""Pauses for a person's approval. The step ends with an exception or a mark, and runs again."""

import ast
import re
from bisect import bisect_left
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from spanjury.attributes import PAUSE, RESUME
from spanjury_evaluator.domain.values import as_text, decoded, dig
from spanjury_evaluator.traces.tree import Node, in_order

_QUESTION = re.compile(r"Interrupt\(value=(.{0,4000}?)(?:, (?:id|resumable)=|\),?[)\]])", re.DOTALL)
_RESUME = re.compile(r"Command\(resume=(.*)\)", re.DOTALL)


@dataclass(slots=True)
class Pause:
    span: Node  # the innermost span that it ended
    question: str | None
    answer: str | None = None
    end: int | None = None  # when the agent went on, if it did so in this turn


def find_pauses(nodes: list[Node]) -> list[Pause]:
    paused = [node for node in nodes if node.pause]
    if not paused:
        return []
    outer = {node.parent for node in paused}
    resumes = sorted((node for node in nodes if not node.module and is_resume(node)), key=in_order)
    pauses = []
    for node in sorted((node for node in paused if node not in outer), key=in_order):
        asked = _QUESTION.search((node.pause or "")[:5000])
        pause = Pause(node, node.read.get(PAUSE) or (asked and _unquoted(asked[1])))
        at = bisect_left(resumes, node.end, key=lambda resume: resume.start)
        if at < len(resumes):
            pause.answer, pause.end = _resume_answer(resumes[at]), resumes[at].start
        pauses.append(pause)
    return pauses


def link_resumed_calls(nodes: list[Node]) -> None:
    """A paused tool call and the next with the same name and arguments are one call."""
    if not [node for node in nodes if node.pause]:
        return
    waiting: dict[tuple[str | None, ...], deque[Node]] = defaultdict(deque)
    for node in sorted((node for node in nodes if node.role == "tool"), key=in_order):
        paused = waiting[node.span.scope, node.step_name, as_text(node.read.arguments())]
        if paused and paused[0].end <= node.start:
            paused.popleft().resumed_by = node
        if node.pause:
            paused.append(node)


def is_resume(node: Node) -> bool:
    return _resume_answer(node) is not None


def _resume_answer(node: Node) -> str | None:
    """The person's answer, if it is the input of this span."""
    if (stated := node.read.get(RESUME)) is not None:
        return as_text(decoded(stated)) or stated
    given = node.read.input()
    if isinstance(given, str):
        found = _RESUME.fullmatch(given)
        return found and _unquoted(found[1])
    return as_text(dig(given, "resume"))


def _unquoted(python: str) -> str:
    value: Any = python
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(python)
    return value.encode(errors="replace").decode() if isinstance(value, str) else python
