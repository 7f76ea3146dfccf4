"""What a caller asks of a run. The command line, Python, HTTP and the dashboard share it."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from spanjury_evaluator.model import Section


class RunRequest(Section):
    """Whatever is left unset comes from `spanjury.yaml`."""

    agent: str | None = None  # a name in spanjury.yaml, module:function, file.py:function or a URL
    graph: str | None = None
    variant: str | None = None
    datasets: tuple[Path, ...] = ()
    mocks: tuple[Path, ...] = ()  # besides the mock files that lie with the datasets
    scope: str | None = None
    metrics: tuple[str, ...] = ()
    profile: Literal["rubric"] | None = None
    recorded: bool = False
    name: str | None = None
    repeats: PositiveInt = 1
    concurrency: PositiveInt | None = None
    timeout: PositiveFloat | None = None
    retries: NonNegativeInt | None = None
