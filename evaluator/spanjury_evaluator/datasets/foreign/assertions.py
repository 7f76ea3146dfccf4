"""promptfoo's assertions, as labels."""

import csv
import re
from typing import Any

from spanjury_evaluator.datasets import values
from spanjury_evaluator.datasets.foreign.record import Fields, cannot_honour, is_empty
from spanjury_evaluator.datasets.formats.source import plain

_RUBRICS = ("llm-rubric", "model-graded-closedqa", "g-eval")
# In a table, a cell that starts with none of promptfoo's types is the whole answer.
_WRITTEN = re.compile(
    r"(?P<type>(?:not-)?(?:i?contains(?:-[a-z]+)?|(?:is|context|model-graded|trace)-[a-z0-9-]+"
    r"|trajectory:[a-z-]+|similar(?::(?:cosine|dot|euclidean))?|(?:agent|llm|search)-rubric"
    r"|(?:answer|conversation)-relevance|perplexity(?:-score)?|equals|regex|starts-with|factuality"
    r"|g-eval|javascript|python|ruby|webhook|cost|latency|levenshtein|rouge-n|bleu|gleu|meteor|pi"
    r"|classifier|moderation|guardrails|finish-reason|tool-call-f1|skill-used|word-count))"
    r"(?:\((?P<threshold>[\d.]+)\))?(?::(?P<value>.*))?",
    re.DOTALL,
)
_OLD_NAMES = {"grade:": "llm-rubric:", "fn:": "javascript:", "eval:": "javascript:"}
_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]")


def from_cell(cell: str) -> Fields:
    if cell.startswith("file://") and re.search(r"\.(py|[cm]?[jt]s)(:\w+)?$", cell):
        return {"type": cell}
    old = next((name for name in _OLD_NAMES if cell.startswith(name)), None)
    found = _WRITTEN.fullmatch(cell.replace(old, _OLD_NAMES[old], 1) if old else cell)
    if found is None:
        return {"type": "equals", "value": cell}
    return {part: text.strip() for part, text in found.groupdict().items() if text}


def add_labels(fields: Fields, assertion: Fields) -> None:
    kind, value = values.name(assertion.get("type")), assertion.get("value")
    for option in ("transform", "contextTransform"):
        if assertion.get(option):
            raise cannot_honour(f"{kind}: {option}")
    # We ignore case either way.
    match kind.replace("icontains", "contains"):
        case "contains":
            _add(fields, "expectedContains", values.text(value))
        case "not-contains":
            _add(fields, "expectedNotContains", values.text(value))
        case "contains-all":
            _add(fields, "expectedContains", *_listed(value))
        case "not-contains-any":
            _add(fields, "expectedNotContains", *_listed(value))
        case "contains-any" if "expectedAnyOf" not in fields:
            _add(fields, "expectedAnyOf", *_listed(value))
        case "equals" if isinstance(value, dict | list):
            _add_schema(fields, {"const": plain(value)})
        case "is-json":
            _add_schema(fields, _schema(value))
        case "factuality" | "model-graded-factuality":
            _add(fields, "referenceOutput", values.text(value))
        case rubric if rubric in _RUBRICS:
            _add(fields, "constraints", values.prose(value))
            fields["checkFacts"] = True
        case "tool-call-f1" if plain(assertion.get("threshold")) in (None, 1):
            _add(fields, "expectedToolCalls", *_listed(value))
        case "not-trajectory:tool-used" if not isinstance(value, dict):
            _add(fields, "forbiddenTools", *_listed(value))
        case other:
            pattern = _pattern(other.removeprefix("not-"), value, kind)
            negated = rf"\A(?![\s\S]*?(?:{pattern}))"
            _add(fields, "expectedMatches", negated if kind.startswith("not-") else pattern)


def _pattern(kind: str, value: Any, written: str) -> str:
    match kind:
        case "regex":
            pattern = values.text(value)
            # In JavaScript a word ends where Chinese begins.
            return f"(?a:{pattern})" if r"\b" in pattern else pattern
        case "equals":
            return rf"\A\s*{_escaped(values.name(value))}\s*\Z"
        case "starts-with":
            return rf"\A\s*{_escaped(values.text(value))}"
        case "contains-any":
            return f"(?i:{'|'.join(map(_escaped, _listed(value)))})"
        case "contains-all":
            return r"\A" + "".join(rf"(?=(?is:.*{_escaped(text)}))" for text in _listed(value))
    raise cannot_honour(written)


def _escaped(text: str) -> str:
    """`re.escape` would also escape spaces, and make the label hard to read."""
    return _SPECIAL.sub(r"\\\g<0>", text)


def _listed(value: Any) -> list[str]:
    if isinstance(value, list):
        return values.texts(value)
    row = next(csv.reader([values.text(value).replace("\n", " ")], skipinitialspace=True))
    return [item.strip() for item in row if item.strip()] or [""]


def _schema(value: Any) -> Fields:
    if isinstance(value, str) and value.strip():
        from spanjury_evaluator.datasets.formats.yaml_text import parse_yaml

        value = next(iter(parse_yaml(value).value), None)
    return {} if is_empty(value) or not plain(value) else values.mapping(value)


def _add(fields: Fields, label: str, *items: str) -> None:
    fields.setdefault(label, []).extend(items)


def _add_schema(fields: Fields, schema: Fields) -> None:
    both = [each for each in (fields.get("expectedSchema"), schema) if each]
    fields["expectedSchema"] = {"allOf": both} if len(both) > 1 else next(iter(both), {})
