"""A judge's agreement with people, beside that of word overlap."""

from collections.abc import Sequence

from spanjury.masking import mask
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.verdict import Status, Verdict
from spanjury_evaluator.metrics.judges.question import Question
from spanjury_evaluator.services.calibration.agreement import Agreement, Estimate, agreement, lead
from spanjury_evaluator.services.calibration.labels import Labelled
from spanjury_evaluator.services.calibration.overlap import best_threshold, overlap


class Disagreement(Record):
    id: str
    label: Status
    verdict: Status
    reason: str
    answer: str


class Calibration(Record):
    metric: str
    model: str | None
    rows: int
    groups: int
    labelled_fail: int
    judge: Agreement | None = None
    baseline: Agreement | None = None
    threshold: float | None = None  # of the baseline, fitted on these same rows
    lead: Estimate | None = None  # the judge's accuracy less the baseline's
    baseline_wrong: int | None = None
    judge_right_there: int | None = None  # on the rows that the baseline gets wrong
    disagreements: tuple[Disagreement, ...] = ()  # unscored rows last


def calibrate(
    metric: str, rows: Sequence[Labelled], verdicts: Sequence[Verdict] | None, model: str | None
) -> Calibration:
    """With no verdicts, only the baseline is measured."""
    labels, groups = [row.should_pass for row in rows], [row.group for row in rows]
    found: dict[str, object] = {}
    baseline_right = None
    scores = [score for row in rows if (score := overlap(row)) is not None]
    if len(scores) == len(rows):
        threshold = best_threshold(scores, labels)
        guesses = [score >= threshold for score in scores]
        baseline_right = [guess == label for guess, label in zip(guesses, labels, strict=True)]
        found |= {
            "baseline": agreement(labels, guesses, groups),
            "threshold": threshold,
            "baseline_wrong": baseline_right.count(False),
        }
    if verdicts is not None:
        passes = [_passes(row, verdict) for row, verdict in zip(rows, verdicts, strict=True)]
        right = [said == label for said, label in zip(passes, labels, strict=True)]
        wrong = [_shown(r, v) for r, v, ok in zip(rows, verdicts, right, strict=True) if not ok]
        found |= {
            "judge": agreement(labels, passes, groups),
            "disagreements": sorted(wrong, key=lambda each: each.verdict == "unscored"),
        }
        if baseline_right:
            both = zip(right, baseline_right, strict=True)
            found["lead"] = lead(right, baseline_right, groups)
            found["judge_right_there"] = sum(ours and not theirs for ours, theirs in both)
    sizes = {"rows": len(rows), "groups": len(set(groups)), "labelled_fail": labels.count(False)}
    return Calibration.model_validate({"metric": metric, "model": model, **sizes, **found})


def _passes(row: Labelled, verdict: Verdict) -> bool | None:
    """A judge that finds nothing to judge lets the row through, as it would in a run."""
    if verdict.status == "not_applicable" and isinstance(row.question, Question):
        return True
    return {"pass": True, "fail": False}.get(verdict.status)


def _shown(row: Labelled, verdict: Verdict) -> Disagreement:
    return Disagreement(
        id=row.id,
        label="pass" if row.should_pass else "fail",
        verdict="unscored" if _passes(row, verdict) is None else verdict.status,
        reason=verdict.reason,
        answer=clip(mask(row.answer), 300),
    )
