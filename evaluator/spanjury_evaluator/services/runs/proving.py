"""Proving the causes of a run's failures by replay, and storing what that shows with the run."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.analysis.issues import issue_of
from spanjury_evaluator.diagnosis.masking import masked, with_secrets
from spanjury_evaluator.domain.proof import MOST_TRIALS
from spanjury_evaluator.domain.request import parse_request
from spanjury_evaluator.domain.run import CaseResult, Run, now
from spanjury_evaluator.metrics.judges.judge import all_of
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.replay.proofs.experiments import CONTROLS, Prover
from spanjury_evaluator.replay.proofs.failure import Failure
from spanjury_evaluator.replay.proofs.stage import open_stage
from spanjury_evaluator.replay.proofs.suspects import Suspect, supplied, suspects
from spanjury_evaluator.replay.proofs.trials import Replay
from spanjury_evaluator.services.history import History
from spanjury_evaluator.services.runs.contrasting import passing_plays
from spanjury_evaluator.services.runs.lock import StillRunning, locked
from spanjury_evaluator.services.runs.planning import resolve
from spanjury_evaluator.services.runs.tasks import settings_of

# Of the run's other results, whose tools' answers a trial may borrow.
MOST_LENDERS = 100
USUAL_TRIALS = 5  # corrected and control, for a cause that is plainly right


@dataclass(frozen=True)
class ProofRequest:
    run: str = "latest"
    cases: Sequence[str] = ()  # by default, one of each issue
    trials: int | None = None  # the most, of each kind
    real_tools: bool = False
    cassette: Path | None = None
    record: bool = False
    value: str | None = None  # the right one for the cause's step, or for `step`
    step: str | None = None


@dataclass(frozen=True)
class Proving:
    """The proofs that a request asks for. No agent has been called yet."""

    history: History
    request: ProofRequest
    run: Run
    plan: Plan
    results: list[CaseResult]  # all the run's, without their traces
    cases: list[tuple[Failure, list[Suspect]]]

    @property
    def model_calls(self) -> tuple[int, int]:
        """About how many the agent will make, and about how many if every trial is needed."""
        usual = most = 0
        limit = self.request.trials or MOST_TRIALS
        for failure, found in self.cases:
            testable = [each for each in found if each.is_testable]
            live = [
                max(len(failure.calls) - each.correction.start, bool(failure.calls))
                for each in testable or found[:1]
            ]
            usual += live[0] * min(USUAL_TRIALS if testable else CONTROLS, 2 * limit)
            most += sum(live) * 2 * limit
        return usual, most

    def carry_out(self, progress: Callable[[int, int], None] | None = None) -> list[CaseResult]:
        """Each proof is stored as it is made, so Ctrl-C loses only those under way."""
        proved: list[CaseResult] = []

        def keep(result: CaseResult) -> CaseResult:
            self.history.save_results(self.run.id, [result := masked(result)])
            proved.append(result)
            if progress:
                progress(len(proved), len(self.cases))
            return result

        with locked(self.run.id):
            try:
                return asyncio.run(self._prove(keep)) if self.cases else []
            finally:
                if proved:
                    self._summarize()

    async def _prove(self, keep: Callable[[CaseResult], CaseResult]) -> list[CaseResult]:
        # A mock's answer holds only in its own case.
        real = [each.position for each in self.results if not each.case.mocked]
        lenders = self.history.at(self.run.id, real[:MOST_LENDERS]).values()

        async def prove(failure: Failure, found: list[Suspect]) -> CaseResult:
            arguments = failure.result.case.arguments  # such as the signed-in user
            alike = [r.trace for r in lenders if r.trace and r.case.arguments == arguments]
            replay = Replay(stage, failure, alike, real_tools=self.request.real_tools)
            return keep(await Prover(replay, self.request.trials).prove(found))

        failures, traces = [f for f, _ in self.cases], [r.trace for r in lenders if r.trace]
        async with open_stage(self.history.store, self.plan, self.run, failures, traces) as stage:
            return await all_of(prove(*each) for each in self.cases)

    def _summarize(self) -> None:
        """A run keeps its totals when `spanjury delete` has taken some of its results."""
        run, results = self.history.get(self.run.id) or self.run, self.history.results(self.run.id)
        summary = summarize(results)
        if len(results) < run.planned:
            summary = run.summary.model_copy(update={"issues": summary.issues})
        self.history.save(run.model_copy(update={"summary": summary, "updated_at": now()}))


def plan_proofs(store: Store, request: ProofRequest) -> Proving:
    history = History(store)
    run = history.find(request.run)
    if run.kind != "replay":
        raise UserError(
            "run {run} scored stored sessions, so it has no agent to play again; `spanjury ask` "
            "asks the model one of their prompts again",
            run=run.id,
        )
    if run.status == "running":
        raise StillRunning(run.id)
    if request.step and request.value is None:
        raise UserError("--step needs --value")
    options = {
        "cassette": request.cassette and request.cassette.absolute(),
        "record": request.record,
    }
    settings = settings_of(run)
    folder = run.origin.folder if run.origin and run.origin.folder.is_dir() else None
    plan = resolve(parse_request(run.settings.get("request", {}) | options), settings, cwd=folder)
    results = history.results(run.id)
    plan = replace(plan, cases=tuple(each.case for each in results))
    chosen = history.at(run.id, [each.position for each in _choose(run, results, request.cases)])
    if request.value is not None and len(chosen) != 1:
        raise UserError("--value is for one case: name it with --case")
    failed = [r for r in _with_secrets(list(chosen.values()), plan) if r.trace and r.trace.turns]
    gate = settings.gate
    passes = passing_plays(store, run, results, failed, gate.baseline if gate else None)
    passing = {result.position: passed.trace for result, passed, _ in passes}
    failures = [Failure(r, r.trace, passing.get(r.position)) for r in failed if r.trace]
    cases = [
        (f, suspects(f) if request.value is None else [supplied(f, request.value, request.step)])
        for f in failures
    ]
    return Proving(history, request, run, plan, results, cases)


def _choose(run: Run, results: list[CaseResult], ids: Sequence[str]) -> list[CaseResult]:
    """The first failed play of each case that is named, or else of each issue's first case."""
    failed = [each for each in results if each.status == "fail" and each.cause]
    first = {each.id: each for each in reversed(failed)}
    for id in ids:
        if id not in first:
            if all(each.id != id for each in results):
                raise UserError("run {run} has no case {id!r}", run=run.id, id=id)
            raise UserError("case {id!r} did not fail in run {run}", run=run.id, id=id)
    if ids:
        return [first[id] for id in ids]
    examples = {(issue.examples[0], issue.id) for issue in run.summary.issues}
    return list({r.id: r for r in reversed(failed) if (r.id, issue_of(r)) in examples}.values())


def _with_secrets(results: list[CaseResult], plan: Plan) -> list[CaseResult]:
    """A case's credentials are not stored, so they are read from its file again."""
    pending = [each.model_copy(update={"status": "pending"}) for each in results]
    restored = with_secrets(pending, [plan.find(path) for path in plan.datasets])
    return [each.model_copy(update={"status": "fail"}) for each in restored]
