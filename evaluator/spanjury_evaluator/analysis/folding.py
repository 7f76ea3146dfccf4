"""Repeats folded into cases, and cases into rates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from spanjury_evaluator.domain import statistics
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.domain.verdict import Cause, Verdict

# Of a case's repeats, the status that comes first here stands for the case.
CASE_PRECEDENCE = ("fail", "pending", "unscored", "pass")
VERDICT_PRECEDENCE = ("fail", "pass", "blocked", "unscored", "not_applicable")


@dataclass(slots=True)
class FoldedCase:
    """Every repeat of one case."""

    results: list[CaseResult]
    group: str  # cases of one group are one observation, not several
    weight: float

    @property
    def status(self) -> str:
        return min((result.status for result in self.results), key=CASE_PRECEDENCE.index)

    @property
    def share(self) -> float:
        """Passed repeats over planned repeats."""
        return sum(result.status == "pass" for result in self.results) / len(self.results)

    @property
    def cause(self) -> Cause | None:
        """The cause in the module that failed the most repeats."""
        causes = [result.cause for result in self.results if result.cause]
        modules = [blamed(cause) for cause in causes]
        return max(causes, key=lambda cause: modules.count(blamed(cause)), default=None)


def blamed(cause: Cause) -> str:
    """What a cause counts against: its module, unless it began outside the agent."""
    return str(cause.counts_against or cause.origin)


def own_status(verdict: Verdict) -> str:
    """A failure that came from another module counts against the case, not against the metric."""
    return "blocked" if verdict.upstream else verdict.status


def fold(results: Iterable[CaseResult]) -> list[FoldedCase]:
    cases: dict[tuple[str, int], FoldedCase] = {}
    seen: Counter[tuple[str, int]] = Counter()
    for result in results:
        # Two files may use one id for different cases; those are not repeats of each other.
        seen[result.id, result.repeat] += 1
        key = result.id, seen[result.id, result.repeat]
        if key not in cases:
            own = result.id if key[1] == 1 else f"{result.id}#{key[1]}"
            cases[key] = FoldedCase([], result.case.group or own, result.weight)
        cases[key].results.append(result)
    return list(cases.values())


class Tally:
    """Collects one outcome a case into a `Rate`."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = defaultdict(int)
        self._kinds: dict[str, int] = defaultdict(int)
        self._groups: dict[str, float] = defaultdict(float)
        self._passed = 0.0
        self._values: list[float] = []
        self._weights: list[float] = []

    def add(self, case: FoldedCase, status: str, share: float | None) -> None:
        """Count the case under `status`. Without a share it stays out of the rate."""
        self._counts[status] += 1
        if share is not None:
            self._groups[case.group] += case.weight
            self._passed += case.weight * share

    def add_statuses(self, case: FoldedCase, statuses: Sequence[str]) -> None:
        passed = statuses.count("pass")
        scored = passed + statuses.count("fail")
        status = statuses[0] if len(statuses) == 1 else min(statuses, key=VERDICT_PRECEDENCE.index)
        self.add(case, status, passed / scored if scored else None)

    def add_verdicts(self, case: FoldedCase, verdicts: Sequence[Verdict]) -> None:
        statuses, values, kind = [], [], None
        for verdict in verdicts:
            statuses.append(status := own_status(verdict))
            if status in ("pass", "fail"):
                kind = kind or verdict.kind
                if verdict.value is not None:
                    values.append(verdict.value)
            elif verdict.kind == "judge":
                kind = kind or verdict.kind
        self.add_statuses(case, statuses)
        if kind:
            self._kinds[kind] += 1
        if values:
            self._values.append(sum(values) / len(values))
            self._weights.append(case.weight)

    def rate(self) -> Rate:
        figures: dict[str, float | None] = {}
        if self._groups:
            rate = min(self._passed / sum(self._groups.values()), 1.0)
            low, high = statistics.wilson(rate, statistics.effective_size(self._groups.values()))
            figures |= {"rate": rate, "low": low, "high": high}
        if self._values:
            figures |= {
                "mean": statistics.mean(self._values, self._weights),
                "minimum": min(self._values),
                "maximum": max(self._values),
                "deviation": statistics.deviation(self._values, self._weights),
            }
        counts = self._counts
        return Rate.model_validate(
            {
                "passed": counts["pass"],
                "failed": counts["fail"],
                "not_applicable": counts["not_applicable"],
                "blocked": counts["blocked"],
                "unscored": counts["unscored"] + counts["pending"],
                "kinds": self._kinds,
                **figures,
            }
        )
