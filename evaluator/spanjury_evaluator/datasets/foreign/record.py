"""What the readers of other tools' records share."""

import re
from contextlib import suppress
from typing import Any

from spanjury_collector.errors import BadValue
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.formats.json_text import parse_value
from spanjury_evaluator.datasets.formats.source import Unreadable
from spanjury_evaluator.datasets.names import field_named, fold
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.text import clip, listing

Fields = dict[str, Any]

# What else people call the one variable that holds the user's message.
_MESSAGE = ("message", "text", "body", "content", "request", "inquiry", "task", "q", "消息")

_ENDS_AS_MESSAGE = re.compile("(?<!system)(message|question|query|request|inquiry|问题|提问)$")


class Notices:
    """What was not read just as it was written. Each is said once for a file."""

    def __init__(self) -> None:
        self._kept: dict[str, None] = {}
        self._said: dict[str, Phrase] = {}

    def say(self, notice: Phrase) -> None:
        self._said[str(notice)] = notice

    def keep(self, fields: Fields, others: Fields) -> None:
        """Put values that no field takes into the case's metadata."""
        if others := {key: value for key, value in others.items() if not is_empty(value)}:
            self._kept |= dict.fromkeys(others)
            fields["metadata"] = others | metadata_in(take(fields, "metadata"))

    def all(self) -> list[Phrase]:
        names = listing((clip(name, 40) for name in self._kept), 12)
        kept = [Phrase("kept as metadata, and not checked: {names}", names=names)]
        return [*self._said.values(), *(kept if self._kept else ())]


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def has(record: Fields, *names: str) -> bool:
    return not set(map(fold, names)).isdisjoint(map(fold, record))


def take(record: Any, *names: str) -> Any:
    """Remove these keys, in snake or camel case, and return the first value that is not null."""
    wanted = set(map(fold, names))
    keys = [key for key in record if fold(key) in wanted] if isinstance(record, dict) else []
    found = [record.pop(key) for key in keys]
    return next((value for value in found if value is not None), None)


def key_of(record: Fields, field: str) -> str | None:
    return next((key for key in record if field_named(Case, key) == field), None)


def structured(value: Any) -> Any:
    """A list or an object, also where a table's cell holds it as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(Unreadable):
            return parse_value(value)
    return value


def object_in(value: Any, name: str) -> Fields:
    """A copy, since a YAML alias may share the original with other cases."""
    if is_empty(value := structured(value)):
        return {}
    if not isinstance(value, dict):
        raise BadValue("{name}: expected an object", name=name)
    return dict(value)


def objects_in(value: Any, name: str) -> list[Fields]:
    if not isinstance(value := structured(value) or [], list):
        raise BadValue("{name}: expected a list", name=name)
    return [object_in(item, name) for item in value]


def metadata_in(value: Any) -> Fields:
    if isinstance(value := structured(value), dict):
        return value
    return {} if is_empty(value) else {"metadata": value}


def refuse(record: Fields, *names: str) -> None:
    """Where the record asks for one of these, the case would be easier to pass without it."""
    for name in names:
        if not is_empty(take(record, name)):
            raise cannot_honour(name)


def cannot_honour(what: object) -> BadValue:
    return BadValue("{what} cannot be honoured here; remove it, or write it as a metric", what=what)


def message_key(inputs: Fields) -> str | None:
    """The input that is named like the user's message."""
    by_name = {fold(key): key for key in inputs}
    named = (by_name[name] for name in _MESSAGE if name in by_name)
    alike = [key for name, key in by_name.items() if _ENDS_AS_MESSAGE.search(name)]
    return key_of(inputs, "user_input") or next(named, alike[0] if len(alike) == 1 else None)


def only_message(inputs: Fields) -> str:
    if key := message_key(inputs) or (len(inputs) == 1 and next(iter(inputs))):
        return key
    if not inputs:
        raise BadValue("there is no message from the user")
    raise BadValue(
        "cannot tell which input is the user's message; call it question. There are: {names}",
        names=listing(clip(name, 40) for name in inputs),
    )
