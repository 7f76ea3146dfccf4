"""An EvalTrace, turn by turn."""

from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_evaluator.domain.steps import Usage
from spanjury_evaluator.domain.trace import (
    EvalTrace,
    ModelStep,
    RetrievalStep,
    Step,
    ToolStep,
    Turn,
)
from spanjury_evaluator.domain.values import as_text

Line = tuple[str, str | Text]

_MOST_TEXT = 2000
_MOST_CHUNKS = 10


def print_trace(trace: EvalTrace) -> None:
    out = console()
    agent = f"  ({one_line(trace.agent)})" if trace.agent else ""
    out.print(Text.assemble((f"Session {one_line(trace.session_id)}", "bold"), agent))
    out.print(_totals(trace))
    if not trace.complete:
        out.print("Incomplete: some spans have not arrived.", style="yellow")
    sections = [(_heading(n, turn), _turn(turn)) for n, turn in enumerate(trace.turns, 1)]
    if trace.loads or trace.feedback:
        sections.append(("Whole session", _session(trace)))
    for heading, lines in sections:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim", min_width=9, no_wrap=True)
        grid.add_column(overflow="fold")
        for line in lines:
            grid.add_row(*line)
        out.print(Text(f"\n{heading}", "bold"), grid)


def _totals(trace: EvalTrace) -> str:
    parts = [f"Turns: {len(trace.turns)}"]
    if trace.model_calls is not None:
        parts.append(f"Model calls: {trace.model_calls}")
    if (trace.model_calls is not None or trace.calls) and all(t.shows_tools for t in trace.turns):
        parts.append(f"Tool calls: {len(trace.tool_calls)}")
    if trace.calls:
        tokens = _tokens(trace.input_tokens, trace.output_tokens, trace.cached_input_tokens)
        some = 0 < trace.calls_with_usage < len(trace.calls)
        parts.append(tokens + (f" in {trace.calls_with_usage} of the calls" if some else ""))
    return "   ".join(parts)


def _heading(number: int, turn: Turn) -> str:
    return f"Turn {number}   {_times(turn.duration_ms, turn.first_token_ms)}".rstrip()


def _turn(turn: Turn) -> Iterator[Line]:
    yield "User", _said(turn.input)
    if files := [file.name or file.media_type or file.kind for file in turn.attachments]:
        yield "Attached", one_line(", ".join(files))
    if seen := turn.perception:
        skill = f"   skill: {one_line(seen.skill)}" if seen.skill else ""
        yield "Intent", one_line(", ".join(seen.intents) or "none") + skill
    if turn.plan and turn.plan.route:
        yield "Route", turn.plan.route + ("" if turn.plan.span_id else " (inferred from what ran)")
    if turn.memory and turn.memory.context:
        yield "Memory", one_line(turn.memory.context)
    yield from _work(turn)
    if not turn.traced:
        yield "Steps", Text("not recorded: the agent emitted no spans", "yellow")
    if not turn.shows_tools:
        yield "Tool", Text("some ran that the spans do not name", "yellow")
    if turn.error:
        yield "Failed", Text(one_line(turn.error, _MOST_TEXT), "red")
    if turn.output is not None or not turn.error:
        by = f"   ({one_line(turn.agent)})" if turn.agent and len(_agents(turn)) > 1 else ""
        yield "Agent", _said(turn.output).append(by, "dim")
    if turn.module_ms:
        yield "Time", _shares(turn.module_ms)
    if len(_agents(turn)) > 1 and turn.agent_ms:
        yield "By agent", one_line(_shares(turn.agent_ms), _MOST_TEXT)


def _agents(turn: Turn) -> set[str]:
    return {step.agent for step in turn.steps if step.agent}


def _shares(spent: dict[str, float]) -> str:
    longest_first = sorted(spent.items(), key=lambda item: -item[1])
    return ", ".join(f"{name} {_ms(ms)}" for name, ms in longest_first)


def _work(turn: Turn) -> Iterator[Line]:
    """The calls, hand-offs and pauses by start time, each with its agent if there are several."""
    several = len(_agents(turn)) > 1
    for step in sorted(turn.steps, key=lambda step: step.start_ms):
        who = f"{one_line(step.agent)}: " if several and step.agent else ""
        if isinstance(step, ModelStep):
            yield "Model", Text.assemble(who, _model_call(step))
        elif isinstance(step, ToolStep):
            yield "Tool", Text.assemble(who, _tool_call(step))
        elif isinstance(step, RetrievalStep):
            yield "Search", Text.assemble(who, _search(step))
        elif step.kind == "handoff":
            yield "Hand-off", _handoff(step)
        elif step.kind == "pause":
            yield "Pause", Text.assemble(who, _pause(step))


def _model_call(call: ModelStep) -> Text:
    role = "" if call.module == "generation" else f" for {call.module}"
    usage = call.usage or Usage()
    tokens = _tokens(usage.input_tokens, usage.output_tokens, usage.cached_tokens)
    times = "in all its calls" if call.summed else _times(call.duration_ms, call.first_token_ms)
    text = Text.assemble(one_line(call.model or "unknown"), role, (f"   {tokens}   {times}", "dim"))
    return _with_error(text, call)


def _tool_call(call: ToolStep) -> Text:
    text = Text.assemble((one_line(call.tool), "cyan"), " ", one_line(as_text(call.input) or ""))
    notes = [
        _times(call.duration_ms),
        "mocked" if call.mocked else "",
        {"unknown": "outcome unknown", "paused": "not run" if call.output else "paused"}.get(
            call.outcome
        ),
    ]
    text.append("   " + ", ".join(filter(None, notes)), "dim")
    if call.error or call.output is None:
        return _with_error(text, call)
    return text.append(f"\n→ {one_line(call.output)}")


def _search(search: RetrievalStep) -> Text:
    chunks = search.output or ()
    found = "documents not recorded" if search.output is None else f"{len(chunks)} found"
    outcome = ("   failed", "red") if search.ok is False else (f"   {found}", "dim")
    text = Text.assemble(one_line(search.input or ""), outcome)
    for chunk in chunks[:_MOST_CHUNKS]:
        text.append("\n→ " + one_line(f"{chunk.source or chunk.id or ''} {chunk.text or ''}", 160))
    return text


def _handoff(step: Step) -> Text:
    text = Text(one_line(f"{step.agent or 'unknown'} → {step.output or 'unknown'}"))
    return _with_error(text, step)


def _pause(step: Step) -> Text:
    text = _said(step.input).append(f"   {_times(step.duration_ms)}", "dim")
    return text if step.output is None else text.append(f"\n→ {one_line(step.output)}")


def _with_error(text: Text, step: Step) -> Text:
    return text.append(f"\nfailed: {one_line(step.error)}", "red") if step.error else text


def _session(trace: EvalTrace) -> Iterator[Line]:
    for load in trace.loads:
        outcome = _times(load.duration_ms) if load.ok else "failed"
        yield "Load", f"{load.kind} {one_line(load.name)}   {outcome}"
    for rating in trace.feedback:
        word = {True: "positive", False: "negative", None: f"score {rating.score}"}[rating.positive]
        yield "Feedback", one_line(f"{word} {rating.comment or ''}")


def _said(text: str | None) -> Text:
    return Text("not recorded", "dim") if text is None else Text(one_line(text, _MOST_TEXT))


def _tokens(read: int | None, written: int | None, cached: int | None) -> str:
    if read is None and written is None:
        return "tokens unknown"
    shown = ["?" if count is None else f"{count:,}" for count in (read, written)]
    return f"{shown[0]} tokens in{f' ({cached:,} cached)' if cached else ''}, {shown[1]} out"


def _times(duration: float | None, first_token: float | None = None) -> str:
    parts = [] if duration is None else [_ms(duration)]
    return ", ".join(parts + ([] if first_token is None else [f"first token {_ms(first_token)}"]))


def _ms(milliseconds: float) -> str:
    return f"{milliseconds:,.{0 if milliseconds >= 10 else 1}f} ms"
