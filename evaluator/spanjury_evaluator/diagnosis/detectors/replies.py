"""Replies that are no answer: a call written as text, one that stops short, or none at all."""

import re
from collections.abc import Iterator
from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.detectors.crashes import provider_fault, turn_limit
from spanjury_evaluator.diagnosis.flow import Flow, offered
from spanjury_evaluator.domain.finding import Clue, Finding, Stage
from spanjury_evaluator.domain.steps import ModelStep
from spanjury_evaluator.domain.text import show
from spanjury_evaluator.domain.verdict import Origin
from spanjury_evaluator.metrics.rules.answer import EMPTY_ANSWER, is_blank

# How the chat templates of open models, and prompts in the ReAct style, spell a call.
_MARKUP = re.compile(
    r"<tool_call>|<tool_use>|<function[=_]|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>"
    r"|<｜tool▁call|✿FUNCTION✿|```tool_code|^Action ?: ?\S+\s+Action Input ?:|^functions\.\w+\(",
    re.MULTILINE,
)
_AS_JSON = re.compile(
    r'\{\s*"(?:name|tool|tool_name|function|action)":\s*"([-\w.]+)",\s*'
    r'"(arguments|args|parameters|input|action_input|tool_input)":'
)
_AS_CODE = re.compile(r"(?:^|[:：] ?)[`\[]*(\w+)\((?:\w+ ?=|[{\"'])[^\n]*\)[`\]]*$", re.MULTILINE)
_LIMITS = ("max_tokens", "max_output_tokens", "max_completion_tokens")


def calls_as_text(flow: Flow) -> Iterator[Finding]:
    for number, turn in flow.turns.items():
        answer = turn.output or ""
        may_be = "<" in answer or '":' in answer or "=" in answer or "_" in answer or "✿" in answer
        if not (may_be or "Action" in answer) or turn.find("pause"):  # a pause shows its call
            continue
        call = flow.writer(number)
        if (tool := _written_call(flow, answer, call)) is not None:
            words = Phrase("The model wrote a call as text: {answer}", answer=show(answer))
            clue, facts = Clue(flow.place(number, call), words), {"tool": tool} if tool else {}
            yield Finding("call_as_text", Module.PLANNING, "model", (clue,), facts)


def _written_call(flow: Flow, answer: str, call: ModelStep | None) -> str | None:
    """The tool's name, or "" if it is not plain. An answer about code may have a call in it."""
    as_json = _AS_JSON.search(answer) if '":' in answer else None
    as_code = _AS_CODE.search(answer[-2000:]) if "(" in answer else None
    if _MARKUP.search(answer):
        return as_json[1] if as_json else ""
    if not (named := as_json or as_code):
        return None
    known = set(offered(call)) or {step.tool for steps in flow.tools.values() for step in steps}
    is_all_it_says = not answer[: named.start()].strip("` \njson[") and not offered(call)

    is_plain = is_all_it_says and (as_json[2] == "arguments" if as_json else "_" in named[1])
    return named[1] if named[1] in known or is_plain else None


def unfinished_replies(flow: Flow) -> Iterator[Finding]:
    """The last model call failed, was filtered or ran out of tokens, or the agent was stopped."""
    for number, turn in flow.turns.items():
        if turn.output and cues.STOPPED.match(turn.output):
            words = Phrase("The agent was stopped: {answer}", answer=show(turn.output))
            yield turn_limit(flow, number, words)
        if not (calls := flow.models[number]):
            continue
        if turn.error is None and any(call.error for call in calls):
            yield from _outages(flow, number)
        call = flow.writer(number) or calls[-1]
        if call.finish_reason == "content_filter":
            words = Phrase("The provider's content filter stopped the reply.")
            clue = Clue(flow.place(number, call), words)
            yield Finding("content_filter", call.module or Module.GENERATION, "provider", (clue,))
        elif call.finish_reason == "length":
            yield _cut_off(flow, number, call)


def _outages(flow: Flow, number: int) -> Iterator[Finding]:
    """An agent's last call failed, so no retry or other model made up for it."""
    for call in {call.agent: call for call in flow.models[number]}.values():
        if call.error and (found := provider_fault(flow, number, call, call.error)):
            yield found


def _cut_off(flow: Flow, number: int, call: ModelStep) -> Finding:
    """The limit is the code's doing where the call set one."""
    parameters = call.input.parameters if call.input else {}
    limit = next(filter(None, map(parameters.get, _LIMITS)), None)
    origin: Origin = "code" if limit else "model"
    words = (
        Phrase("The reply was cut off at the call's limit of {limit} tokens.", limit=show(limit))
        if limit
        else Phrase("The reply was cut off at the model's output limit.")
    )
    clue = Clue(flow.place(number, call), words)
    return Finding("cut_off", call.module or Module.GENERATION, origin, (clue,))


def missing_answers(flow: Flow) -> Iterator[Finding]:
    """An answer that is not on record is unknown. One that is on record and empty is a fault."""
    for number, turn in flow.turns.items():
        if turn.error or (turn.output and not is_blank(turn)):
            continue
        call = flow.writer(number)
        reply = call.output if call else None
        said_nothing = reply and not (
            (reply.content or "").strip() or reply.tool_calls or reply.attachments
        )
        if said_nothing:  # what the turn left undone follows from it
            yield replace(empty_answer(flow, number), stage=Stage.ACTION)
        elif is_blank(turn):
            yield empty_answer(flow, number)


def empty_answer(flow: Flow, number: int) -> Finding:
    call = flow.writer(number)
    clue = Clue(flow.place(number, call), EMPTY_ANSWER.phrase)
    found = Finding(
        "empty_answer", Module.GENERATION, flow.who_decided(call), (clue,), stage=Stage.ANSWER
    )
    if call and call.output and (call.output.content or "").strip() and not call.output.tool_calls:
        return found.noting(Phrase("The model did write one."), origin="code")
    return found
