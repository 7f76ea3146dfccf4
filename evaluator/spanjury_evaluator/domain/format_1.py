"""Turns of format 1, which held their calls and decisions beside bare steps."""

from itertools import count
from typing import Any

from spanjury.attributes import Module
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.steps import Memory, Step, Usage
from spanjury_evaluator.domain.views import ModelCall, Perception, Plan, Retrieval, ToolCall

_OUTCOMES = {True: "ok", False: "error", None: "unknown"}


class Totals(Record):
    """What format 1 kept in place of each call's messages and each step's exclusive time."""

    history: str | None = None
    module_ms: dict[str, float] = {}


class _Turn(Totals):
    perception: Perception | None = None
    plan: Plan | None = None
    memory: Memory | None = None
    retrievals: tuple[Retrieval, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    calls: tuple[ModelCall, ...] = ()
    steps: tuple[Step, ...] = ()


_VIEWS = _Turn.model_fields.keys() - {"steps"}


def is_format_1(turn: dict[str, Any]) -> bool:
    """Today's JSON shows the same views, but its steps have a kind."""
    steps = turn.get("steps")
    has_kinds = isinstance(steps, list | tuple) and any(
        isinstance(step, dict) and "kind" in step for step in steps
    )
    return not has_kinds and not _VIEWS.isdisjoint(turn) and "format_1" not in turn


def upgrade(turn: dict[str, Any]) -> dict[str, Any]:
    """Move each call and decision onto its step."""
    old = _Turn.model_validate(turn)
    steps: list[dict[str, Any]] = [
        dict(step) | {"outcome": _OUTCOMES[step.error is None]} for step in old.steps
    ]
    by_id = {step["span_id"]: step for step in steps}
    positions = count()

    def step_of(span_id: str | None, module: Module, shown_by: str | None = None) -> dict[str, Any]:
        if span_id in by_id:
            return by_id[span_id]
        step: dict[str, Any] = {"span_id": span_id, "name": module, "module": module}
        steps.append(step)
        if parent := by_id.get(shown_by):
            ended = parent.get("start_ms", 0) + (parent.get("duration_ms") or 0)
            step |= {"parent_id": shown_by, "depth": parent.get("depth", 0) + 1, "start_ms": ended}
        if span_id is None:
            step |= {"span_id": f"{shown_by or ''}.{len(steps)}", "has_span": False}
        return by_id.setdefault(step["span_id"], step)

    def add_call(kind: str, call: Any, module: Module, **fields: Any) -> None:
        span_id, shown_by = call.span_id, fields.get("asked_by")
        if by_id.get(span_id, {}).get("kind", "code") != "code":  # the span is another call's
            if kind == "retrieval":
                span_id, shown_by = None, span_id
            else:
                del by_id[span_id]
        step = step_of(span_id, module, shown_by)
        step |= {name: value for name, value in fields.items() if value is not None}
        step |= {"kind": kind, "outcome": _OUTCOMES[call.ok], "position": next(positions)}

    for call in old.calls:
        timed = {"first_token_ms": call.first_token_ms, "duration_ms": call.duration_ms}
        usage = {name: getattr(call, name) for name in Usage.model_fields}
        add_call("model", call, call.module, model=call.model, usage=usage, **timed)
        by_id[call.span_id]["module"] = call.module
    for tool in old.tool_calls:
        same = tool.model_dump(include={"error", "mocked", "asked_by", "duration_ms"})
        renamed = {"tool": tool.name, "call_id": tool.id, "input": tool.arguments}
        add_call("tool", tool, Module.TOOL, output=tool.result, **renamed, **same)
    for search in old.retrievals:
        add_call("retrieval", search, Module.RETRIEVAL, input=search.query, output=search.chunks)
    if seen := old.perception:
        step_of(seen.span_id, Module.PERCEPTION)["decision"] = seen.model_dump(exclude={"span_id"})
    plan = old.plan or Plan()
    if plan.span_id is not None:
        step = step_of(plan.span_id, Module.PLANNING)
        step["decision"] = dict(step.get("decision") or {}) | {"route": plan.route}
    if old.memory:
        step_of(old.memory.span_id, Module.MEMORY)["memory"] = old.memory
    return turn | {
        "steps": steps,
        "inferred_route": plan.route if plan.span_id is None else None,
        "format_1": Totals(history=old.history, module_ms=old.module_ms),
    }
