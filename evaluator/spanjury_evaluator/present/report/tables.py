"""A run's figures as the tables and the radar of a report."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from spanjury_evaluator.analysis.figures import RUBRIC, Unit, is_rating, show, unit_of_amount
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.summary import Rate, Spread, Summary
from spanjury_evaluator.present.report.radar import radar_svg
from spanjury_evaluator.present.report.words import Words

TOP_RATING = 5


@dataclass(frozen=True)
class Table:
    head: tuple[str, ...]
    rows: list[tuple[str, ...]]
    bars: list[float | None] = field(default_factory=list)  # a share to draw in each row


def _ratings(run: Run) -> dict[str, Rate]:
    """The rubric's dimensions and its total, if a judge rated any."""
    rates = {n: rate for n, rate in run.summary.metrics.items() if is_rating(n, run.profile)}
    return rates if any(rate.mean is not None for rate in rates.values()) else {}


def radar(run: Run, lang: str = "en") -> str:
    """The rubric's dimensions where they were rated, or else the modules. Unknown has no axis."""
    words = Words(lang)
    rated = [
        (words.metric(name), show(rate.mean, "number"), rate.mean / TOP_RATING)
        for name, rate in _ratings(run).items()
        if rate.mean is not None and name != RUBRIC
    ]
    modules = [
        (words.module(name), show(rate.rate, "share"), rate.rate)
        for name, rate in run.summary.modules.items()
        if rate.rate is not None
    ]
    return radar_svg(rated or modules)


def dimensions(run: Run, words: Words) -> Table:
    if not (ratings := _ratings(run)):
        modules = {words.module(name): rate for name, rate in run.summary.modules.items()}
        return _rates("module", modules, words)
    rows: list[tuple[str, ...]] = [
        (words.metric(name), *_values(rate, words), str(rate.scored), str(rate.unscored))
        for name, rate in ratings.items()
    ]
    head = ("dimension", "mean", "range", "deviation", "cases", "unscored")
    return Table(tuple(map(words, head)), rows)


def metrics(run: Run, words: Words) -> Table:
    """Those that were scored. Mean, range and deviation show where a metric measures a value."""
    summary, rated = run.summary, _ratings(run)
    rates = {}
    for name, rate in summary.metrics.items():
        title = words.metric(name)
        if name == "user_satisfaction":
            title = words("response_rate", title=title, rate=show(summary.response_rate, "share"))
        if rate.scored and name not in rated:
            rates[title] = rate
    table = _rates("metric", rates, words)
    if all(rate.mean is None for rate in rates.values()):
        return table
    values = [_values(rate, words) for rate in rates.values()]
    head = (*table.head, *map(words, ("mean", "range", "deviation")))
    return Table(head, [a + b for a, b in zip(table.rows, values, strict=True)], table.bars)


def scenes(summary: Summary, words: Words) -> Table:
    """Like the headline, these count unscored cases as not passed."""
    rows: list[tuple[str, ...]] = [
        (scene, *_rate(rate, rate.scored + rate.unscored, words), str(rate.unscored))
        for scene, rate in summary.scenes.items()
    ]
    head = ("scene", "pass_rate", "passed", "interval", "unscored")
    return Table(tuple(map(words, head)), rows, [rate.rate for rate in summary.scenes.values()])


def cost(summary: Summary, words: Words) -> Table:
    head = (words("per_request"), words("mean"), "p50", "p95", words("requests"))
    rows = [_spread(n, spread, unit_of_amount(n), words) for n, spread in summary.cost.items()]
    if totals := summary.conversation_cost:
        means = {name: total.mean for name, total in totals.items()}
        column = [show(means.get(name), unit_of_amount(name)) for name in summary.cost]
        rows = [(*row, mean) for row, mean in zip(rows, column, strict=True)]
        return Table((*head, words("per_conversation")), rows)
    return Table(head, rows)


def latency(summary: Summary, words: Words) -> Table:
    head = (words("per_request"), words("mean"), "p50", "p95", words("requests"))
    return Table(head, [_spread(n, spread, "ms", words) for n, spread in summary.latency.items()])


def _rates(what: str, rates: Mapping[str, Rate], words: Words) -> Table:
    rows: list[tuple[str, ...]] = [
        (title, *_rate(rate, rate.scored, words), str(rate.blocked), str(rate.unscored))
        for title, rate in rates.items()
    ]
    head = (what, "pass_rate", "passed", "interval", "blocked", "unscored")
    return Table(tuple(map(words, head)), rows, [rate.rate for rate in rates.values()])


def _rate(rate: Rate, total: int, words: Words) -> tuple[str, ...]:
    interval = words.between(rate.low, rate.high, "share")
    return show(rate.rate, "share"), f"{rate.passed}/{total}", interval


def _values(rate: Rate, words: Words) -> tuple[str, ...]:
    if rate.mean is None:
        return "", "", ""
    spread = words.between(rate.minimum, rate.maximum, "number")
    return show(rate.mean, "number"), spread, show(rate.deviation, "number")


def _spread(name: str, spread: Spread, unit: Unit, words: Words) -> tuple[str, ...]:
    figures = (show(value, unit) for value in (spread.mean, spread.p50, spread.p95))
    return words.amount(name), *figures, str(spread.count)
