"""`spanjury.yaml`: agents, judge, prices, metrics, gate and sampling."""

from pathlib import Path

from pydantic import Field, PrivateAttr

from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.record import Section
from spanjury_evaluator.domain.settings.agents import AgentSettings, ReplaySettings
from spanjury_evaluator.domain.settings.gate import GateSettings, ReportSettings
from spanjury_evaluator.domain.settings.judge import JudgeSettings
from spanjury_evaluator.domain.settings.metrics import MetricSettings
from spanjury_evaluator.domain.settings.sampling import SamplingSettings
from spanjury_evaluator.domain.settings.traces import TraceRules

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
