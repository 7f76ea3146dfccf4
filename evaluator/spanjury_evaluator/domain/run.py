"""A run and its results, as they are stored and exported."""

import os
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import Field

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase, Stored
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.contrast import Contrast
from spanjury_evaluator.domain.proof import Proof
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.summary import Summary
from spanjury_evaluator.domain.trace import EvalTrace, known_total
from spanjury_evaluator.domain.verdict import Cause, Verdict

FORMAT_VERSION = 2

RunKind = Literal["replay", "recorded", "sample"]
RunStatus = Literal["running", "done", "cancelled", "interrupted", "stopped"]
CaseStatus = Literal["pass", "fail", "unscored", "pending"]


Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    total: int  # on all pages


class NoSuchRun(UserError):
    pass


class Measures(Record):
    """What a case cost and how long it took. Only known values appear."""

    # One mapping a request (turn): model_calls, tool_calls, input_tokens, output_tokens, usd.
    cost: tuple[dict[str, float], ...] = ()
    # Milliseconds, one mapping a request: first_token, end_to_end, each module, hot_reload.
    latency: tuple[dict[str, float], ...] = ()
    # Exclusive milliseconds by module and "other", one mapping a request.
    breakdown: tuple[dict[str, float], ...] = ()
    unpriced_calls: int = 0
    # Indexes of the requests that arrived whole with no model span. They cost nothing if the
    # agent's model calls are traced, which only its other requests can show.
    no_model_span: tuple[int, ...] = ()
    # The session's totals, with the fields of `Spend`. Calls of no named agent are under "other".
    cost_by_module: dict[str, dict[str, float]] = {}
    cost_by_agent: dict[str, dict[str, float]] = {}
    agents: tuple[str, ...] = ()  # that acted
    agent_ms: tuple[dict[str, float], ...] = ()  # as `breakdown`, by agent


class CaseResult(Record):
    """One repeat of one case. It is stored as pending when the run is planned."""

    id: str
    position: int  # in the run, unique across repeats
    repeat: int = 0
    status: CaseStatus = "pending"
    reason: str = ""
    reason_zh: str = ""
    primary: str | None = None
    cause: Cause | None = None
    other_causes: tuple[Cause, ...] = ()
    contrast: Contrast | None = None  # with a play of the same case that passed
    proof: Proof | None = None
    lucky: Cause | None = None
    verdicts: dict[str, Verdict] = {}
    measures: Measures = Measures()
    retries: int = 0
    retried_usd: float | None = None  # spent on the attempts before the last
    weight: float = 1.0  # 1 / the chance of having been sampled
    session_id: str | None = None
    case: Case
    case_hash: str = ""  # of the case as written, where masking has changed it
    trace: EvalTrace | None = None  # left out where only the figures were asked for

    @property
    def phrase(self) -> Phrase:
        """The reason in both languages. It is often that of one verdict."""
        if self.reason_zh:
            return Stored(self.reason, self.reason_zh)
        same = (each.phrase for each in self.verdicts.values() if each.reason == self.reason)
        return next(same, Stored(self.reason))


class JudgeRecord(Record):
    """The judge of a run, or its simulated user: what it was, and what it spent."""

    model: str
    prompts: dict[str, str] = {}  # version by name
    settings: dict[str, Any] = {}  # as the endpoint accepted them
    calls: int = 0
    cache_hits: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    usd: float | None = None

    def after(self, earlier: "JudgeRecord | None") -> Self:
        """This record, with what was spent before a run was resumed."""
        if earlier is None:
            return self
        counts = ("calls", "cache_hits", "input_tokens", "output_tokens", "usd")
        totals = {n: known_total([getattr(self, n), getattr(earlier, n)]) for n in counts}
        return self.model_copy(update={**totals, "prompts": earlier.prompts | self.prompts})


@dataclass(frozen=True, slots=True)
class Plays:
    """How the plays of one case ended."""

    passed: int = 0
    failed: int = 0
    unscored: int = 0

    @classmethod
    def of(cls, statuses: Sequence[str]) -> "Plays":
        return cls(statuses.count("pass"), statuses.count("fail"), statuses.count("unscored"))

    def __add__(self, other: "Plays") -> "Plays":
        return Plays(
            self.passed + other.passed, self.failed + other.failed, self.unscored + other.unscored
        )

    @property
    def scored(self) -> int:
        return self.passed + self.failed

    @property
    def total(self) -> int:
        return self.scored + self.unscored


class Recheck(Record):
    """The extra plays that a gate made. They count in none of the run's own figures."""

    base_id: str  # the run whose comparison chose the cases
    plays: dict[int, Plays] = {}  # by the position of the case's result
    spend_usd: float | None = None  # the agent's
    model_calls: int = 0
    unpriced_calls: int = 0
    judge: JudgeRecord | None = None
    simulated_user: JudgeRecord | None = None
    stopped: str | None = None  # why it ended early

    @property
    def total(self) -> int:
        return sum(plays.total for plays in self.plays.values())


class Playback(Record):
    """What a run took from its cassette, and what it added."""

    cassette: str  # the file's name
    recording: bool = False
    replayed: int = 0  # calls of the agent's
    recorded: int = 0
    missed: int = 0  # plays in which the agent made a call that the cassette lacks


class Worker(Record):
    """The process that is working on a run."""

    host: str
    pid: int

    @classmethod
    def here(cls, pid: int | None = None) -> Self:
        return cls(host=socket.gethostname(), pid=pid or os.getpid())

    def is_alive(self) -> bool | None:
        """None for a process on another machine."""
        if self.host != socket.gethostname():
            return None
        try:
            os.kill(self.pid, 0)
        except OSError:
            return False
        return True


class Origin(Record):
    """Where a run was started, which is where its agent and its files are looked for."""

    folder: Path
    settings_file: Path | None = None


def now() -> datetime:
    return datetime.now(UTC)


class Run(Record):
    format_version: int = FORMAT_VERSION
    id: str = Field(default_factory=lambda: secrets.token_hex(5))
    name: str | None = None
    kind: RunKind = "replay"
    status: RunStatus = "running"
    message: str | None = None  # why it stopped
    worker: Worker | None = None  # while it runs
    created_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now)
    agent: str = ""
    graph: str | None = None
    variant: str | None = None
    scope: str = "FULL"
    profile: Literal["rubric"] | None = None
    basis: Literal["judge", "rules"] = "rules"
    metrics: dict[str, int] = {}  # version by name
    judge: JudgeRecord | None = None
    simulated_user: JudgeRecord | None = None
    dataset_hash: str = ""
    git_revision: str | None = None
    repeats: int = 1
    settings: dict[str, Any] = {}  # what it takes to resume the run
    origin: Origin | None = None  # until it is done
    planned: int = 0  # results, repeats included
    finished: int = 0
    summary: Summary = Summary()
    recheck: Recheck | None = None
    playback: Playback | None = None

    @property
    def is_replayed(self) -> bool:
        """Whether a cassette stood in for the model, so that times and spend are not live ones."""
        return self.playback is not None and self.playback.replayed > 0

    @property
    def passed_of(self) -> tuple[int, int]:
        """The two counts whose ratio is the pass rate: of cases, or with repeats of plays."""
        summary = self.summary
        if self.repeats == 1:
            return summary.passed, summary.total
        plays = summary.total * self.repeats
        return round((summary.pass_rate or 0) * plays), plays


class FullRun(Run):
    """A run with its results: what `--json` prints and what an exported file holds."""

    cases: tuple[CaseResult, ...] = ()
