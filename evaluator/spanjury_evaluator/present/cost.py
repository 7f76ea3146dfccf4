"""Cost and latency as tables, for a run and for production alike."""

from collections.abc import Callable, Mapping

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.analysis.figures import unit_of_amount
from spanjury_evaluator.domain.summary import Spend, Spread
from spanjury_evaluator.domain.trace import OTHER
from spanjury_evaluator.domain.units import Unit
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.table import Row, Table, Words, amount

Titles = Callable[[str], Words]

_SPREAD = (Phrase("Mean"), "p50", "p95")
_USAGE = ("model_calls", "input_tokens", "output_tokens")


def agent_title(name: str) -> Words:
    return title(OTHER) if name == OTHER else name


def unpriced(count: int, calls: int) -> Words:
    return (
        Phrase("{n} of {all} calls unpriced", n=amount(count), all=amount(calls)) if count else ""
    )


def cost_table(heading: Phrase, spreads: Mapping[str, Spread], total: int = 0) -> Table:
    rows = [
        Row(name, title(name), _cells(spread, unit_of_amount(name)), _basis(spread, total))
        for name, spread in spreads.items()
    ]
    return Table((heading, *_SPREAD), rows)


def spend_table(
    heading: Phrase, parts: Mapping[str, Spend], titles: Titles, retried_usd: float | None = None
) -> Table:
    """With what went on retried attempts, the parts add up to the whole spend."""
    rows = [
        Row(
            name,
            titles(name),
            (amount(part.usd, "usd"), *(amount(getattr(part, each)) for each in _USAGE)),
            Phrase("{n} unpriced", n=amount(part.unpriced_calls)) if part.unpriced_calls else "",
        )
        for name, part in sorted(parts.items(), key=lambda item: item[0] == OTHER)
    ]
    if rows and retried_usd is not None:
        cells = (amount(retried_usd, "usd"), *("" for _ in _USAGE))
        rows.append(Row("retried attempts", Phrase("Retried attempts"), cells))
    return Table((heading, Phrase("Spend"), *map(title, _USAGE)), rows)


def latency_table(
    heading: Phrase,
    spreads: Mapping[str, Spread],
    breakdown: Mapping[str, float],
    titles: Titles,
    requests: int = 0,
) -> Table:
    """`breakdown` gives each row its share of a request's time, and the mean of "other"."""
    whole, rows = sum(breakdown.values()), []
    head = _SPREAD if spreads else _SPREAD[:1]
    for name in {**spreads, **breakdown}:
        spread = spreads.get(name)
        cells = (
            _cells(spread, "ms") if spread else (amount(breakdown[name], "ms"), "", "")[: len(head)]
        )
        share = breakdown[name] / whole if whole and name in breakdown else None
        if whole:
            cells += ("" if share is None else amount(share, "share"),)
        rows.append(Row(name, titles(name), cells, _basis(spread, requests), share))
    return Table((heading, *head, *([Phrase("Share")] if whole else [])), rows, bar_cell=len(head))


def _cells(spread: Spread, unit: Unit) -> tuple[str, ...]:
    return tuple(amount(value, unit) for value in (spread.mean, spread.p50, spread.p95))


def _basis(spread: Spread | None, requests: int) -> Words:
    if spread is None or spread.count >= requests:
        return ""
    return Phrase("in {n} of {all} requests", n=amount(spread.count), all=amount(requests))
