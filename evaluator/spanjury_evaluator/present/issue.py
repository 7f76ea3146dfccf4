"""An issue as people read it. The terminal, the dashboard and reports all draw this."""

from dataclasses import dataclass

from spanjury_collector.phrases import Phrase, at, joined
from spanjury_evaluator.domain.issue import TrackedIssue
from spanjury_evaluator.domain.summary import Issue
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.trace import known_total
from spanjury_evaluator.present import cost
from spanjury_evaluator.present.case import basis, contrast
from spanjury_evaluator.present.table import Words, amount

STATUSES = {
    "new": Phrase("New issue"),
    "ongoing": Phrase("Ongoing"),
    "resolved": Phrase("Resolved"),
    "regressed": Phrase("Regressed"),
    "ignored": Phrase("Ignored"),
}


@dataclass(frozen=True)
class IssueView:
    issue: Issue
    run_id: str = ""

    @property
    def title(self) -> Phrase:
        return self.issue.phrase("title")

    @property
    def evidence(self) -> Phrase:
        return self.issue.phrase("evidence")

    @property
    def contrast(self) -> Words:
        return contrast(self.issue.contrast, self.run_id)

    @property
    def proof(self) -> Words:
        proof = self.issue.proof
        return at(proof.id, proof.phrase) if proof else ""

    @property
    def advice(self) -> Phrase:
        return self.issue.phrase("advice")

    @property
    def basis(self) -> Phrase:
        return basis(self.issue.origin, self.issue.certainty, self.issue.agent)

    @property
    def tracked(self) -> TrackedIssue | None:
        return self.issue if isinstance(self.issue, TrackedIssue) else None

    @property
    def status(self) -> Words:
        return STATUSES[self.tracked.status] if self.tracked else ""

    @property
    def wasted(self) -> Words:
        """Empty where the sessions record no model call."""
        spend = self.issue.wasted
        if not spend.model_calls:
            return ""
        tokens = known_total([spend.input_tokens, spend.output_tokens])
        if tokens is None:
            return Phrase("{n} model calls of unknown cost", n=amount(spend.model_calls))
        parts = [
            Phrase("{n} tokens", n=amount(tokens)),
            spend.usd is not None and amount(spend.usd, "usd"),
            cost.unpriced(spend.unpriced_calls, spend.model_calls),
        ]
        return joined(" · ", filter(None, parts))

    @property
    def onset(self) -> Words:
        if not (onset := self.tracked and self.tracked.began_with):
            return ""
        changes = [
            onset.version and Phrase("version {name}", name=clip(onset.version, 60)),
            onset.prompt and Phrase("a new system prompt"),
        ]
        return Phrase("Began with {change}.", change=joined(" and ", filter(None, changes)))
