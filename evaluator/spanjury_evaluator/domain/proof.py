"""What replaying a failure showed of its causes, and the rule that reads the trials."""

from math import comb
from typing import Literal, Self

from pydantic import computed_field

from spanjury_collector.phrases import Phrase, Stored
from spanjury_evaluator.domain.record import Record

Result = Literal["confirmed", "refuted", "flaky", "inconclusive", "untestable"]

MOST_TRIALS = 6  # of each kind, unless the user gives a number
PLAIN = 0.97  # as sure as three corrected passes against two failed controls
ENOUGH = 0.9  # once the trials have run out


class Trials(Record):
    passed: int = 0
    trials: int = 0  # that were scored
    unscored: int = 0
    sessions: tuple[str, ...] = ()

    @property
    def failed(self) -> int:
        return self.trials - self.passed

    def after(self, status: str, session: str | None) -> Self:
        return type(self)(
            passed=self.passed + (status == "pass"),
            trials=self.trials + (status != "unscored"),
            unscored=self.unscored + (status == "unscored"),
            sessions=(*self.sessions, *filter(None, [session])),
        )


class Experiment(Record):
    """One correction of one cause, beside a control from the same point."""

    result: Result
    control: Trials = Trials()
    corrected: Trials = Trials()
    kind: str = ""  # of the cause
    origin: str = ""
    span_id: str | None = None
    evidence: str
    evidence_zh: str = ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def confidence(self) -> float | None:
        """The chance that the correction helps."""
        has_both = self.control.trials and self.corrected.trials
        return round(chance_it_helps(self.control, self.corrected), 4) if has_both else None

    @property
    def phrase(self) -> Phrase:
        return Stored(self.evidence, self.evidence_zh)


class Proof(Experiment):
    """The experiment on the cause that the case now has, with those on its other causes."""

    id: str  # the case's
    model_calls: int = 0  # of the agent's, sent or answered by a cassette
    others: tuple[Experiment, ...] = ()


def chance_it_helps(control: Trials, corrected: Trials) -> float:
    """That the corrected pass rate is the higher, if any two rates were as likely beforehand.

    Each rate is then distributed as an order statistic of uniform draws, so this counts orderings.
    """
    ours, theirs = corrected.trials + 1, control.trials + 1
    below = control.passed + corrected.passed + 1
    orderings = sum(
        comb(theirs, n) * comb(ours, below - n) for n in range(control.passed + 1, below + 1)
    )
    return orderings / comb(ours + theirs, below)


def plain_result(control: Trials, corrected: Trials) -> Result | None:
    """None while another trial could well change it."""
    if control.passed >= 2 and 3 * control.passed > control.trials:
        return "flaky"
    if _helps(control, corrected, PLAIN):
        return "confirmed"
    is_no_better = corrected.failed >= 2 and 3 * corrected.passed < corrected.trials
    return "refuted" if is_no_better and not control.passed else None


def last_result(control: Trials, corrected: Trials) -> Result:
    """When no more trials can be made."""
    if result := plain_result(control, corrected):
        return result
    if control.passed:
        return "flaky"
    return "confirmed" if _helps(control, corrected, ENOUGH) else "inconclusive"


def _helps(control: Trials, corrected: Trials, sure: float) -> bool:
    """A model errs now and then, so one odd trial in several is allowed on either side."""
    return (
        min(control.failed, corrected.passed) >= 2
        and 4 * control.passed < control.trials
        and 3 * corrected.failed <= corrected.trials
        and chance_it_helps(control, corrected) >= sure
    )
