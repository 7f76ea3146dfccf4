"""The tables and the radar that a report adds to a run's view."""

from dataclasses import replace

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.analysis.figures import RUBRIC, is_rating
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.report.radar import radar_svg
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import Row, Table, Words, amount, between, in_language

TOP_RATING = 5

_VALUES = (Phrase("Mean"), Phrase("Range"), Phrase("Deviation"))


def _ratings(run: Run) -> dict[str, Rate]:
    """The rubric's dimensions and its total, if a judge rated any."""
    rates = {n: rate for n, rate in run.summary.metrics.items() if is_rating(n, run.profile)}
    return rates if any(rate.mean is not None for rate in rates.values()) else {}


def radar(run: Run, lang: str = "en") -> str:
    """The rubric's dimensions where they were rated, or else the modules. Unknown has no axis."""
    rated = [
        (name, amount(rate.mean), rate.mean / TOP_RATING)
        for name, rate in _ratings(run).items()
        if rate.mean is not None and name != RUBRIC
    ]
    modules = [
        (name, amount(rate.rate, "share"), rate.rate)
        for name, rate in run.summary.modules.items()
        if rate.rate is not None
    ]
    axes = rated or modules
    return radar_svg([(in_language(title(name), lang), text, at) for name, text, at in axes])


def dimensions(view: RunView) -> Table:
    rows = [
        Row(name, title(name), (*_values(rate), str(rate.scored), str(rate.unscored)))
        for name, rate in _ratings(view.run).items()
    ]
    head = (Phrase("Dimension"), *_VALUES, Phrase("Cases"), title("unscored"))
    return Table(head, rows) or view.modules


def metrics(view: RunView) -> Table:
    """Mean, range and deviation are added where a metric measures a value."""
    table, rated, rates = view.metrics, _ratings(view.run), view.summary.metrics
    rows = [row for row in table.rows if row.name not in rated]
    if all(rates[row.name].mean is None for row in rows):
        return Table(table.head, rows)
    rows = [replace(row, cells=row.cells + _values(rates[row.name])) for row in rows]
    return Table(table.head + _VALUES, rows)


def _values(rate: Rate) -> tuple[Words, ...]:
    if rate.mean is None:
        return "", "", ""
    return amount(rate.mean), between(rate.minimum, rate.maximum, "number"), amount(rate.deviation)
