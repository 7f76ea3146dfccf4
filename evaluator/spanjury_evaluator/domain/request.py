"""What a caller asks of a run. The command line, Python, HTTP and the dashboard share it."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from spanjury_collector.errors import BadValue, UserError
from spanjury_evaluator.domain.record import Section, describe


class RunRequest(Section):
    """Whatever is left unset comes from `spanjury.yaml`."""

    agent: str | None = None  # a name in spanjury.yaml, module:function, file.py:function or a URL
    python: Path | None = None  # the agent's interpreter; by default its project's, or else ours
    graph: str | None = None
    variant: str | None = None
    datasets: tuple[Path, ...] = ()
    mocks: tuple[Path, ...] = ()  # by default, the mock files that lie with the datasets
    mcp_proxies: tuple[str, ...] = ()
    cassette: Path | None = None  # it answers the model calls
    record: bool = False  # a call that the cassette lacks goes to the model, and is added
    scope: str | None = None
    metrics: tuple[str, ...] = ()
    profile: Literal["rubric"] | None = None
    judge_model: str | None = None  # in place of SPANJURY_JUDGE_MODEL
    recorded: bool = False
    name: str | None = None
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    concurrency: PositiveInt | None = None
    timeout: PositiveFloat | None = None
    retries: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _records_somewhere(self) -> Self:
        if self.record and self.cassette is None:
            raise BadValue(
                "--record needs --cassette FILE; to score stored sessions, use --recorded"
            )
        return self


def parse_request(fields: object) -> RunRequest:
    try:
        return RunRequest.model_validate(fields)
    except ValidationError as error:
        raise UserError(describe(error)) from None
