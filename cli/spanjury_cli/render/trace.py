"""An EvalTrace, turn by turn."""

from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_evaluator.traces.model import EvalTrace, ModelCall, Retrieval, ToolCall, Turn
from spanjury_evaluator.traces.values import as_text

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
        parts += [f"Model calls: {trace.model_calls}", f"Tool calls: {len(trace.tool_calls)}"]
    if trace.model_calls:
        tokens = _tokens(trace.input_tokens, trace.output_tokens, trace.cached_input_tokens)
        some = 0 < trace.calls_with_usage < trace.model_calls
        parts.append(tokens + (f" in {trace.calls_with_usage} of the calls" if some else ""))
    return "   ".join(parts)


def _heading(number: int, turn: Turn) -> str:
    return f"Turn {number}   {_times(turn.duration_ms, turn.first_token_ms)}".rstrip()


def _turn(turn: Turn) -> Iterator[Line]:
    yield "User", _said(turn.input)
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
    if turn.error:
        yield "Failed", Text(one_line(turn.error, _MOST_TEXT), "red")
    if turn.output is not None or not turn.error:
        yield "Agent", _said(turn.output)
    if spent := sorted(turn.module_ms.items(), key=lambda item: -item[1]):
        yield "Time", ", ".join(f"{module} {_ms(ms)}" for module, ms in spent)


def _work(turn: Turn) -> Iterator[Line]:
    """Calls and searches by start time. A tool with no span follows the call that asked for it."""
    began = {step.span_id: step.start_ms for step in turn.steps}
    work: list[ModelCall | ToolCall | Retrieval] = [*turn.calls, *turn.tool_calls, *turn.retrievals]

    def start(item: ModelCall | ToolCall | Retrieval) -> float:
        asker = item.asked_by if isinstance(item, ToolCall) else None
        return began.get(item.span_id or asker or "", float("inf"))

    errors = {step.span_id: step.error for step in turn.steps}
    for item in sorted(work, key=start):
        if isinstance(item, ModelCall):
            yield "Model", _model_call(item, errors.get(item.span_id))
        elif isinstance(item, ToolCall):
            yield "Tool", _tool_call(item)
        else:
            yield "Search", _search(item)


def _model_call(call: ModelCall, error: str | None) -> Text:
    role = "" if call.module == "generation" else f" for {call.module}"
    tokens = _tokens(call.input_tokens, call.output_tokens, call.cached_tokens)
    times = _times(call.duration_ms, call.first_token_ms)
    text = Text.assemble(one_line(call.model or "unknown"), role, (f"   {tokens}   {times}", "dim"))
    return text.append(f"\nfailed: {one_line(error)}", "red") if error else text


def _tool_call(call: ToolCall) -> Text:
    text = Text.assemble(
        (one_line(call.name), "cyan"), " ", one_line(as_text(call.arguments) or "")
    )
    notes = [
        _times(call.duration_ms),
        "mocked" if call.mocked else "",
        "outcome unknown" if call.ok is None else "",
    ]
    text.append("   " + ", ".join(filter(None, notes)), "dim")
    if call.error:
        return text.append(f"\nfailed: {one_line(call.error)}", "red")
    return text if call.result is None else text.append(f"\n→ {one_line(call.result)}")


def _search(search: Retrieval) -> Text:
    chunks = search.chunks or ()
    found = "documents not recorded" if search.chunks is None else f"{len(chunks)} found"
    outcome = ("   failed", "red") if search.ok is False else (f"   {found}", "dim")
    text = Text.assemble(one_line(search.query or ""), outcome)
    for chunk in chunks[:_MOST_CHUNKS]:
        text.append("\n→ " + one_line(f"{chunk.id or ''} {chunk.text or ''}", 160))
    return text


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
