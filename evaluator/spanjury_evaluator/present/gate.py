"""A gate's result as people read it, in the terminal and in pytest."""

from dataclasses import dataclass

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.analysis.gate import GateResult
from spanjury_evaluator.present.comparison import view_of


@dataclass(frozen=True)
class GateView:
    result: GateResult

    @property
    def tone(self) -> str:
        return {"passed": "pass", "failed": "fail"}.get(self.result.verdict, "inconclusive")

    @property
    def headline(self) -> Phrase:
        checks, failures = self.result.checks, self.result.failures
        counts = {"held": len(checks) - len(failures), "total": len(checks)}
        return {
            "passed": Phrase("The gate passed: {held} of {total} checks hold.", **counts),
            "failed": Phrase("The gate failed: {held} of {total} checks hold.", **counts),
            "inconclusive": Phrase(
                "The gate is inconclusive: {held} of {total} checks hold.", **counts
            ),
        }[self.result.verdict]

    @property
    def caveats(self) -> tuple[Phrase, ...]:
        return view_of(self.result.comparison).caveats if self.result.comparison else ()

    @property
    def culprits(self) -> list[str]:
        """Too few new failures to stop the gate are still worth a look."""
        result = self.result
        broke = result.comparison and result.comparison.broken
        return result.culprits if broke or not result.passed else []
