"""The `judge:` section of spanjury.yaml."""

import os
from typing import Any, Literal

from pydantic import Field, JsonValue, field_validator, model_validator

from spanjury_collector.errors import BadValue
from spanjury_evaluator.domain.record import Section

ReplyFormat = Literal["json_schema", "json_object", "text"]


class JudgeSettings(Section):
    base_url: str | None = None  # SPANJURY_JUDGE_BASE_URL wins
    concurrency: int = Field(8, ge=1, le=512)
    timeout: float = Field(120, gt=0, allow_inf_nan=False)  # seconds a call
    temperature: float | None = Field(0, ge=0, le=2)
    response_format: ReplyFormat = "json_schema"
    options: dict[str, JsonValue] = {}  # further fields of the request, such as `max_tokens`
    prompts: dict[str, str] = {}  # in place of the built-in ones, by metric
    cache: bool = True
    suggest: bool = True  # a cause, for each failure whose cause the spans do not show

    @property
    def model(self) -> str | None:
        """Only the environment names a judge, so no checked-out file can turn one on."""
        return variable("SPANJURY_JUDGE_MODEL")

    @model_validator(mode="before")
    @classmethod
    def _point_to_the_variables(cls, given: Any) -> Any:
        for key in ("model", "api_key"):
            if isinstance(given, dict) and key in given:
                raise BadValue(
                    "set {key} in the variable SPANJURY_JUDGE_{suffix}", key=key, suffix=key.upper()
                )
        return given

    @field_validator("options")
    @classmethod
    def _not_our_fields(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        ours = {"model", "messages", "stream", "temperature", "response_format"}
        if taken := sorted(ours & options.keys()):
            raise BadValue("{key} cannot be set here", key=taken[0])
        return options

    @field_validator("prompts")
    @classmethod
    def _none_is_empty(cls, prompts: dict[str, str]) -> dict[str, str]:
        for name, text in prompts.items():
            if not text.strip():
                raise BadValue("the prompt for {name} is empty", name=name)
        return prompts


def variable(*names: str) -> str | None:
    """The first of these environment variables that is set and not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)
