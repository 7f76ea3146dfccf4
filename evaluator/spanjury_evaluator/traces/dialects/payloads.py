"""The envelopes in which libraries record a function's input and output."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from spanjury_evaluator.domain.values import as_list, decoded, dig
from spanjury_evaluator.traces.messages import result_text

_OBJECT = re.compile(r"<[\w.]+ object(?: at 0x\w+)?>")
_PRINTED_MESSAGE = re.compile(r"""content=(['"])((?:[^\\]|\\.)*?)\1 additional_kwargs=""")
_LONGEST_REPR = 20_000  # Python's parser is slow.
# LangChain puts this in the usage of a reply that it took from its own cache.
LANGCHAIN_CACHE_HIT = re.compile(r'"total_cost": ?0(?:\.0)?[,}]')


def structure(text: str | None) -> Any:
    """The object or array that the text holds, or else the text: `42` may be what a user said."""
    return decoded(text) if text and text[0] in "[{" else text


def from_python(value: Any) -> Any:
    """The JSON value in the repr of a dict. Anything else comes back as it is."""
    if isinstance(value, str) and value.startswith("{'") and len(value) <= _LONGEST_REPR:
        unreadable = SyntaxError, ValueError, TypeError, RecursionError, MemoryError
        with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
            return decoded(json.dumps(ast.literal_eval(value)))
    return value


def with_last_text(state: Any) -> Any:
    """Of a state's messages that were printed, and so have no roles, only the last is kept."""
    last = as_list(dig(state, "messages"))[-1:]
    if not (last and isinstance(last[0], str) and last[0].startswith("content=")):
        return state
    found = _PRINTED_MESSAGE.match(last[0])
    if not found or " tool_call_id=" in last[0] or " tool_calls=[{" in last[0]:
        return state | {"messages": []}
    text = dig(from_python(f"{{'text': {found[1]}{found[2]}{found[1]}}}"), "text")
    return state | {"messages": [text] if text else []}


def call_arguments(value: Any) -> Any:
    """Open `{args, kwargs}`. Positional arguments have no names, so they give a list."""
    named = dig(value, "kwargs")
    if not isinstance(named, dict) or value.keys() - {"args", "kwargs", "sanitize_inputs_outputs"}:
        return value
    # An object that the framework injects, such as LlamaIndex's `ctx`, is not the model's argument.
    named = {k: v for k, v in named.items() if not (isinstance(v, str) and _OBJECT.fullmatch(v))}
    positional = as_list(value.get("args"))
    return [*positional, *([named] if named else [])] if positional else named


def subgraph(path: str | None) -> str | None:
    """The graph that a LangGraph node runs in: `clerk`, for the path `clerk:ID|tools:ID`."""
    *graphs, _ = (path or "").split("|")
    names = (graph.partition(":")[0] for graph in reversed(graphs))
    return next((name for name in names if name != "tools" and not name.isdecimal()), None)


def tool_message(value: Any) -> dict[str, Any]:
    """The fields of a serialised LangChain ToolMessage; empty for anything else."""
    for fields in (dig(value, "data"), dig(value, "kwargs"), value):
        if dig(fields, "type") == "tool" and "content" in fields:
            return dict(fields)
    return {}


def handled_error(message: dict[str, Any]) -> str | None:
    """A failure that LangChain turned into a message leaves the span's status OK."""
    failed = message.get("status") == "error"
    return (result_text(message["content"]) or "failed") if failed else None
