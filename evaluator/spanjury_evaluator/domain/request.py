"""What a caller asks of a run. The command line, Python, HTTP and the dashboard share it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from spanjury_collector.errors import UserError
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


def parse_request(fields: object) -> RunRequest:
    try:
        return RunRequest.model_validate(fields)
    except ValidationError as error:
        raise UserError(describe(error)) from None
