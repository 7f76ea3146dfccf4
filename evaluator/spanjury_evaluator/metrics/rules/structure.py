"""A structured answer, held to `expectedJson` and `expectedSchema`."""

import json
import re
from typing import Any

from spanjury.masking import mask_values
from spanjury.values import same_json
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Expectations
from spanjury_evaluator.domain.patterns import schema_fault
from spanjury_evaluator.domain.text import clip, leaves, show
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.rules.base import failed

_FENCE = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_ABSENT = object()  # in the answer, no such field; in the label, no value for it


def structure_fault(labels: Expectations, answer: str, span_id: str | None) -> Verdict | None:
    """Raises TimeoutError where the schema takes too long."""
    fields, schema = labels.expected_json, labels.expected_schema
    if fields is None and schema is None:
        return None
    fenced = _FENCE.fullmatch(answer.strip())
    try:
        value = json.loads(fenced[1] if fenced else answer, parse_constant=int)  # NaN is no JSON
    except (ValueError, RecursionError):
        reason = Phrase("The answer is not JSON: {answer}", answer=show(answer))
        return failed("not_json", reason, span_id)
    if isinstance(fields, tuple):
        fields = dict.fromkeys(fields, _ABSENT)
    if fields is not None and (wrong := _difference("$", fields, value)):
        return _wrong_field(*wrong, span_id)
    if schema is not None and (fault := schema_fault(schema, value)):
        facts = {"field": clip(fault[0]), "error": clip(fault[1])}
        reason = Phrase("The answer breaks its schema at {field}: {error}.", **facts)
        return failed("breaks_schema", reason, span_id, detail=facts)
    return None


def _difference(path: str, want: Any, got: Any) -> tuple[str, Any, Any] | None:
    """The first field that differs. An object may have more fields, but a list no more items."""
    if want is _ABSENT:  # any value will do
        return (path, want, got) if got is _ABSENT else None
    if isinstance(want, dict) and isinstance(got, dict):
        inner = [(f"{path}.{key}", item, got.get(key, _ABSENT)) for key, item in want.items()]
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        inner = [(f"{path}[{n}]", item, got[n]) for n, item in enumerate(want)]
    else:
        return None if same_json(want, got) else (path, want, got)
    return next(filter(None, (_difference(*each) for each in inner)), None)


def _wrong_field(path: str, want: Any, got: Any, span_id: str | None) -> Verdict:
    field = path.removeprefix("$.")
    if path == "$":
        reason = Phrase("The answer is not a JSON object: {answer}", answer=show(got))
        return failed("not_json", reason, span_id)
    # Quoted alone, a value would lose the name that shows it to be a secret.
    name = field.rpartition(".")[2]
    sides = {"expected": want, "predicted": got}
    facts = {side: mask_values({name: v})[name] for side, v in sides.items() if v is not _ABSENT}
    if got is _ABSENT:
        reason = Phrase("The answer has no field {field}.", field=clip(field))
    else:
        shown = {"got": show(facts["predicted"]), "want": show(facts["expected"])}
        reason = Phrase(
            "The answer's {field} is {got}; expected {want}.", field=clip(field), **shown
        )
    missing = list(leaves(facts.get("expected")))
    return failed(
        "wrong_field", reason, span_id, detail={"field": field, "missing": missing} | facts
    )
