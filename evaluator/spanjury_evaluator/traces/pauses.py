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
    here = set(nodes)
    pauses = []
    for node in sorted((node for node in paused if node not in outer), key=in_order):
        pause = Pause(node, _question(node))
        at = bisect_left(resumes, node.end, key=lambda resume: resume.start)
        if at < len(resumes):
            pause.answer, pause.end = _resume_answer(resumes[at]), resumes[at].start
        elif node.resumed_by and node.resumed_by in here:
            pause.end = node.resumed_by.start
        pauses.append(pause)
    return pauses


def _question(node: Node) -> str | None:
    if asked := _QUESTION.search((node.pause or "")[:5000]):
        return _unquoted(asked[1])
    if (stated := node.read.get(PAUSE)) or node.role != "tool":
        return stated or None
    return f"Approve {node.step_name}({as_text(node.read.arguments()) or ''})?"


def link_resumed_calls(nodes: list[Node]) -> None:
    """A paused tool call and the next with its id, or its name and arguments, are one call."""
    if silent := [node for node in nodes if node.role == "tool" and node.read.may_be_waiting()]:
        _mark_waiting(silent, nodes)
    if not [node for node in nodes if node.pause]:
        return
    waiting: dict[tuple[str | None, ...], deque[Node]] = defaultdict(deque)
    for node in sorted((node for node in nodes if node.role == "tool"), key=in_order):
        call = node.span.scope, node.step_name
        queues = [waiting[*call, as_text(node.read.arguments())]]
        if call_id := node.read.tool_call_id():
            queues.insert(0, waiting[*call, "id", call_id])
        for paused in queues:
            while paused and paused[0].resumed_by:
                paused.popleft()
            if paused and paused[0].end <= node.start:
                paused.popleft().resumed_by = node
                break
        for paused in queues if node.pause else ():
            paused.append(node)


def _mark_waiting(silent: list[Node], nodes: list[Node]) -> None:
    """A call that had returned would be followed by a model call under the same agent's span."""
    agents: dict[Node | None, Node | None] = {}
    last_call: dict[Node | None, int] = defaultdict(int)
    for node in nodes:
        agents[node] = node if node.role == "agent" else agents.get(node.parent)
        if node.role == "model":
            last_call[agents[node]] = max(last_call[agents[node]], node.start)
    for node in silent:
        if (agent := agents[node]) and not (node.error or agent.error or node.children):
            is_last = 0 < last_call[agent] <= node.start
            node.pause = "paused" if is_last else node.pause


def is_resume(node: Node) -> bool:
    return node.read.resumes() or _resume_answer(node) is not None


def goes_on_with(paused: list[Node], nodes: list[Node]) -> bool:
    """Whether a run opens by running one of the paused calls, or by reporting its result."""
    calls = [node for node in nodes if node.role in ("model", "tool")]
    if not (opening := min(calls, key=in_order, default=None)):
        return False
    if opening.role == "tool":
        return any(node.resumed_by is opening for node in paused)
    reported = {message.tool_call_id for message in (opening.read.prompt or [])[-1:]} - {None}
    return any(node.read.tool_call_id() in reported for node in paused)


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
