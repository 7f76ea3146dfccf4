"""Bases of the evaluator's records and settings."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Record(BaseModel):
    """An immutable value that round-trips through JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Section(Record):
    """A part of `spanjury.yaml`. A key that we do not know is an error."""

    model_config = ConfigDict(extra="forbid")


def describe(error: ValidationError, most: int = 5) -> str:
    """The first few faults on one line, each after the path of its field."""
    faults = []
    for fault in error.errors()[:most]:
        where = ".".join(map(str, fault["loc"]))
        unknown = fault["type"] == "extra_forbidden"
        what = "unknown key" if unknown else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{where}: {what}" if where else what)
    return "; ".join(faults)
