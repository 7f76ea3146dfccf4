"""What all the trials of a run share: one agent, its judge and its cassette."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.datasets.mock_files import Spec, parse_spec
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.metrics.judges.judge import open_judge
from spanjury_evaluator.replay.attempts import CasePlayer
from spanjury_evaluator.replay.connect import open_player, reach_agent
from spanjury_evaluator.replay.models.boundary import open_boundary
from spanjury_evaluator.replay.models.scoring import CassetteRecorder
from spanjury_evaluator.replay.observer import Observer
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.replay.proofs.failure import Failure
from spanjury_evaluator.replay.proofs.stand_ins import StandIns, find_stand_ins
from spanjury_evaluator.system.targets import is_url


@dataclass(frozen=True)
class Stage:
    player: CasePlayer
    observer: Observer
    scorer: Scorer
    prices: Prices
    stand_ins: StandIns
    own_mocks: dict[str, Spec]  # of the cases that are mocked, by id


@asynccontextmanager
async def open_stage(
    store: Store, plan: Plan, run: Run, failures: Sequence[Failure], others: Sequence[EvalTrace]
) -> AsyncIterator[Stage]:
    """`others` are further traces of the run, which show more of the agent's tools."""
    cases, is_remote = [each.result.case for each in failures], is_url(plan.setup.target or "")
    async with AsyncExitStack() as stack:
        # An HTTP agent whose model calls were not seen needs no model proxy.
        watching = not is_remote or any(each.calls for each in failures)
        boundary = stack.enter_context(open_boundary(plan, watching=watching))
        agent = stack.enter_context(reach_agent(store, plan, run.id, None, boundary))
        judge = problem = None
        if run.judge:  # trials are scored as the run was, and need no suggestion of a cause
            settings = plan.settings.judge.model_copy(update={"suggest": False})
            recorder = CassetteRecorder(boundary.cassette, "judge") if boundary.cassette else None
            judge = await stack.enter_async_context(
                open_judge(settings, plan.settings.prices, model=run.judge.model, recorder=recorder)
            )
        try:
            opening = open_player(agent, plan, cases, mocks_all=is_remote)
            player = await stack.enter_async_context(opening)
        except UserError as error:
            if not is_remote:
                raise
            problem = error.phrase  # it takes no mocks, which only matters if it has tools
            player = await stack.enter_async_context(open_player(agent, plan, cases))
        traces = [t for each in failures for t in (each.trace, each.passing) if t]
        yield Stage(
            player,
            Observer(store, plan, player),
            plan.scorer(judge),
            plan.settings.prices,
            await find_stand_ins(player, [*traces, *others], problem),
            {id: parse_spec(mocks) for id, mocks in player.mocks.items()},
        )
