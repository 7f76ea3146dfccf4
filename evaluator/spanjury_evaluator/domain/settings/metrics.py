"""The `metrics:` section of `spanjury.yaml`."""

from typing import Any, Self

from pydantic import model_validator

from spanjury.attributes import Module
from spanjury_collector.errors import BadValue
from spanjury_evaluator.domain.record import Section


class MetricSettings(Section):
    """Either `python`, as `file.py:name` or `module:name`, or a `name` with a `prompt`."""

    name: str | None = None
    python: str | None = None
    prompt: str | None = None
    description: str = ""
    module: Module | None = None
    advisory: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"python": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.python) == bool(self.prompt):
            raise BadValue("a metric has either `python` or `prompt`")
        if self.prompt and not self.name:
            raise BadValue("a metric with a `prompt` needs a `name`")
        return self
