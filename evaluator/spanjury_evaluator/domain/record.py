"""Bases of the evaluator's records and settings."""

from pydantic import BaseModel, ConfigDict, ValidationError

from spanjury_collector.errors import phrase_of
from spanjury_collector.phrases import Phrase, at, joined


class Record(BaseModel):
    """An immutable value that round-trips through JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Section(Record):
    """A part of `spanjury.yaml`. A key that we do not know is an error."""

    model_config = ConfigDict(extra="forbid")


def describe(error: ValidationError, most: int = 5) -> Phrase:
    """The first few problems on one line, each after the path of its field."""
    problems = []
    for each in error.errors()[:most]:
        what: object = Phrase("unknown key") if each["type"] == "extra_forbidden" else each["msg"]
        if each["type"] == "value_error":
            what = phrase_of(each["ctx"]["error"])
        problems.append(at(".".join(map(str, each["loc"])), what) if each["loc"] else what)
    return joined("; ", problems)
