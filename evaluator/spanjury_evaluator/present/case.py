"""One case, or one production session, as people read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from spanjury_collector.phrases import Phrase, at, joined
from spanjury_evaluator.analysis.folding import blamed
from spanjury_evaluator.diagnosis.advice import advise
from spanjury_evaluator.domain.case import Expectations
from spanjury_evaluator.domain.contrast import Contrast
from spanjury_evaluator.domain.proof import Experiment
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.verdict import Cause, Certainty, Origin, Verdict
from spanjury_evaluator.metrics.labels import labelled, parts
from spanjury_evaluator.present.names import module_title
from spanjury_evaluator.present.table import Words

_VERDICT_ORDER = ("fail", "pass", "blocked", "unscored")
_INPUTS = ("user_input", "arguments", "attachments", "approve")  # of a case; they are no labels
_ORIGINS: dict[Origin, Phrase] = {
    "model": Phrase("Origin: the model"),
    "tool": Phrase("Origin: a tool"),
    "retrieval": Phrase("Origin: a search"),
    "memory": Phrase("Origin: what the prompt left out"),
    "code": Phrase("Origin: the agent's code"),
    "provider": Phrase("Origin: the model's provider"),
    "user": Phrase("Origin: the user's words"),
    "unknown": Phrase("Origin: unknown"),
}
# How sure a cause is, and what it may then be called.
_CERTAINTIES: dict[Certainty, tuple[Phrase, Phrase]] = {
    "observed": (Phrase("observed"), Phrase("Cause")),
    "inferred": (Phrase("inferred, not proved"), Phrase("Likely cause")),
    "suggested": (Phrase("suggested by a model, not proved"), Phrase("Possible cause")),
    "confirmed": (Phrase("confirmed by replay"), Phrase("Confirmed cause")),
}
# What a cause counts against where that is no module.
OUTSIDE = {"provider": Phrase("Provider"), "user": Phrase("User")}


def outcome(status: str, unread: bool, fault: Cause | None = None) -> str:
    """What no judge read has not passed. At best the rules found no fault in it.

    They may also find one that fails no session, such as a search that returns nothing.
    """
    if not unread or status != "pass":
        return status
    return "faulty_step" if fault else "no_fault"


def blamed_title(name: str) -> Phrase:
    return OUTSIDE.get(name) or module_title(name)


def basis(origin: Origin, certainty: Certainty, agent: str | None = None) -> Phrase:
    """Where a fault began and how sure that is. An unknown origin has no certainty."""
    parts = [
        _ORIGINS[origin],
        origin != "unknown" and _CERTAINTIES[certainty][0],
        agent and Phrase("Agent: {name}", name=clip(agent, 60)),
    ]
    return joined(" · ", filter(None, parts))


def contrast(found: Contrast | None, run_id: str) -> Words:
    """Where a failure in this run parts from a play that passed, and which play that was."""
    if found is None:
        return ""
    if found.run_id in ("", run_id):
        return Phrase("Another repeat passed. {difference}", difference=found.phrase)
    return Phrase("It passed in run {run}. {difference}", run=found.run_id, difference=found.phrase)


def _is_about(experiment: Experiment, cause: Cause) -> bool:
    return (experiment.kind, experiment.span_id) == (cause.kind, cause.span_id)


def _experiment(experiment: Experiment, cause: Cause) -> Phrase:
    """One on another cause than the case's says which."""
    if _is_about(experiment, cause):
        return experiment.phrase
    title = advise("unknown", experiment.origin, experiment.kind, None, {}).title
    return at(title, experiment.phrase)


@dataclass(frozen=True)
class FaultView:
    cause: Cause
    title: Phrase
    look_at: Phrase
    note: Words = ""  # where the fault did not fail its case
    others: Sequence["FaultView"] = ()  # the runners-up
    contrast: Words = ""
    proof: Sequence[Phrase] = ()  # what replay showed of this cause, and then of others
    is_refuted: bool = False

    @classmethod
    def of(cls, cause: Cause, note: Words = "", others: Sequence[Cause] = ()) -> "FaultView":
        advice = advise(cause.module, cause.origin, cause.kind, cause.agent, cause.facts)
        return cls(cause, *advice, note, [cls.of(other) for other in others])

    @property
    def module(self) -> str:
        return blamed(self.cause)

    @property
    def label(self) -> Phrase:
        if self.note:
            return Phrase("Fault")
        if self.is_refuted:
            return Phrase("Refuted cause")
        return _CERTAINTIES["observed" if self.module == "unknown" else self.cause.certainty][1]

    @property
    def basis(self) -> Phrase:
        return basis(self.cause.origin, self.cause.certainty, self.cause.agent)

    @property
    def chain(self) -> list[tuple[str | None, Phrase]]:
        """Each step's span and evidence, from the origin on. One step alone adds nothing."""
        links = self.cause.chain
        return [(link.span_id, link.phrase) for link in links] if len(links) > 1 else []


@dataclass(frozen=True)
class CaseView:
    result: CaseResult
    unread: bool = False
    shown_fault: Cause | None = None  # in place of the result's own
    run_id: str = ""

    @property
    def status(self) -> str:
        return outcome(self.result.status, self.unread, self.shown_fault or self.result.lucky)

    @property
    def reason(self) -> Words:
        if self.result.status == "pending":
            return Phrase("This case has not run yet.")
        return self.result.phrase if self.result.reason else ""

    @property
    def fault(self) -> FaultView | None:
        cause = self.shown_fault or self.result.cause or self.result.lucky
        notes = {
            "pass": Phrase("It passed in spite of this."),
            "faulty_step": Phrase("The session went on in spite of this."),
        }
        if cause is None:
            return None
        fault = FaultView.of(cause, notes.get(self.status, ""), self.result.other_causes)
        fault = replace(fault, contrast=contrast(self.result.contrast, self.run_id))
        if (proof := self.result.proof) is None:
            return fault
        is_refuted = proof.result == "refuted" and _is_about(proof, cause)
        lines = [_experiment(each, cause) for each in (proof, *proof.others)]
        return replace(fault, proof=lines, is_refuted=is_refuted)

    @property
    def verdicts(self) -> list[tuple[str, str, Verdict]]:
        """The name, status and verdict of each metric that applies, failures first."""
        return [
            (name, outcome(status, self.unread), verdict)
            for status in _VERDICT_ORDER
            for name, verdict in self.result.verdicts.items()
            if verdict.status == status
        ]

    @property
    def expected(self) -> dict[int, list[tuple[str, object]]]:
        """Each label of the case, under the turn by which it had to be met."""
        by_turn: dict[int, list[tuple[str, object]]] = {}
        case, trace = self.result.case, self.result.trace
        for field in Expectations.model_fields:
            for part in parts(case, trace, field) if trace and field not in _INPUTS else ():
                if part.turns and labelled(part.labels, field):
                    by_turn.setdefault(part.number, []).append((field, getattr(part.labels, field)))
        return by_turn
