"""A comparison as people read it. The terminal, the dashboard and CI summaries all draw this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from spanjury_collector.phrases import Phrase, Stored, joined, sentences
from spanjury_evaluator.analysis import wording
from spanjury_evaluator.analysis.changes import Change
from spanjury_evaluator.analysis.compare import Comparison, Flip
from spanjury_evaluator.domain.run import Recheck
from spanjury_evaluator.domain.units import show
from spanjury_evaluator.present.table import Row, Table, Words

MOSTLY = 0.9

Tone = Literal["fail", "inconclusive", "unscored", "pass"]


@dataclass(frozen=True)
class ComparisonView:
    comparison: Comparison
    tone: Tone  # "unscored" also where no regression was shown, but with caveats
    headline: Phrase
    caveats: tuple[Phrase, ...]  # what to know before acting on the headline
    rows: tuple[Change, ...]
    title: Callable[[str], Words]  # what to call a figure, from its name

    @property
    def counts(self) -> str:
        return wording.counts(self.comparison)

    @property
    def table(self) -> Table:
        """The rows as text, each with its result as the note."""
        rows = [
            Row(name, self.title(name), tuple(cells), result)
            for name, *cells, result in map(wording.change_row, self.rows)
        ]
        return Table(wording.COLUMNS, rows)

    def result(self, change: Change) -> str:
        return wording.result_of(change).replace(" ", "_")

    def flips(self, *, fixed: bool) -> dict[str, list[tuple[Flip, Phrase | None]]]:
        """By module, each with how it did in the recheck."""
        groups = self.comparison.newly_fixed if fixed else self.comparison.newly_failing
        return {name: [(f, _replay_note(f)) for f in flips] for name, flips in groups.items()}


def view_of(comparison: Comparison, title: Callable[[str], Words] = str) -> ComparisonView:
    rate, *others = comparison.changes
    caveats = tuple(_caveats(comparison))
    tone: Tone = "unscored" if caveats or not rate.cases else "pass"
    if comparison.regression or comparison.inconclusive:
        tone = "fail" if comparison.regression else "inconclusive"
    # A figure that no case has in both runs gets no row, unless its loss matters.
    rows = (rate, *(change for change in others if change.cases or change.lost_evidence))
    return ComparisonView(comparison, tone, _headline(comparison, title), caveats, rows, title)


def _replay_note(flip: Flip) -> Phrase | None:
    if not flip.again or not flip.again.total:
        return None
    return Phrase("passed {n} of {total} more plays", n=flip.again.passed, total=flip.again.total)


def _headline(comparison: Comparison, title: Callable[[str], Words]) -> Phrase:
    regressed = [
        title(c.name)
        if c.outcome == "worse"
        else Phrase("scored cases of {name}", name=title(c.name))
        for c in comparison.changes
        if c.regression
    ]
    if regressed:
        return Phrase("Regression in {names}.", names=joined(", ", regressed))
    if comparison.inconclusive:
        return Phrase("The comparison is inconclusive.")
    if not comparison.pass_rate.cases:
        return Phrase("No case was scored in both runs.")
    better = [title(c.name) for c in comparison.changes if c.outcome == "better" and c.decides]
    if better:
        return Phrase("No regression; better in {names}.", names=joined(", ", better))
    return Phrase("No regression.")


def _caveats(comparison: Comparison) -> Iterator[Phrase]:
    yield from map(Stored, comparison.notes, comparison.notes_zh)
    scored, total = comparison.pass_rate.cases, comparison.base_cases
    if 0 < scored < total * MOSTLY:
        yield Phrase("Only {n} of the base's {total} cases were compared.", n=scored, total=total)
    if finding := _finding_on_flips(comparison):
        yield finding
    if comparison.recheck:
        yield recheck_spend(comparison.recheck)


def _finding_on_flips(comparison: Comparison) -> Phrase | None:
    """What the cases that fell amount to, where the test of the pass rate does not say it."""
    rate = comparison.pass_rate
    if comparison.confirmed:
        return Phrase("{n} newly failing, too steadily to be noise.", n=comparison.confirmed)
    if comparison.inconclusive:
        return sentences([_doubt(comparison), _remedy(comparison)])
    if rate.outcome == "worse" or not comparison.broken:
        return None
    flips = (flip for flips in comparison.newly_failing.values() for flip in flips)
    if flaky := sum(bool(flip.again and flip.again.passed) for flip in flips):
        return Phrase(
            "{n} of the {total} newly failing passed when played again: the agent is flaky.",
            n=flaky,
            total=comparison.broken,
        )
    return Phrase("{n} newly failing, which could still be noise.", n=comparison.broken)


def _doubt(comparison: Comparison) -> Phrase:
    recheck = comparison.recheck
    if comparison.controls_failed:
        return Phrase("Cases that passed in both runs failed when played again.")
    if recheck and recheck.stopped:
        return Phrase("The recheck did not finish: {why}.", why=recheck.stopped.rstrip("."))
    if recheck and any(plays.unscored for plays in recheck.plays.values()):
        return Phrase("Some plays of the recheck could not be scored.")
    if not comparison.pass_rate.is_large:
        return Phrase("The recheck did not finish.")
    return Phrase(
        "The pass rate fell too far to wave through, and too little to prove a regression."
    )


def _remedy(comparison: Comparison) -> Phrase:
    recheck = comparison.recheck
    if recheck is None or recheck.base_id != comparison.base_id:
        return Phrase(
            "To settle it, set `gate.baseline` and use `spanjury run`, which plays those cases"
            " again, or make both runs with `--repeats 5`."
        )
    if comparison.controls_failed or recheck.stopped or not comparison.pass_rate.is_large:
        return Phrase("Check the agent and its services, and run it again.")
    return Phrase("To settle it, make both runs with `--repeats 5`, or add cases.")


def recheck_spend(recheck: Recheck) -> Phrase:
    parts = [Phrase("The recheck made {n} more plays", n=recheck.total)]
    if recheck.spend_usd is not None:
        parts.append(Phrase("the agent spent {usd}", usd=show(recheck.spend_usd, "usd")))
    if unpriced := recheck.unpriced_calls:
        parts.append(Phrase("{n} of {total} calls unpriced", n=unpriced, total=recheck.model_calls))
    elif recheck.spend_usd is None:
        parts.append(Phrase("the agent's spend is unknown"))
    if judge := recheck.judge:
        parts.append(Phrase("the judge made {n} calls", n=judge.calls))
        if judge.usd is not None:
            parts.append(Phrase("the judge spent {usd}", usd=show(judge.usd, "usd")))
    if user := recheck.simulated_user:
        parts.append(Phrase("the simulated user made {n} calls", n=user.calls))
        if user.usd is not None:
            parts.append(Phrase("the simulated user spent {usd}", usd=show(user.usd, "usd")))
    return Phrase("{facts}.", facts=joined("; ", parts))
