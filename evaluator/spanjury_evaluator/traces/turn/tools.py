"""Tool calls: the spans that ran them, joined to the model's requests for them."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from spanjury.attributes import ANSWER_TOOLS, MOCKED, Module
from spanjury_collector.sql.keys import ERROR_TYPE
from spanjury_evaluator.traces.dialects.genai import UNEXPLAINED
from spanjury_evaluator.traces.messages import Request, Result
from spanjury_evaluator.traces.model import ToolCall
from spanjury_evaluator.traces.rules import TraceRules
from spanjury_evaluator.traces.tool_errors import error_in_result
from spanjury_evaluator.traces.tree import Node
from spanjury_evaluator.traces.values import as_list, shallow

_HANDED_OFF = '{"assistant": '  # what the Agents SDK answers a hand-off with
# How LangGraph, the Agents SDK and MCP servers tell the model that a tool raised.
_RAISED = re.compile(
    r"Error: \w+\(.*Please fix your mistakes|Error (invoking|executing|calling) tool"
    r"|An error occurred while running the tool",
    re.DOTALL,
)

# From the surest sign that a span ran a request to the weakest.
_SIGNS: tuple[Callable[[Request], Hashable], ...] = (
    lambda call: call.id,
    lambda call: (call.name, _canonical(call.arguments)),
    lambda call: (call.name, _canonical(_values(call.arguments))),
    lambda call: call.name,
    lambda call: call.arguments and _canonical(call.arguments),
)


@dataclass(slots=True)
class _Asked:
    request: Request
    call: Node
    result: str | None = None
    is_error: bool = False  # the message with the result marks it so


def tool_calls(spans: list[Node], model_calls: list[Node], rules: TraceRules) -> list[ToolCall]:
    asked = [
        _Asked(request, call)
        for call in model_calls
        for message in call.known(lambda read: read.reply) or ()
        for request in message.requests
    ]
    ran = {_as_request(span): span for span in spans}
    answers = _pair([each.request for each in asked], list(ran))
    results = {run: span.known(lambda read: read.result()) for run, span in ran.items()}
    if len(answers) < len(asked) or any(results[run] is None for run in answers.values()):
        _find_results(asked, model_calls)

    timed: list[tuple[int, int, ToolCall]] = []
    for each in asked:
        if run := answers.get(each.request):
            span = ran.pop(run)
            timed.append((span.start, span.end, _from_span(span, run, results[run], each, rules)))
        elif _ran_unseen(each, has_spans=bool(spans)):
            timed.append((each.call.end, each.call.end, _from_messages(each, rules)))
    timed += [
        (s.start, s.end, _from_span(s, run, results[run], None, rules)) for run, s in ran.items()
    ]
    return [call for call in _in_order(timed) if call.name not in ANSWER_TOOLS]


def _in_order(timed: list[tuple[int, int, ToolCall]]) -> list[ToolCall]:
    """By start time, except that one request's calls which run side by side keep their order."""
    places = {}
    batch, busy_until, asker = 0, 0, None
    for index in sorted(range(len(timed)), key=lambda index: timed[index][0]):
        start, end, call = timed[index]
        if start >= busy_until or call.asked_by != asker:
            batch, busy_until, asker = batch + 1, end, call.asked_by
        busy_until = max(busy_until, end)
        places[index] = batch, index
    return [timed[index][2] for index in sorted(places, key=places.__getitem__)]


def _as_request(span: Node) -> Request:
    versions = [node.read.arguments() for node in (span, *span.copies)]
    arguments = max(versions, key=lambda each: (isinstance(each, dict), each is not None))
    return Request(span.known(lambda read: read.tool_call_id()), span.step_name, arguments)


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _values(arguments: Any) -> list[Any]:
    return list(arguments.values()) if isinstance(arguments, dict) else as_list(arguments)


def _pair(requests: list[Request], runs: list[Request]) -> dict[Request, Request]:
    pairs: dict[Request, Request] = {}
    for sign in _SIGNS:
        if not requests or not runs:
            break
        free: dict[Hashable, deque[Request]] = defaultdict(deque)
        for run in runs:
            free[sign(run) or None].append(run)
        for request in requests:
            if (key := sign(request)) and free[key]:
                pairs[request] = free[key].popleft()
        taken = set(pairs.values())
        requests = [request for request in requests if request not in pairs]
        runs = [run for run in runs if run not in taken]
    return pairs


def _find_results(asked: list[_Asked], model_calls: list[Node]) -> None:
    """A result is among the messages that end a later prompt. Some vendors reuse or omit ids."""
    sent: dict[str | None, deque[tuple[int, Result]]] = defaultdict(deque)
    for call in model_calls[1:]:
        prompt = call.known(lambda read: read.prompt) or []
        newest = list(takewhile(lambda message: message.role != "assistant", reversed(prompt)))
        for result in (result for message in reversed(newest) for result in message.results):
            sent[result.id].append((call.start, result))
    for each in asked:
        results = sent[each.request.id] or sent[None]
        while results and results[0][0] <= each.call.start:
            results.popleft()
        if results:
            _, result = results.popleft()
            each.result, each.is_error = result.text, result.is_error


def _ran_unseen(asked: _Asked, *, has_spans: bool) -> bool:
    """With no result, a request may be a classifier's answer or a call that was never made."""
    if (asked.result or "").startswith(_HANDED_OFF):
        return False
    if asked.result is not None:
        return True
    call = asked.call
    # A framework that traced the step around the call would have traced the tool too.
    framed = any(
        n.parent and n.parent.span.scope == n.span.scope != "" for n in (call, *call.copies)
    )
    return not has_spans and not framed and call.module is Module.GENERATION


def _returned_error(tool: str, result: str | None, marked: bool, rules: TraceRules) -> str | None:
    if result is None:
        return UNEXPLAINED if marked else None
    ruled = rules.is_error(tool, result)
    if ruled is False:
        return None
    return error_in_result(result) or ((result or UNEXPLAINED) if ruled or marked else None)


def _from_messages(asked: _Asked, rules: TraceRules) -> ToolCall:
    request = asked.request
    error = _returned_error(request.name, asked.result, asked.is_error, rules)
    raised = error and _RAISED.match(error)
    return ToolCall(
        name=request.name,
        arguments=shallow(request.arguments),
        result=None if raised else asked.result,
        ok=False if error else None,
        error=error,
        id=request.id,
        asked_by=asked.call.span.span_id,
    )


def _from_span(
    span: Node, run: Request, result: str | None, asked: _Asked | None, rules: TraceRules
) -> ToolCall:
    every = (span, *span.copies)
    bare = (UNEXPLAINED, *(node.read.get(ERROR_TYPE) for node in every))
    errors = (node.error for node in every if node.error)
    error = min(errors, key=bare.__contains__, default=None)  # a reason before a bare type
    if asked:
        if not isinstance(run.arguments, dict) and asked.request.arguments is not None:
            run.arguments = asked.request.arguments  # the span lost the parameters' names
        run.id = run.id or asked.request.id
        result = asked.result if result is None else result
    if error and result and error in bare:
        error = result
    result = None if error else result
    error = error or _returned_error(run.name, result, bool(asked and asked.is_error), rules)
    return ToolCall(
        name=run.name,
        arguments=shallow(run.arguments),
        result=result,
        ok=error is None,
        error=error,
        mocked=any(node.span.attributes.get(MOCKED) == "true" for node in every),
        id=run.id,
        span_id=span.span.span_id,
        asked_by=asked.call.span.span_id if asked else None,
        duration_ms=span.duration_ms,
    )
