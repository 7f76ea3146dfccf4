"""What people said about stored results: ratings of plans, and whether a verdict was right."""

from pydantic import Field

from spanjury_collector.store import Store
from spanjury_evaluator.model import Record
from spanjury_evaluator.runs.shelf import Shelf


class PlanRating(Record):
    run_id: str
    position: int
    session_id: str | None = None
    rating: int = Field(ge=1, le=5)


class VerdictReview(Record):
    run_id: str
    position: int
    session_id: str | None = None
    metric: str
    passed: bool  # the person's own verdict, which stays true when the run is scored again
    comment: str = ""


class Reviews:
    """The last word on a result wins."""

    def __init__(self, store: Store) -> None:
        self._ratings = Shelf(store, "plan_rating", PlanRating)
        self._verdicts = Shelf(store, "verdict_review", VerdictReview)

    def rate_plan(self, rating: PlanRating) -> None:
        self._ratings.put({f"{rating.run_id}/{rating.position}": rating})

    def plan_ratings(self, run_id: str) -> dict[int, int]:
        """Ratings by the result's position."""
        return {each.position: each.rating for each in self._ratings.all(f"{run_id}/").values()}

    def plan_score(self, run_id: str) -> tuple[float | None, int]:
        """The mean rating, and how many ratings it rests on."""
        ratings = self.plan_ratings(run_id).values()
        return (sum(ratings) / len(ratings) if ratings else None), len(ratings)

    def review_verdict(self, review: VerdictReview) -> None:
        self._verdicts.put({f"{review.run_id}/{review.position}/{review.metric}": review})

    def verdict_reviews(self, run_id: str | None = None) -> list[VerdictReview]:
        return list(self._verdicts.all(f"{run_id}/" if run_id else "").values())
