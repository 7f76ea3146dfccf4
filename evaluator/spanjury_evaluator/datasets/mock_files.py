"""Read mock files into specs: each tool's name, and the rules that answer it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanjury.mocks import PASSTHROUGH
from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase, at, lines
from spanjury_evaluator.datasets.files import mock_files, read_document
from spanjury_evaluator.datasets.names import fold

Rules = list[dict[str, Any]]
Spec = dict[str, Rules]

_OUTCOMES = ("response", "error", "sequence")
_RULE_KEYS = {"arguments", "exact", "description", *_OUTCOMES}
# Where a recording keeps its server's tool list, beside the mocks.
TOOL_DEFINITIONS = "toolDefinitions"


def load_mocks(paths: Sequence[Path]) -> dict[str, Spec]:
    """The mocks in these files and folders, by `mockDataId`."""
    specs: dict[str, Spec] = {}
    origins: dict[str, Path] = {}
    faults = []
    for file in dict.fromkeys(file.resolve() for file in _files(paths)):
        for id_, entry in read_entries(file).items():
            if id_ == TOOL_DEFINITIONS:
                continue
            try:
                spec = _entry(entry)
                if specs.setdefault(id_, spec) != spec:
                    raise UserError("is also defined, differently, in {other}", other=origins[id_])
                origins.setdefault(id_, file)
            except UserError as error:
                faults.append(at(file, at(id_, error.phrase)))
    if faults:
        raise UserError(lines(faults))
    return specs


def read_entries(file: Path) -> dict[str, Any]:
    document = read_document(file)
    if document is not None and not isinstance(document, dict):
        raise UserError("{file}: expected an object with one entry for each mockDataId", file=file)
    return {str(id_): entry for id_, entry in (document or {}).items()}


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in map(Path, paths):
        if not path.exists():
            raise UserError("no mock file at {path}", path=path)
        yield from mock_files([path]) if path.is_dir() else [path]


def _entry(entry: object) -> Spec:
    fields = {fold(str(k)): v for k, v in entry.items()} if isinstance(entry, dict) else {}
    if not fields.keys() & {"mockresponse", "tools"}:
        raise UserError("needs `mockResponse` or `tools`")
    # Other keys, such as `description`, are notes; but a near miss would lose mocks in silence.
    if misspelt := fields.keys() & {"mockresponses", "tool"}:
        raise UserError("unknown key {key!r}; write `mockResponse` or `tools`", key=misspelt.pop())
    spec = {tool: _rules(tool, rules) for tool, rules in _by_tool(fields.get("tools")).items()}
    for tool, response in _by_tool(fields.get("mockresponse")).items():
        spec.setdefault(tool, []).append({"response": response})
    return spec


def _by_tool(value: object) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise UserError("`mockResponse` and `tools` each map a tool's name to its mock")
    return {str(tool): mock for tool, mock in (value or {}).items()}


def parse_spec(mocks: Mapping[str, Any]) -> Spec:
    """A case's inline `mocks`, in which a tool has rules or else simply its response."""
    return {
        tool: _rules(tool, mock) if _looks_like_rules(mock) else [{"response": mock}]
        for tool, mock in mocks.items()
    }


def _looks_like_rules(mock: object) -> bool:
    items = mock if isinstance(mock, list | tuple) else [mock]
    return any(
        isinstance(item, dict)
        and not item.keys().isdisjoint((*_OUTCOMES, *PASSTHROUGH))
        and (
            item.keys() <= {*_RULE_KEYS, *PASSTHROUGH} or "arguments" in item or "response" in item
        )
        for item in items
    )


def _rules(tool: str, rules: Any) -> Rules:
    listed = list(rules) if isinstance(rules, list | tuple) else [rules]
    if not listed:
        raise UserError("{tool} has no rules", tool=tool)
    if listed == [PASSTHROUGH]:
        return listed
    if any(isinstance(rule, dict) and "passthrough" in rule for rule in listed):
        raise UserError(
            "{tool}: `passthrough: true` stands alone, with no other key or rule", tool=tool
        )
    for number, rule in enumerate(listed, 1):
        if problem := _problem(rule, _RULE_KEYS):
            raise UserError(
                "{tool}, rule {number}: {problem}", tool=tool, number=number, problem=problem
            )
    return listed


def _problem(rule: object, allowed: set[str]) -> Phrase | None:
    outcomes = [key for key in _OUTCOMES if key in allowed]
    if isinstance(rule, dict) and (unknown := rule.keys() - allowed):
        return Phrase(
            "unknown key {key!r}; the keys are {allowed}",
            key=unknown.pop(),
            allowed=", ".join(sorted(allowed)),
        )
    if not isinstance(rule, dict) or sum(key in rule for key in outcomes) != 1:
        return Phrase("needs exactly one of {outcomes}", outcomes=", ".join(outcomes))
    if not isinstance(rule.get("arguments", {}), dict):
        return Phrase("`arguments` must map names to values")
    if not isinstance(rule.get("exact", True), bool):
        return Phrase("`exact` must be true or false")
    if not isinstance(rule.get("error", ""), str):
        return Phrase("`error` must be text; to return an error object, put it under `response`")
    if "sequence" not in rule:
        return None
    if not isinstance(steps := rule["sequence"], list | tuple) or not steps:
        return Phrase("`sequence` must list at least one step")
    faults = (_problem(step, {"response", "error"}) for step in steps)
    return next(
        (
            Phrase("step {number}: {problem}", number=number, problem=problem)
            for number, problem in enumerate(faults, 1)
            if problem
        ),
        None,
    )
