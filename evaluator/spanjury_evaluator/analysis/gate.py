"""Whether a run may ship: complete, within its thresholds, and not worse than its baseline."""

from collections.abc import Iterator
from typing import Literal

from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.changes import Change
from spanjury_evaluator.analysis.compare import Comparison, NothingInCommon, compare
from spanjury_evaluator.analysis.figures import LATENCY_NAMES, PASS_RATE, check_name, figures
from spanjury_evaluator.analysis.outcomes import RunOutcomes, outcomes_of
from spanjury_evaluator.analysis.wording import culprit, describe_change
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import FullRun, Run
from spanjury_evaluator.domain.settings.gate import GateSettings
from spanjury_evaluator.domain.summary import CauseCount, Summary
from spanjury_evaluator.domain.units import show


class Check(Record):
    kind: Literal["evidence", "threshold", "not_worse"]
    name: str
    passed: bool
    message: str
    inconclusive: bool = False  # it did not pass, and yet no regression was shown


class GateResult(Record):
    passed: bool
    run_id: str
    checks: tuple[Check, ...]
    causes: tuple[CauseCount, ...]  # of all the run's failures, new or not
    comparison: Comparison | None

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def verdict(self) -> Literal["passed", "failed", "inconclusive"]:
        if self.passed:
            return "passed"
        return "inconclusive" if all(check.inconclusive for check in self.failures) else "failed"

    @property
    def worth_showing(self) -> list[Check]:
        """All but the many metrics that are merely not worse."""
        return [
            c for c in self.checks if not c.passed or c.kind != "not_worse" or c.name == PASS_RATE
        ]

    @property
    def culprits(self) -> list[str]:
        """A line for each module that broke cases: newly, where there is a baseline."""
        found = [(c.module, c.cases, c.example_id, c.evidence) for c in self.causes]
        if self.comparison and self.comparison.newly_failing:
            found, any_confirmed = [], self.comparison.confirmed > 0
            for module, flips in self.comparison.newly_failing.items():
                # Beside a proved regression, a case that passed again is only a distraction.
                steady = [f for f in flips if not (any_confirmed and f.again and f.again.passed)]
                if steady:
                    found.append((module, len(steady), steady[0].id, steady[0].explanation))
        return [culprit(*each) for each in found]


def gate(
    run: FullRun | RunOutcomes,
    settings: GateSettings,
    baseline: FullRun | RunOutcomes | None = None,
) -> GateResult:
    new = outcomes_of(run)
    if baseline is None and not settings.min and not settings.max:
        raise UserError("the gate has nothing to check: give it a baseline, or `min` or `max`")
    if baseline is None and settings.max_newly_failing is not None:
        raise UserError("gate.max_newly_failing needs a baseline")
    checks = [*_completeness(new.run, settings), *_thresholds(new.run, settings)]
    comparison = None
    if baseline is not None:
        base = outcomes_of(baseline)
        for name in settings.ignore:
            check_name(name, base.run.summary, new.run.summary)
        try:
            comparison = compare(base, new, settings.tolerance)
        except NothingInCommon as error:
            checks.append(Check(kind="evidence", name="paired", passed=False, message=str(error)))
        else:
            checks += _against_baseline(comparison, settings)
    return GateResult(
        passed=all(check.passed for check in checks),
        run_id=new.run.id,
        checks=tuple(checks),
        causes=new.run.summary.causes,
        comparison=comparison,
    )


def _completeness(run: Run, settings: GateSettings) -> Iterator[Check]:
    summary = run.summary
    yield Check(
        kind="evidence",
        name="finished",
        passed=run.status == "done" and not summary.cancelled,
        message=f"the run is {run.status}, with {run.finished} of {run.planned} results",
    )
    scored = summary.passed + summary.failed
    message = f"{scored} of {summary.total} cases were scored"
    if summary.unscored > settings.max_unscored:
        message += f"; {summary.unscored} unscored, and max_unscored is {settings.max_unscored}"
    passed = scored > 0 and summary.unscored <= settings.max_unscored
    yield Check(kind="evidence", name="scored", passed=passed, message=message)


def _thresholds(run: Run, settings: GateSettings) -> Iterator[Check]:
    summary = run.summary
    for bound, limits in (("min", settings.min), ("max", settings.max)):
        for name, limit in limits.items():
            check_name(name, summary)
            passed, message = _threshold(summary, name, limit, at_least=bound == "min")
            if run.is_replayed and (figure := name.partition(".")[0]) in LATENCY_NAMES:
                if figure in settings.ignore or name in settings.ignore:
                    continue
                passed = False
                message = "a replay has no live times; gate a live run, or list this under `ignore`"
            yield Check(kind="threshold", name=f"{bound} {name}", passed=passed, message=message)


def _threshold(summary: Summary, name: str, limit: float, *, at_least: bool) -> tuple[bool, str]:
    figure = figures(summary).get(name)
    if figure is None:
        return False, "this run has no value for it"
    if figure.unit == "share" and not 0 <= limit <= 1:
        raise UserError(
            "gate: {name} is a share from 0 to 1, so {limit:g} cannot be its limit",
            name=name,
            limit=limit,
        )

    def holds(value: float) -> bool:
        slack = abs(limit) * 1e-9
        return value >= limit - slack if at_least else value <= limit + slack

    side = "at least" if at_least else "at most"
    message = f"{show(figure.value, figure.unit)}, and must be {side} {show(limit, figure.unit)}"
    if figure.unit == "usd" and summary.unpriced_calls:
        unpriced = f"{summary.unpriced_calls} of {summary.model_calls} calls unpriced"
        return False, f"{message}; {unpriced}"
    rate = (summary.modules | summary.metrics).get(name.removesuffix(".mean"))
    if rate is None or not rate.unscored or not holds(figure.value):
        return holds(figure.value), message
    # The limit must hold however the unscored cases would have turned out.
    worst = figure.value * rate.scored + (0 if at_least else rate.unscored)
    worst /= rate.scored + rate.unscored
    unknown = f"{rate.unscored} unscored cases could make it {show(worst, figure.unit)}"
    return holds(worst), f"{message}; {unknown}"


def _against_baseline(comparison: Comparison, settings: GateSettings) -> Iterator[Check]:
    shared, total = comparison.pass_rate.cases, comparison.base_cases
    enough = shared + settings.max_unscored >= total * (1 - settings.tolerance.scored) - 1e-9
    yield Check(
        kind="evidence",
        name="paired",
        passed=shared > 0 and enough,
        message=f"{shared} of the baseline's {total} cases were scored in both runs",
    )
    for change in comparison.changes:
        if change.name not in settings.ignore and _is_checked(change):
            is_open = change.outcome == "inconclusive" and not change.regression
            yield Check(
                kind="not_worse",
                name=change.name,
                passed=not change.regression and not is_open,
                message=describe_change(change),
                inconclusive=is_open,
            )
    if (most := settings.max_newly_failing) is not None:
        yield Check(
            kind="not_worse",
            name="newly_failing",
            passed=comparison.broken <= most,
            message=f"{comparison.broken} newly failing, and max_newly_failing is {most}",
        )


def _is_checked(change: Change) -> bool:
    return change.regression or (change.decides and change.cases > 0)
