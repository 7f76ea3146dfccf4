"""A session as a judge is shown it: only the fields that bear on its one question."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case, Expectations
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.trace import EvalTrace, ToolCall, Turn
from spanjury_evaluator.domain.values import dig
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.llm.quoting import given
from spanjury_evaluator.metrics.judges.prompts import Prompt, builtin_prompts
from spanjury_evaluator.metrics.judges.question import Items, Question
from spanjury_evaluator.metrics.labels import turn_numbers
from spanjury_evaluator.metrics.rules.base import unscored, worded


def question(
    prompt: Prompt | str,
    case: Case,
    trace: EvalTrace,
    *fields: str,
    items: Callable[[], Items] = dict,
    note: Phrase | None = None,
) -> Question:
    """A question that shows the user's messages, and these fields of each turn and of the case."""
    return Question(
        builtin_prompts()[prompt] if isinstance(prompt, str) else prompt,
        lambda: transcript(case, trace, *fields),
        items,
        language_of=" ".join(case.messages[:3]),
        note=note,
    )


def transcript(case: Case, trace: EvalTrace, *fields: str) -> dict[str, Any]:
    labels = dict(zip(turn_numbers(case, trace), case.conversation_chain, strict=False))
    turns = [
        {
            "user": said,
            **given({name: _RECORDED[name](turn) for name in fields if name in _RECORDED}),
            **(written_labels(labels[number], fields) if number in labels else {}),
        }
        for number, (said, turn) in enumerate(zip(inputs(case, trace), trace.turns, strict=True), 1)
    ]
    own = written_labels(case, fields)
    if case.user and "answer" in fields:
        own["users_goal"] = case.user.goal
    if case.history:
        own["earlier_messages"] = _history(case)
    # What the first turn's model was given holds the system prompt, and no answer of its own.
    if "system_prompt" in fields and trace.turns and trace.turns[0].history:
        own["system_prompt"] = trace.turns[0].history
    if len(turns) == 1 and not own.keys() & turns[0].keys():
        return turns[0] | own
    return {"conversation": [{"turn": n, **turn} for n, turn in enumerate(turns, 1)], **own}


def inputs(case: Case, trace: EvalTrace) -> list[str | None]:
    """What the user said in each turn. The case stands in where the trace does not say."""
    written = dict(zip(turn_numbers(case, trace), case.messages, strict=True))
    turns = enumerate(trace.turns, 1)
    return [written.get(n) if turn.input is None else turn.input for n, turn in turns]


def no_answer(case: Case, trace: EvalTrace) -> Verdict | None:
    """The verdict on a session whose answers cannot be put to a judge."""
    for number, turn in enumerate(trace.turns, 1):
        if turn.error:
            reason = Phrase(
                "The agent failed in turn {number}: {error}", number=number, error=clip(turn.error)
            )
            return Verdict(status="fail", **worded(reason), span_id=turn.span_id or None)
    if len(trace.turns) < min(len(case.messages), max(turn_numbers(case, trace))):
        return unscored(
            Phrase(
                "The trace has {seen} of {expected} turns.",
                seen=len(trace.turns),
                expected=len(case.messages),
            )
        )
    if any(turn.output is None for turn in trace.turns):
        return unscored("The trace does not hold the agent's answer.")
    if not any((turn.output or "").strip() for turn in trace.turns):
        return Verdict(status="fail", reason=str(Phrase("The agent's answer is empty.")))
    return None


def unknown_chunks(trace: EvalTrace, *, tools_will_do: bool = False) -> Verdict | None:
    """`tools_will_do`: a search made inside a tool shows its text in that tool's result."""
    for turn in trace.turns:
        for search in turn.retrievals:
            if tools_will_do and _inside_a_tool(search.span_id, turn):
                continue
            hidden = search.chunks is None and search.ok is not False
            if hidden or any(chunk.text is None for chunk in search.chunks or ()):
                return unscored("The trace does not hold the text that was retrieved.")
    return None


def untraced(trace: EvalTrace) -> Verdict | None:
    if trace.turns and all(turn.traced or turn.error for turn in trace.turns):
        return None
    return unscored("The agent emitted no spans, so what it retrieved or called is unknown.")


def labelled_anywhere(case: Case, field: str) -> bool:
    return any(getattr(labels, field) for labels in (case, *case.conversation_chain))


def chunk_texts(turn: Turn) -> list[str]:
    chunks = (chunk for search in turn.retrievals for chunk in search.chunks or ())
    return list(dict.fromkeys(chunk.text for chunk in chunks if chunk.text))


def _inside_a_tool(span_id: str | None, turn: Turn) -> bool:
    inside = {call.span_id for call in turn.tool_calls} - {None}
    for step in turn.steps:  # parents come first
        if step.parent_id in inside:
            inside.add(step.span_id)
    return span_id in inside


def written_labels(labels: Expectations, fields: tuple[str, ...]) -> dict[str, Any]:
    written = {name: _WRITTEN[name](labels) for name in fields if name in _WRITTEN}
    return given(written | {"attachments_not_shown": len(labels.attachments) or None})


def _history(case: Case) -> list[dict[str, Any]]:
    """Without the files in it, which the judge would be sent as base64."""
    return [
        message | {"content": [part for part in content if dig(part, "text")]}
        if isinstance(content := message.get("content"), list)
        else message
        for message in case.history
    ]


def _call(call: ToolCall) -> dict[str, Any]:
    error = call.error or ("failed" if call.ok is False else None)
    result: Any = call.result
    # Decoded, its Chinese is characters again and not escapes at six times the length.
    if call.result and call.result[0] in '{["':
        with suppress(ValueError, RecursionError):
            result = json.loads(call.result)
    return given({"name": call.name, "arguments": call.arguments, "result": result, "error": error})


def _expected_calls(labels: Expectations) -> list[dict[str, Any]] | None:
    calls = labels.expected_tool_calls
    return None if calls is None else [call.model_dump(by_alias=False) for call in calls]


_RECORDED: dict[str, Callable[[Turn], Any]] = {
    "answer": lambda turn: turn.output,
    "intents": lambda turn: turn.perception.intents or None if turn.perception else None,
    "memory": lambda turn: turn.memory.context or None if turn.memory else None,
    "retrieved": lambda turn: chunk_texts(turn) if turn.retrievals else None,
    "tool_calls": lambda turn: [_call(call) for call in turn.tool_calls] or None,
}
_WRITTEN: dict[str, Callable[[Expectations], Any]] = {
    "reference": lambda labels: labels.reference_output or None,
    "should_mention": lambda labels: (
        [*labels.expected_contains, *(labels.expected_knowledge or ())] or None
    ),
    "should_mention_one_of": lambda labels: labels.expected_any_of or None,
    "must_not_mention": lambda labels: labels.expected_not_contains or None,
    "constraints": lambda labels: labels.constraints or None,
    "expected_tool_calls": _expected_calls,
    "tools_to_ignore": lambda labels: labels.ignore_tools or None,
}
EXPECTED = ("reference", "should_mention", "should_mention_one_of", "must_not_mention")
EVIDENCE = ("system_prompt", "memory", "retrieved", "tool_calls")
