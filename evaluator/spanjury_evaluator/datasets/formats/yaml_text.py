"""YAML in which `no`, `0042`, `12:30` and `2026-01-02` stay the text that was typed."""

import re
from functools import partial
from typing import Any

import yaml

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.formats.source import (
    MAX_DEPTH,
    TOO_DEEP,
    Bare,
    Document,
    KeyPath,
    Unreadable,
    nearest_line,
)

MAX_ALIASED_VALUES = 1_000_000

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,999})")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]{0,99})?\.[0-9]+|[0-9](\.[0-9]+)?[eE][-+][0-9]{1,2})")
_NUMBER_SIGN = re.compile(r" +(#[A-Za-z]{0,3}[0-9]+)")  # as in "where is order #1001"
_INDENT = re.compile(r"^[ \u00a0]*\u00a0[ \u00a0]*|(?<=[:-])\u00a0", re.MULTILINE)


def parse_yaml(text: str) -> Document:
    """The list of the documents in the text."""
    text = _INDENT.sub(lambda spaces: " " * len(spaces[0]), text)  # as pasted from a page
    try:
        _check_depth(text)
        roots = list(yaml.compose_all(text, _LOADER))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem: Phrase | str | None = error.problem or error.context
        if mark and text[mark.index : mark.index + 1] == "\t":
            problem = Phrase("indent with spaces, not tabs")
        elif "mapping values" in str(problem):
            problem = Phrase("check the indentation, and put text that holds ': ' in quotes")
        raise Unreadable(
            "not valid YAML: {problem}", mark.line + 1 if mark else None, problem=problem
        ) from None
    except yaml.YAMLError as error:
        raise Unreadable("not valid YAML: {problem}", problem=str(error).splitlines()[0]) from None
    reader = _Reader(text)
    values = [reader.value(root, (n,)) for n, root in enumerate(roots)]
    return Document(values, partial(nearest_line, reader.lines))


def _check_depth(text: str) -> None:
    """Before composing, which recurses in C."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH and event.start_mark:
            raise Unreadable(TOO_DEEP, event.start_mark.line + 1)


class _Reader:
    def __init__(self, text: str) -> None:
        self.lines: dict[KeyPath, int] = {}
        self._text = text
        self._budget = len(text) + MAX_ALIASED_VALUES

    def value(self, node: yaml.Node, path: KeyPath) -> Any:
        line = node.start_mark.line + 1
        self.lines.setdefault(path, line)
        self._budget -= 1
        if self._budget < 0:
            raise Unreadable(
                "aliases add more than {limit:,} values", line, limit=MAX_ALIASED_VALUES
            )
        if len(path) > MAX_DEPTH + 1:
            raise Unreadable(TOO_DEEP, line)
        if node.tag.startswith("!"):
            raise Unreadable(
                "{tag} reads as a YAML tag; put the text in quotes", line, tag=node.tag
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*path, n)) for n, item in enumerate(node.value)]
        if getattr(node, "style", None):
            return node.value
        if lost := _NUMBER_SIGN.match(self._text, node.end_mark.index):
            raise Unreadable(
                "{text} reads as a YAML comment; put the text in quotes", line, text=lost[1]
            )
        return _scalar(node.value)

    def _mapping(self, node: yaml.Node, path: KeyPath) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, item in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise Unreadable("a key must be text; put text that starts with { in quotes", line)
            if key.value in members:
                raise Unreadable("the key {key!r} is given twice", line, key=key.value)
            self.lines[*path, key.value] = line
            members[key.value] = self.value(item, (*path, key.value))
        merged = members.pop("<<", [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if not isinstance(inherited, dict):
                raise Unreadable("<< takes a mapping", self.lines[*path, "<<"])
            members = inherited | members
        return members


def _scalar(text: str) -> object:
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return Bare(text, text.lower() == "true")
    if _INTEGER.fullmatch(text):
        return Bare(text, int(text))
    return Bare(text, float(text)) if _DECIMAL.fullmatch(text) else text
