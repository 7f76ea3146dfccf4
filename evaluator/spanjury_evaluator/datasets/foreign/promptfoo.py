"""promptfoo's tests: in a config, in a file of their own, or as the rows of a table."""

import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.datasets import values
from spanjury_evaluator.datasets.foreign import assertions, conversations
from spanjury_evaluator.datasets.foreign.record import (
    Fields,
    Notices,
    cannot_honour,
    key_of,
    message_key,
    object_in,
    objects_in,
    only_message,
    refuse,
    take,
)
from spanjury_evaluator.datasets.formats.source import plain, read_text
from spanjury_evaluator.datasets.names import PROMPTFOO_COLUMN, field_named
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.values import as_text, dig

MAX_COMBINATIONS = 10_000
PROMPT = "$prompt"  # the key under which a test is handed its config's prompt

_VARIABLE = re.compile(r"\{\{-?\s*([\w.]+)\s*(?:\|\s*(?:safe|trim)\s*)?-?\}\}")
_RAW = re.compile(r"\{%-?\s*(?:end)?raw\s*-?%\}")
_CODE = re.compile(r"\.(py|[cm]?[jt]s|rb|sh)(:[\w.]+)?$")
_MEDIA = re.compile(r"\.(png|jpe?g|gif|webp|pdf|mp3|wav|mp4)$", re.IGNORECASE)


def is_test(record: Fields) -> bool:
    return "vars" in record or "assert" in record or any(map(PROMPTFOO_COLUMN.fullmatch, record))


def from_row(row: Fields) -> Fields:
    """A table's row as a test. Each column without the two underscores is a variable."""
    test: Fields = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    for column, cell in row.items():
        name = column.removeprefix("__").lower()
        if not PROMPTFOO_COLUMN.fullmatch(column):
            test["vars"][column] = cell
        elif name.startswith("expected"):
            test["assert"] += [] if cell is None else [assertions.from_cell(values.name(cell))]
        elif name.startswith("metadata:"):
            test["metadata"][column.partition(":")[2].removesuffix("[]")] = cell
        else:
            (test["options"] if name in ("prefix", "suffix") else test)[name] = cell
    return test


def from_test(test: Fields, folder: Path, notices: Notices) -> Iterator[Fields]:
    """A variable with a list of texts makes a case of each."""
    test = test if "vars" in test or "assert" in test else from_row(test)
    options = object_in(take(test, "options"), "options")
    refuse(options, "transform", "postprocess", "transformVars", "storeOutputAs")
    refuse(test, "threshold", "assertScoringFunction")
    take(test, "provider", "providers", "prompts")  # the agent takes their place
    prompt, checks = test.pop(PROMPT, None), list(_flattened(take(test, "assert"), notices))
    given = object_in(take(test, "vars"), "vars")
    choices = [[v] if options.get("disableVarExpansion") else _choices(v) for v in given.values()]
    if math.prod(map(len, choices)) > MAX_COMBINATIONS:
        raise BadValue("its variables make more than {limit:,} cases", limit=MAX_COMBINATIONS)
    for chosen in product(*choices):
        variables = {name: _loaded(v, folder) for name, v in zip(given, chosen, strict=True)}
        variables |= {name: _RAW.sub("", v) for name, v in variables.items() if isinstance(v, str)}
        fields = dict(test)
        _add_each(checks, fields, variables, folder)
        if any(key in fields for key in ("userInput", "input", "question")):
            yield fields
            continue
        quoted = _VARIABLE.findall(f"{prompt} {[check.get('value') for check in checks]}")
        for name in [name for name in variables if name not in quoted]:
            _take_label(name, variables, fields)
        asked = _asked(prompt, variables, fields, notices)
        if options.get("prefix") or options.get("suffix"):
            said = (options.get("prefix"), asked["userInput"], options.get("suffix"))
            asked["userInput"] = "".join(values.text(part or "") for part in said)
        yield asked | fields


def _add_each(checks: list[Fields], fields: Fields, variables: Fields, folder: Path) -> None:
    faults = []
    for check in checks:
        try:
            value = _filled(_loaded(check.get("value"), folder), variables)
            assertions.add_labels(fields, check | {"value": value})
        except BadValue as error:
            faults.append(error.phrase)
    if faults:
        raise BadValue(joined("; ", faults))


def _choices(value: Any) -> list[Any]:
    return value if isinstance(value, list) and value and isinstance(value[0], str) else [value]


def _flattened(listed: Any, notices: Notices) -> Iterator[Fields]:
    for assertion in objects_in(listed, "assert"):
        if plain(assertion.get("weight")) == 0:
            notices.say(Phrase("assertions of weight 0 decide nothing, and are left out"))
        elif assertion.get("type") != "assert-set":
            yield assertion
        elif plain(assertion.get("threshold")) in (None, 1):
            yield from _flattened(assertion.get("assert"), notices)
        else:
            raise cannot_honour("assert-set: threshold")


def _asked(prompt: str | None, variables: Fields, fields: Fields, notices: Notices) -> Fields:
    """The variable that is the message. A prompt that makes it of several is filled in."""
    others = {name: value for name, value in variables.items() if value is not None}
    files = [others.pop(name) for name, value in variables.items() if _is_media(value)]
    used = {name.partition(".")[0] for name in _VARIABLE.findall(prompt or "")}
    key = message_key(others)
    if prompt and used <= others.keys() and not (key and used <= {key}):
        asked = {"userInput": _filled(prompt, others)}
        others = {name: value for name, value in others.items() if name not in used}
    else:
        key = (
            "messages"
            if conversations.messages_in(others.get("messages"))
            else only_message(others)
        )
        messages = conversations.messages_in(said := others.pop(key))
        asked = conversations.last_turn(messages, notices) if messages else {"userInput": said}
        if prompt and not _VARIABLE.fullmatch(prompt.strip()):
            notices.say(Phrase("the agent is sent {name}, without the prompt around it", name=key))
    notices.keep(fields, asked.pop("metadata", {}) | others)
    return asked | ({"attachments": [f.removeprefix("file://") for f in files]} if files else {})


def _take_label(name: str, variables: Fields, fields: Fields) -> None:
    """A table may have our own labels beside promptfoo's."""
    field = field_named(Case, name) or ""
    if not field.startswith(("expected", "forbidden", "reference", "constraints", "history")):
        return
    if (same := key_of(fields, field)) and isinstance(fields[same], list):
        fields[same] = [*fields[same], *values.items(variables.pop(name))]
    elif not same:
        fields[name] = variables.pop(name)


def _is_media(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("file://") and bool(_MEDIA.search(value))


def _loaded(value: Any, folder: Path) -> Any:
    """The text of a `file://` value."""
    if not isinstance(value, str) or not value.startswith("file://") or _is_media(value):
        return value
    if _CODE.search(value):
        raise cannot_honour(value)
    return read_text(folder / value.removeprefix("file://")).strip()


def _filled(template: Any, variables: Fields) -> Any:
    """With each `{{name}}` filled in. Nunjucks can do more, and we do not guess at that."""
    if isinstance(template, list):
        return [_filled(item, variables) for item in template]
    if not isinstance(template, str):
        return template
    if other := re.search(r"\{[{%].{0,40}", _VARIABLE.sub("", template)):
        raise cannot_honour(other[0])

    def value_of(found: re.Match[str]) -> str:
        if (value := dig(variables, *found[1].split("."))) is None:
            raise BadValue("the test has no variable {name}", name=found[1])
        return as_text(plain(value)) or "" if isinstance(value, dict | list) else values.text(value)

    return _VARIABLE.sub(value_of, template)
