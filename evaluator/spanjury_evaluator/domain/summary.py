"""A run's figures. `aggregate.summarize` computes them; pages and reports only show them."""

from typing import Literal

from spanjury_collector.phrases import Phrase, Stored
from spanjury_evaluator.domain.contrast import Contrast
from spanjury_evaluator.domain.proof import Proof
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.verdict import Certainty, Origin


class Rate(Record):
    """Counts are of cases. With repeats or sampling weights, `rate` is their weighted mean."""

    passed: int = 0
    failed: int = 0
    not_applicable: int = 0
    blocked: int = 0
    unscored: int = 0
    rate: float | None = None  # None where nothing was scored
    low: float | None = None  # 95% interval
    high: float | None = None
    mean: float | None = None  # of the verdicts' values
    minimum: float | None = None
    maximum: float | None = None
    deviation: float | None = None
    kinds: dict[str, int] = {}  # of the scored verdicts; "judge" counts the judge's faults

    @property
    def scored(self) -> int:
        return self.passed + self.failed


class Spread(Record):
    count: int
    mean: float
    p50: float
    p95: float


class Spend(Record):
    """The model calls of one module or agent, added up."""

    model_calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    usd: float | None = None  # of the calls that have a price


class CauseCount(Record):
    """The failures that count against one module, or lie with the "provider" or the "user"."""

    module: str
    cases: int
    example_id: str
    evidence: str
    evidence_zh: str = ""

    @property
    def phrase(self) -> Phrase:
        return Stored(self.evidence, self.evidence_zh)


class Issue(Record):
    """Failures that one change would fix. Its words are stored in English and in Chinese."""

    id: str  # the same in every run and in production
    title: str
    title_zh: str = ""
    name: str  # the title without the error, which may quote a user
    name_zh: str = ""
    module: str  # of most of its failures, as in `CauseCount`
    origin: Origin
    certainty: Certainty  # of the least certain of its causes
    agent: str | None = None
    kind: str
    tool: str | None = None
    error: str | None = None  # with # for its ids and numbers
    count: int  # of sessions, or of cases
    wasted: Spend = Spend()  # all that they spent
    examples: tuple[str, ...]  # their ids
    evidence: str  # of the first example
    evidence_zh: str = ""
    contrast: Contrast | None = None  # of that example, with a play of its case that passed
    proof: Proof | None = None  # of the first of its cases that has one
    advice: str
    advice_zh: str = ""

    def phrase(self, field: Literal["title", "name", "evidence", "advice"]) -> Phrase:
        return Stored(getattr(self, field), getattr(self, f"{field}_zh"))


class Summary(Record):
    """Repeats are folded first, so counts are of cases. Mappings hold only what is known."""

    total: int = 0
    passed: int = 0  # on every repeat
    failed: int = 0  # on any repeat
    unscored: int = 0
    cancelled: int = 0
    flaky: int = 0  # failed, but passed on another repeat
    lucky: int = 0
    retries: int = 0
    pass_rate: float | None = None  # passed / total; with repeats, the mean over repeats
    low: float | None = None
    high: float | None = None
    pass_at_k: float | None = None  # these two only with repeats
    pass_all_k: float | None = None
    # Each of these two counts every failed case once, and has the most cases first.
    issues: tuple[Issue, ...] = ()
    causes: tuple[CauseCount, ...] = ()
    metrics: dict[str, Rate] = {}
    modules: dict[str, Rate] = {}  # in the order that data flows
    response_rate: float | None = None  # the share of cases that `user_satisfaction` rests on
    scenes: dict[str, Rate] = {}  # best first; like the headline, over all planned cases
    skills: dict[str, Rate] = {}  # recall of each expected skill
    confusion: dict[str, dict[str, int]] = {}  # expected -> predicted -> cases
    memory_decay: dict[int, Rate] = {}  # by turn number
    requests: int = 0  # a spread with a smaller count left the unknown ones out
    # Per request: model_calls, tool_calls, input_tokens, output_tokens, usd.
    cost: dict[str, Spread] = {}
    conversation_cost: dict[str, Spread] = {}  # the same, per conversation
    spend_usd: float | None = None  # every attempt; the judge's is on the run
    retried_usd: float | None = None  # the part of it that went on attempts before the last
    model_calls: int = 0
    unpriced_calls: int = 0
    # Each of these two adds up to the calls, and with `retried_usd` to the spend.
    cost_by_module: dict[str, Spend] = {}
    cost_by_agent: dict[str, Spend] = {}  # calls of no named agent are under "other"
    # Milliseconds: first_token, end_to_end, each module's name, hot_reload.
    latency: dict[str, Spread] = {}
    breakdown_ms: dict[str, float] = {}  # mean exclusive time; adds up to the turn
    # Of the cases in which an agent acted, those in which no cause lay in one of its steps.
    agents: dict[str, Rate] = {}
    agent_latency: dict[str, Spread] = {}  # exclusive time, in the requests in which it acted
    agent_breakdown_ms: dict[str, float] = {}  # as `breakdown_ms`, by agent
