"""One figure across runs, as people read it."""

from collections.abc import Sequence

from spanjury_evaluator.analysis.figures import figures
from spanjury_evaluator.analysis.trends import trend
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.present.names import title
from spanjury_evaluator.present.run import RunView
from spanjury_evaluator.present.table import Words


class TrendView:
    def __init__(self, runs: Sequence[Run], name: str = "pass_rate") -> None:
        self.name, self.points = name, trend(runs, name)
        known = [point.figure for point in self.points if point.figure]
        self.unit = known[0].unit if known else None
        # What a full bar stands for.
        self.top = 1 if self.unit == "share" else max((f.value for f in known), default=0) or 1


def figure_titles(run: Run) -> dict[str, Words]:
    """The figures of a run that can be followed, without their percentiles."""
    names = [name for name in figures(run.summary) if "." not in name]
    return {name: RunView(run).rate_title if name == "pass_rate" else title(name) for name in names}
