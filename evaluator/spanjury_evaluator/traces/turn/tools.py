"""Tool calls: the spans that ran them, joined to the model's requests for them."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from spanjury.attributes import ANSWER_TOOLS, MOCKED, Module
from spanjury_evaluator.domain.messages import Message
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.steps import Outcome
from spanjury_evaluator.domain.values import as_list, shallow
from spanjury_evaluator.traces.dialects.genai import UNEXPLAINED
from spanjury_evaluator.traces.keys import ERROR_TYPE
from spanjury_evaluator.traces.tool_errors import error_in_result
from spanjury_evaluator.traces.tree import Node

# How LangGraph, the Agents SDK and MCP servers tell the model that a tool raised.
_RAISED = re.compile(
    r"Error: \w+\(.*Please fix your mistakes|Error (invoking|executing|calling) tool"
    r"|An error occurred while running the tool",
    re.DOTALL,
)
# How LlamaIndex, CrewAI and pydantic-ai answer a request for a tool that does not exist.
_NO_SUCH_TOOL = re.compile(r"Tool (?:\S+ )?not found|Unknown tool\b")
# How ADK, AgentScope, pydantic-ai, LangChain and the Agents SDK say that a person declined a call.
_DECLINED = re.compile(
    r'\{"error": ?"This tool call is rejected|<system-\w+>The execution of tool "[^"]*" is denied'
    r"|The tool call was denied|User rejected the tool call|Tool execution was not approved"
)

# From the surest sign that a span ran a request to the weakest.
_SIGNS: tuple[Callable[["ToolRun"], Hashable], ...] = (
    lambda call: call.id,
    lambda call: (call.name, _canonical(call.arguments)),
    lambda call: (call.name, _canonical(_values(call.arguments))),
    lambda call: call.name,
    lambda call: call.arguments and _canonical(call.arguments),
)


@dataclass(slots=True, eq=False)
class ToolRun:
    """One tool call, as a span records it, as a model's messages do, or both."""

    name: str
    id: str | None
    arguments: Any
    result: str | None = None
    is_marked_error: bool = False  # by the span or the message that holds the result
    span: Node | None = None
    asked_by: Node | None = None
    outcome: Outcome = "unknown"
    error: str | None = None
    mocked: bool = False

    @property
    def shown_by(self) -> Node:
        node = self.span or self.asked_by
        assert node
        return node

    @property
    def start(self) -> int:
        return self.span.start if self.span else self.shown_by.end


def tool_runs(spans: list[Node], model_calls: list[Node], rules: TraceRules) -> list[ToolRun]:
    asked = [
        ToolRun(request.name, request.id, request.arguments, asked_by=call)
        for call in model_calls
        for message in call.known(lambda read: read.reply) or ()
        for request in message.tool_calls
    ]
    if not asked and not spans:
        return []
    here = set(spans)
    ran = [_from_span(span) for span in spans if span.resumed_by not in here]
    pairs = _pair(asked, ran)
    if len(pairs) < len(asked) or any(run.result is None for run in pairs.values()):
        _find_results(asked, model_calls)

    runs = []
    for request in asked:
        if run := pairs.get(request):
            runs.append(_completed(run, request))
        elif _ran_without_span(request, has_spans=bool(spans)):
            runs.append(request)
    runs += [run for run in ran if run.asked_by is None]
    # A call that a later turn resumes counts in that turn.
    runs = [run for run in runs if run.name not in ANSWER_TOOLS and not run.shown_by.resumed_by]
    for run in runs:
        run.arguments = shallow(run.arguments)
        _settle_outcome(run, rules)
    return _in_order(runs)


def _in_order(runs: list[ToolRun]) -> list[ToolRun]:
    """By start time, except that one reply's calls which run side by side keep their order."""
    if len(runs) < 2:
        return runs
    batches = {}
    batch, busy_until, asker = 0, 0, None
    for run in sorted(runs, key=lambda run: run.start):
        if run.start >= busy_until or run.asked_by is not asker:
            batch, busy_until, asker = batch + 1, 0, run.asked_by
        busy_until = max(busy_until, run.shown_by.end)
        batches[run] = batch
    return sorted(runs, key=batches.__getitem__)


def _from_span(span: Node) -> ToolRun:
    call_id = span.known(lambda read: read.tool_call_id())
    result = span.known(lambda read: read.result())
    outcome: Outcome = "ok" if span.has_span or result is not None else "unknown"
    run = ToolRun(span.step_name, call_id, None, result, span=span, outcome=outcome)
    for node in (span, *span.copies):
        if not isinstance(run.arguments, dict):  # another span may have kept their names
            given = node.read.arguments()
            if run.arguments is None or isinstance(given, dict):
                run.arguments = given
        if node.pause:
            run.outcome = "paused"
        run.is_marked_error |= node.read.is_error_result()
        run.mocked |= node.span.attributes.get(MOCKED) == "true"
    return run


def _completed(run: ToolRun, request: ToolRun) -> ToolRun:
    """The span's record, with what only the messages show."""
    if not isinstance(run.arguments, dict) and request.arguments is not None:
        run.arguments = request.arguments  # the span lost the parameters' names
    run.id = run.id or request.id
    run.result = request.result if run.result is None else run.result
    run.is_marked_error |= request.is_marked_error
    run.asked_by = request.asked_by
    return run


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _values(arguments: Any) -> list[Any]:
    return list(arguments.values()) if isinstance(arguments, dict) else as_list(arguments)


def _pair(requests: list[ToolRun], runs: list[ToolRun]) -> dict[ToolRun, ToolRun]:
    pairs: dict[ToolRun, ToolRun] = {}
    for sign in _SIGNS:
        if not requests or not runs:
            break
        free: dict[Hashable, deque[ToolRun]] = defaultdict(deque)
        for run in runs:
            free[sign(run) or None].append(run)
        for request in requests:
            if (key := sign(request)) and free[key]:
                pairs[request] = free[key].popleft()
        taken = set(pairs.values())
        requests = [request for request in requests if request not in pairs]
        runs = [run for run in runs if run not in taken]
    return pairs


def _find_results(asked: list[ToolRun], model_calls: list[Node]) -> None:
    """A result is among the messages that end a later prompt. Some vendors reuse or omit ids."""
    sent: dict[str | None, deque[tuple[int, Message]]] = defaultdict(deque)
    for call in model_calls[1:]:
        prompt = call.known(lambda read: read.prompt) or []
        newest = list(takewhile(lambda message: message.role != "assistant", reversed(prompt)))
        for message in reversed(newest):
            if message.role == "tool":
                sent[message.tool_call_id].append((call.start, message))
    for request in asked:
        results = sent[request.id] or sent[None]
        while results and results[0][0] <= request.shown_by.start:
            results.popleft()
        if results:
            _, message = results.popleft()
            request.result, request.is_marked_error = message.content, message.is_error


def _ran_without_span(request: ToolRun, *, has_spans: bool) -> bool:
    """With no result, a request may be a classifier's answer or a call that was never made."""
    if request.result is not None:
        return True
    call = request.shown_by
    # A framework that traced the step around the call would have traced the tool too.
    framed = any(
        n.parent and n.parent.span.scope == n.span.scope != "" for n in (call, *call.copies)
    )
    return not has_spans and not framed and call.module is Module.GENERATION


def _settle_outcome(run: ToolRun, rules: TraceRules) -> None:
    """A tool that raised has no result. One that returned its error keeps it as its result."""
    if run.result and _DECLINED.match(run.result):
        run.outcome = "paused"  # It never ran.
    elif raised := run.span and _span_error(run.span, run.result):
        run.error, run.result = raised, None
    elif run.outcome != "paused":
        run.error = _returned_error(run, rules)
        if run.error and not run.span and _RAISED.match(run.error):
            run.result = None
    if run.error:
        run.outcome = "error"


def _span_error(span: Node, result: str | None) -> str | None:
    every = (span, *span.copies)
    if not (errors := [node.error for node in every if node.error]):
        return None
    bare = (UNEXPLAINED, *(node.read.get(ERROR_TYPE) for node in every))
    error = min(errors, key=bare.__contains__)  # a reason before a bare type
    return result if result and error in bare else error


def _returned_error(run: ToolRun, rules: TraceRules) -> str | None:
    if run.result is None:
        return UNEXPLAINED if run.is_marked_error else None
    ruled = rules.is_error(run.name, run.result)
    if ruled is False:
        return None
    is_marked = run.is_marked_error or (not run.span and _NO_SUCH_TOOL.match(run.result))
    stated = (run.result or UNEXPLAINED) if ruled or is_marked else None
    return error_in_result(run.result, run.name) or stated
