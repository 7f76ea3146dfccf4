"""Whether a tool's function only passes work to another agent, and so may run in a mocked case."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

_HARMLESS_FUNCTIONS = frozenset(("str", "Msg", "UserMsg", "TextBlock", "ToolChunk", "ToolResponse"))
_HARMLESS_METHODS = frozenset(("get_text_content", "model_dump", "model_dump_json", "strip"))


def only_delegates(function: Callable[..., Any] | None, agents: type | tuple[type, ...]) -> bool:
    """True if it calls an agent, and beyond that only builds the message and reads the reply.

    Any other call or any write could reach the real world, so such a tool needs a mock.
    """
    try:
        function = inspect.unwrap(function)  # type: ignore[arg-type]
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        visible = inspect.getclosurevars(function)
    except (OSError, SyntaxError, TypeError, ValueError):
        return False
    values = {**visible.globals, **visible.nonlocals}
    delegates = False
    for statement in getattr(definition, "body", ()) if _is_def(definition) else ():
        for node in ast.walk(statement):
            match node:
                case ast.Call(ast.Name(name) | ast.Attribute(ast.Name(name))) if isinstance(
                    values.get(name), agents
                ):
                    delegates = True
                case ast.Call(ast.Name(name)) if name in _HARMLESS_FUNCTIONS:
                    pass
                case ast.Call(ast.Attribute(attr=name)) if name in _HARMLESS_METHODS:
                    pass
                case ast.Call() | ast.With() | ast.AsyncWith() | ast.Global() | ast.Delete():
                    return False
                case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    return False
    return delegates


def _is_def(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
