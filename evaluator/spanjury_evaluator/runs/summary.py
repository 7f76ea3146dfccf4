"""A run's figures. `aggregate.summarize` computes them; pages and reports only show them."""

from spanjury_evaluator.model import Record


class Rate(Record):
    passed: int = 0
    failed: int = 0
    not_applicable: int = 0
    blocked: int = 0
    unscored: int = 0
    rate: float | None = None  # None where nothing was scored
    low: float | None = None  # 95% interval
    high: float | None = None
    mean: float | None = None  # of the verdicts' values
    kinds: dict[str, int] = {}


class Spread(Record):
    count: int
    mean: float
    p50: float
    p95: float


class CauseCount(Record):
    module: str
    cases: int
    kinds: dict[str, int] = {}
    example_id: str
    evidence: str


class Summary(Record):
    """Repeats are folded first, so counts are of cases. Mappings hold only what is known."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    unscored: int = 0
    cancelled: int = 0
    lucky: int = 0
    retries: int = 0
    pass_rate: float | None = None  # passed / total
    low: float | None = None
    high: float | None = None
    pass_at_k: float | None = None
    pass_all_k: float | None = None
    causes: tuple[CauseCount, ...] = ()  # most cases first
    metrics: dict[str, Rate] = {}
    scenes: dict[str, Rate] = {}  # best first
    skills: dict[str, Rate] = {}  # recall of each expected skill
    confusion: dict[str, dict[str, int]] = {}  # expected -> predicted -> cases
    memory_decay: dict[int, Rate] = {}  # by turn number
    # Per request: model_calls, tool_calls, input_tokens, output_tokens, usd.
    cost: dict[str, Spread] = {}
    conversation_cost: dict[str, Spread] = {}  # the same, per conversation
    spend_usd: float | None = None  # every attempt; the judge's is on the run
    model_calls: int = 0
    unpriced_calls: int = 0
    # Milliseconds: first_token, end_to_end, each module's name, hot_reload.
    latency: dict[str, Spread] = {}
    breakdown_ms: dict[str, float] = {}  # mean exclusive time; adds up to the turn
