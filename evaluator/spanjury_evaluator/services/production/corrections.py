"""What lets a mended agent pass a case that was recorded from a faulty one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from spanjury_evaluator.domain.text import closest, leaves, mentions, searchable
from spanjury_evaluator.domain.trace import EvalTrace, ToolCall, Turn
from spanjury_evaluator.metrics.rules.calls import identity

_IDENTIFIER = re.compile(r"[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*")


class Correction(NamedTuple):
    """An id that a call got wrong, going by what the user said."""

    turn: int  # from 1
    tool: str
    argument: str
    wrong: str | int
    right: str | int


def corrections(trace: EvalTrace) -> Iterator[Correction]:
    """Each id that came from nowhere, where the user gave just one other of its shape."""
    sent = set(leaves([call.arguments for call in trace.tool_calls]))
    returned = searchable(call.result for call in trace.tool_calls)
    said: set[str] = set()
    unused: dict[str, list[str]] = defaultdict(list)  # by shape
    for number, turn in enumerate(trace.turns, 1):
        for word in set(filter(_is_id, _IDENTIFIER.findall(turn.input or ""))) - said:
            said.add(word)
            if word not in sent and not mentions(returned, word):
                unused[_shape(word)].append(word)
        for call in _sole_calls(turn):
            for name, value in call.arguments.items():
                alike = unused[_shape(str(value))] if _is_id(value) else []
                is_near = len(alike) == 1 and closest(str(value).upper(), [alike[0].upper()])
                if is_near and str(value) not in said and not _was_told(value, call, turn, trace):
                    right = int(alike[0]) if type(value) is int and alike[0].isdigit() else alike[0]
                    yield Correction(number, call.name, name, value, right)


def _sole_calls(turn: Turn) -> list[ToolCall]:
    """Those of tools that the turn called in just one way."""
    distinct = list({identity(call): call for call in turn.tool_calls}.values())
    ways = Counter(call.name for call in distinct)
    return [c for c in distinct if ways[c.name] == 1 and isinstance(c.arguments, dict)]


def _is_id(value: Any) -> bool:
    return type(value) in (str, int) and len(str(value)) > 3 and "00" in _shape(str(value))


def _shape(word: str) -> str:
    return re.sub("[A-Za-z]", "a", re.sub(r"\d", "0", re.sub("[-_# ]", "", word)))


def _was_told(value: Any, call: ToolCall, turn: Turn, trace: EvalTrace) -> bool:
    before = takewhile(lambda each: identity(each) != identity(call), trace.tool_calls)
    return mentions(searchable([turn.history, *(each.result for each in before)]), str(value))


def expected_calls(found: Sequence[Correction], turn: Turn) -> dict[str, Any]:
    """Labels for the corrected arguments alone. The agent may call its other tools as it likes."""
    arguments: dict[str, dict[str, Any]] = {}
    for each in found:
        arguments.setdefault(each.tool, {})[each.argument] = each.right
    offered = (tool.name for c in turn.calls for tool in (c.prompt and c.prompt.tools) or ())
    others = sorted({*offered, *(call.name for call in turn.tool_calls)} - arguments.keys())
    calls = [{"name": name, "arguments": given} for name, given in arguments.items()]
    return {"expected_tool_calls": calls, **({"ignore_tools": others} if others else {})}


def corrected(result: Any, found: Sequence[Correction]) -> Any:
    """A tool's result, as if it were about the right ids."""
    if isinstance(result, dict):
        return {key: corrected(value, found) for key, value in result.items()}
    if isinstance(result, list):
        return [corrected(item, found) for item in result]
    for each in found:
        if isinstance(result, str):
            result = result.replace(str(each.wrong), str(each.right))
        elif result == each.wrong:
            result = each.right
    return result
