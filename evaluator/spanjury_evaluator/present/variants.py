"""Variants side by side, as people read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.analysis.basis import is_unread
from spanjury_evaluator.analysis.changes import Change
from spanjury_evaluator.analysis.variants import Variant, VariantTable, side_by_side
from spanjury_evaluator.analysis.wording import result_of
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.domain.units import Unit, show_change
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.table import Row, Table, Words, amount, between


@dataclass(frozen=True)
class VariantsView:
    figures: VariantTable
    against_first: Mapping[str, Change] = field(default_factory=dict)  # by run id
    unread: bool = False

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "VariantsView":
        return cls(side_by_side(runs), unread=any(map(is_unread, runs)))

    @property
    def rate_title(self) -> Words:
        return title("no_fault" if self.unread else "pass_rate")

    @property
    def cost_unit(self) -> Unit:
        return "usd" if self.figures.cost_name == "usd" else "number"

    @property
    def cost_title(self) -> Phrase:
        return Phrase("{cost} per request", cost=title(self.figures.cost_name or "usd"))

    @property
    def table(self) -> Table:
        """A row for each variant, by its run's id. A column that would be empty is left out."""
        variants = self.figures.variants
        columns = [self._cells(variant) for variant in variants]
        kept = [n for n in range(len(columns[0])) if any(cells[n][1] for cells in columns)]
        rows = [
            Row(
                variant.run_id,
                variant.label,
                tuple(cells[n][1] for n in kept),
                rate=Rate(rate=variant.pass_rate, low=variant.low, high=variant.high),
            )
            for variant, cells in zip(variants, columns, strict=True)
        ]
        return Table((Phrase("Variant"), *(columns[0][n][0] for n in kept)), rows)

    @property
    def verdict(self) -> Phrase:
        if any(variant.beaten_by for variant in self.figures.variants):
            return Phrase(
                "Beaten: another is no worse in quality, cost or latency, and better in one."
            )
        return Phrase("No variant is beaten on quality, cost and latency together.")

    def _cells(self, variant: Variant) -> list[tuple[Words, Words]]:
        change = self.against_first.get(variant.run_id)
        moved = f"{show_change(change.change, 'share')}, {result_of(change)}" if change else ""
        counted = Phrase("Sessions") if self.unread else title("pass")
        return [
            (self.rate_title, amount(variant.pass_rate, "share")),
            (Phrase("95% interval"), between(variant.low, variant.high)),
            (Phrase("Against the first"), moved),
            (counted, f"{variant.passed}/{variant.total}"),
            (title("unscored"), str(variant.missing or "")),
            (self.cost_title, amount(variant.cost, self.cost_unit)),
            (Phrase("Mean latency"), amount(variant.latency_ms, "ms")),
            (Phrase("Latency p95"), amount(variant.p95_ms, "ms")),
            (Phrase("Beaten by"), joined(", ", variant.beaten_by) if variant.beaten_by else ""),
        ]
