"""Proving the causes of a run's failures by replay, and storing what that shows with the run."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.analysis.issues import issue_of
from spanjury_evaluator.datasets.mock_files import parse_spec
from spanjury_evaluator.diagnosis.masking import masked, with_secrets
from spanjury_evaluator.domain.proof import MOST_TRIALS
from spanjury_evaluator.domain.request import parse_request
from spanjury_evaluator.domain.run import CaseResult, Run, now
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.metrics.judges.judge import all_of, open_judge
from spanjury_evaluator.replay.attempts import CasePlayer
from spanjury_evaluator.replay.connect import ReachedAgent, open_player, reach_agent
from spanjury_evaluator.replay.models.boundary import open_boundary
from spanjury_evaluator.replay.models.scoring import CassetteRecorder
from spanjury_evaluator.replay.observer import Observer
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.replay.proofs.experiments import CONTROLS, Prover
from spanjury_evaluator.replay.proofs.failure import Failure
from spanjury_evaluator.replay.proofs.suspects import Suspect, supplied, suspects
from spanjury_evaluator.replay.proofs.tools import StandIns, find_stand_ins, tools_of
from spanjury_evaluator.replay.proofs.trials import Replay, Stage
from spanjury_evaluator.services.history import History
from spanjury_evaluator.services.runs.contrasting import passing_plays
from spanjury_evaluator.services.runs.lock import locked
from spanjury_evaluator.services.runs.planning import resolve
from spanjury_evaluator.services.runs.tasks import settings_of
from spanjury_evaluator.system.targets import is_url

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
                    summary = summarize(self.history.results(self.run.id))
                    run = self.history.get(self.run.id) or self.run
                    self.history.save(
                        run.model_copy(update={"summary": summary, "updated_at": now()})
                    )

    async def _prove(self, keep: Callable[[CaseResult], CaseResult]) -> list[CaseResult]:
        plan, store = self.plan, self.history.store
        async with AsyncExitStack() as stack:
            boundary = stack.enter_context(open_boundary(plan, watching=True))
            # An HTTP agent that made no model call needs no proxy.
            boundary.is_watching = any(failure.calls for failure, _ in self.cases) or not is_url(
                plan.setup.target or ""
            )
            agent = stack.enter_context(reach_agent(store, plan, self.run.id, None, boundary))
            judging = open_judge(
                plan.settings.judge.model_copy(update={"suggest": False}),
                plan.settings.prices,
                model=self.run.judge.model if self.run.judge else None,
                recorder=CassetteRecorder(boundary.cassette, "judge")
                if boundary.cassette
                else None,
            )
            judge = await stack.enter_async_context(judging) if self.run.judge else None
            lenders = self._lenders()
            player, stand_ins = await self._open_player(stack, agent, lenders)
            observer, prices = Observer(store, plan, player), plan.settings.prices
            stage = Stage(
                player, observer, plan.scorer(judge), prices, stand_ins, self.request.real_tools
            )
            own = {id: parse_spec(mocks) for id, mocks in player.mocks.items()}

            async def prove(failure: Failure, found: list[Suspect]) -> CaseResult:
                case = failure.result.case
                others = [
                    r.trace for r in lenders if r.trace and r.case.arguments == case.arguments
                ]
                mocks = own.get(case.id, {}) if case.mocked else None
                prover = Prover(Replay(stage, failure, mocks, others), self.request.trials)
                return keep(await prover.prove(found))

            return await all_of(prove(*each) for each in self.cases)

    def _lenders(self) -> list[CaseResult]:
        """A mock's answer holds only in its own case."""
        real = [each.position for each in self.results if not each.case.mocked]
        return list(self.history.at(self.run.id, real[:MOST_LENDERS]).values())

    async def _open_player(
        self, stack: AsyncExitStack, agent: ReachedAgent, lenders: list[CaseResult]
    ) -> tuple[CasePlayer, StandIns]:
        failures = [failure for failure, _ in self.cases]
        cases, tools = [f.result.case for f in failures], set().union(*map(tools_of, failures))
        is_remote = agent.url is not None
        try:
            opening = open_player(agent, self.plan, cases, mocks_all=is_remote and bool(tools))
            player = await stack.enter_async_context(opening)
        except UserError as error:
            if not is_remote or (self.request.real_tools and any(case.mocked for case in cases)):
                raise
            player = await stack.enter_async_context(open_player(agent, self.plan, []))
            return player, StandIns(problem=error.phrase)
        traces: list[EvalTrace] = [f.trace for f in failures] + [
            r.trace for r in lenders if r.trace
        ]
        return player, await find_stand_ins(player, traces, tools)


def plan_proofs(store: Store, request: ProofRequest) -> Proving:
    history = History(store)
    run = history.find(request.run)
    if run.kind != "replay":
        raise UserError(
            "run {run} scored stored sessions, so it has no agent to play again; `spanjury ask` "
            "asks the model one of their prompts again",
            run=run.id,
        )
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
