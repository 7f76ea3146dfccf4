"""What people say of a run: whether a verdict is right, and how good a plan was."""

from datetime import datetime
from statistics import fmean

from pydantic import Field

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import CaseResult, now
from spanjury_evaluator.storage.records import RecordStore


class Opinion(Record):
    run_id: str
    position: int  # of the result in its run
    case_id: str
    session_id: str | None = None  # deleting this session deletes the opinion
    comment: str = ""
    created_at: datetime = Field(default_factory=now)


class VerdictReview(Opinion):
    metric: str
    passed: bool  # the verdict that was reviewed
    agrees: bool

    @property
    def should_pass(self) -> bool:
        return self.passed == self.agrees


class PlanRating(Opinion):
    rating: int


class PlanScore(Record):
    mean: float | None  # None until somebody has rated a plan
    ratings: int


class Reviews:
    """A later opinion on the same thing replaces the earlier one."""

    def __init__(self, store: Store) -> None:
        self._verdicts = RecordStore(store, "review", VerdictReview)
        self._plans = RecordStore(store, "plan_rating", PlanRating)

    def review(
        self, run_id: str, result: CaseResult, metric: str, *, agrees: bool, comment: str = ""
    ) -> None:
        verdict = result.verdicts.get(metric)
        if verdict is None or verdict.status not in ("pass", "fail"):
            raise UserError(
                "case {case} has no pass or fail for {metric} to review",
                case=result.id,
                metric=metric,
            )
        review = VerdictReview(
            **dict(_about(run_id, result, comment)),
            metric=metric,
            passed=verdict.status == "pass",
            agrees=agrees,
        )
        self._verdicts.put({_key(run_id, result.position) + metric: review})

    def withdraw(self, run_id: str, position: int, metric: str) -> None:
        self._verdicts.remove(_key(run_id, position) + metric)

    def of_result(self, run_id: str, position: int) -> dict[str, VerdictReview]:
        """By metric."""
        reviews = self._verdicts.all(_key(run_id, position)).values()
        return {review.metric: review for review in reviews}

    def all(self, run_id: str | None = None) -> list[VerdictReview]:
        return list(self._verdicts.all(f"{run_id}/" if run_id else "").values())

    def rate_plan(self, run_id: str, result: CaseResult, rating: int, comment: str = "") -> None:
        if rating not in range(1, 6):
            raise UserError("a plan is rated from 1 to 5, not {rating}", rating=rating)
        rated = PlanRating(**dict(_about(run_id, result, comment)), rating=rating)
        self._plans.put({_key(run_id, result.position): rated})

    def plan_rating(self, run_id: str, position: int) -> PlanRating | None:
        return self._plans.get(_key(run_id, position))

    def plan_score(self, run_id: str) -> PlanScore:
        """The mean over rated cases. A case's repeats count once."""
        by_case: dict[str, list[int]] = {}
        for rated in self._plans.all(f"{run_id}/").values():
            by_case.setdefault(rated.case_id, []).append(rated.rating)
        mean = fmean(map(fmean, by_case.values())) if by_case else None
        return PlanScore(mean=mean, ratings=sum(map(len, by_case.values())))


def _about(run_id: str, result: CaseResult, comment: str) -> Opinion:
    return Opinion(
        run_id=run_id,
        position=result.position,
        case_id=result.id,
        session_id=result.session_id,
        comment=comment,
    )


def _key(run_id: str, position: int) -> str:
    return f"{run_id}/{position}/"
