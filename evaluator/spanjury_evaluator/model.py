"""Bases of the evaluator's records and settings."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable value that round-trips through JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Section(Record):
    """A part of `spanjury.yaml`. A key that we do not know is an error."""

    model_config = ConfigDict(extra="forbid")
