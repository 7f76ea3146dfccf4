"""`spanjury.yaml`: agents, judge, prices, metrics, gate and sampling."""

import os
from pathlib import Path

from pydantic import Field, PrivateAttr, ValidationError

from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.settings import GateSettings, ReportSettings
from spanjury_evaluator.judges.settings import JudgeSettings
from spanjury_evaluator.metrics.custom import MetricSettings
from spanjury_evaluator.model import Section, describe
from spanjury_evaluator.production.settings import SamplingSettings
from spanjury_evaluator.replay.settings import AgentSettings, ReplaySettings
from spanjury_evaluator.runs.prices import Prices
from spanjury_evaluator.traces.rules import TraceRules

FILE_NAME = "spanjury.yaml"


class Settings(Section):
    agents: dict[str, AgentSettings] = {}
    replay: ReplaySettings = Field(default_factory=ReplaySettings)
    traces: TraceRules = Field(default_factory=TraceRules)
    metrics: tuple[MetricSettings, ...] = ()
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    prices: Prices = Field(default_factory=Prices)
    gate: GateSettings | None = None
    report: ReportSettings = Field(default_factory=ReportSettings)
    sampling: SamplingSettings | None = None

    _file: Path | None = PrivateAttr(default=None)

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def folder(self) -> Path:
        """Where the file's relative paths start."""
        return self._file.parent if self._file else Path.cwd()


def load_settings(path: Path | None = None) -> Settings:
    """Read `path`, SPANJURY_SETTINGS or ./spanjury.yaml. With none of them, the defaults."""
    path = path or Path(os.environ.get("SPANJURY_SETTINGS") or FILE_NAME)
    if str(path) == FILE_NAME and not path.exists():
        if Path("spanjury.yml").exists():
            raise UserError(f"rename spanjury.yml to {FILE_NAME}")
        return Settings()
    from spanjury_evaluator.cases.files import read_document

    document = read_document(path) or {}
    if isinstance(document, dict):  # a heading with nothing under it yet
        document = {key: value for key, value in document.items() if value is not None}
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        raise UserError(f"{path}: {describe(error)}") from None
    settings._file = path.resolve()
    return settings
