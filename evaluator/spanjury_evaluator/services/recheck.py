"""The recheck: a gate plays the cases that fell again, to tell a regression from noise."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.analysis.compare import NothingInCommon, compare
from spanjury_evaluator.analysis.figures import PASS_RATE
from spanjury_evaluator.analysis.gate import GateResult, gate
from spanjury_evaluator.analysis.outcomes import RunOutcomes, outcomes_of
from spanjury_evaluator.analysis.pairing import pair
from spanjury_evaluator.analysis.steadiness import Steadiness
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult, FullRun, Plays, Recheck, Run
from spanjury_evaluator.domain.settings.gate import GateSettings
from spanjury_evaluator.services.comparing import load_baseline
from spanjury_evaluator.storage.archive import Archive

if TYPE_CHECKING:
    from spanjury_evaluator.replay.plan import Plan
    from spanjury_evaluator.services.runs.runner import Progress

Function = Callable[..., Any]
# Plays the cases at these positions of the run, and returns their results in the same order.
Play = Callable[[Sequence[int]], FullRun]


@dataclass(frozen=True)
class LiveAgent:
    """What it takes to play a run's cases again."""

    plan: "Plan"
    function: Function | None = None
    progress: "Progress | None" = None


live_agents: dict[str, LiveAgent] = {}  # by run id, for the pytest fixture


def remember(run: FullRun, plan: "Plan", function: Function | None) -> None:
    """Keep the way to a run's agent for as long as the caller holds the run."""
    live_agents[run.id] = LiveAgent(plan, function)
    weakref.finalize(run, live_agents.pop, run.id, None)


def gate_with_recheck(
    archive: Archive, run: FullRun, settings: GateSettings, folder: Path, agent: LiveAgent | None
) -> tuple[FullRun, GateResult]:
    """Gate a run, after any recheck that it needs. The recheck is stored with the run."""
    base, new = load_baseline(archive, run, settings, folder), outcomes_of(run)
    result = gate(new, settings, base)  # settings that cannot work fail before anything is spent
    if base is None or agent is None or run.kind != "replay" or run.status != "done":
        return run, result
    for recheck in rechecks(base, new, settings, _player(archive.store, run, agent)):
        run = run.model_copy(update={"recheck": recheck})
        archive.save(run)
    return run, gate(new.with_recheck(run.recheck), settings, base) if run.recheck else result


def _player(store: Store, run: FullRun, agent: LiveAgent) -> Play:
    from spanjury_evaluator.services.runs.tasks import execute_plan

    plan = agent.plan
    # A cached verdict would repeat a judge's slip on every play, and make it look steady.
    judge = plan.settings.judge.model_copy(update={"cache": False, "suggest": False})
    once = replace(
        plan,
        request=plan.request.model_copy(update={"repeats": 1}),
        settings=plan.settings.model_copy(update={"judge": judge}),
    )

    def report(plays: Run) -> None:
        if agent.progress:
            agent.progress(plays.model_copy(update={"id": f"{run.id}, recheck"}))

    def play(positions: Sequence[int]) -> FullRun:
        chosen = replace(once, cases=_as_written(run, plan, positions))
        return execute_plan(store, chosen, report, agent.function, archive=_Unsaved(store))

    return play


def _as_written(run: FullRun, plan: "Plan", positions: Sequence[int]) -> tuple[Case, ...]:
    """The cases at these positions. A result's own case will not do, because it is masked."""
    if plan.cases:
        return tuple(plan.cases[position % len(plan.cases)] for position in positions)
    from spanjury_evaluator.diagnosis.masking import with_secrets  # the run was resumed

    pending = [run.cases[at].model_copy(update={"status": "pending"}) for at in positions]
    datasets = [plan.find(path) for path in plan.datasets]
    return tuple(result.case for result in with_secrets(pending, datasets))


def rechecks(
    base: RunOutcomes, new: RunOutcomes, settings: GateSettings, play: Play
) -> Iterator[Recheck]:
    """The evidence so far, before the first round and after each.

    The first is empty, so that a recheck that is killed leaves the run inconclusive.
    """
    if not _is_needed(base, new, settings):
        return
    pairing, recheck = pair(base, new), Recheck(base_id=base.run.id)
    yield recheck
    while not recheck.stopped:
        positions = Steadiness(pairing, base.run.recheck, recheck).next_plays()
        if not positions:
            return
        try:
            recheck = _with_round(recheck, positions, play(positions))
        except UserError as error:
            recheck = recheck.model_copy(update={"stopped": str(error)})
        yield recheck


def _is_needed(base: RunOutcomes, new: RunOutcomes, settings: GateSettings) -> bool:
    """Whether cases fell, in a way that the gate minds and has not proved yet."""
    if PASS_RATE in settings.ignore:
        return False
    try:
        comparison = compare(base, new.with_recheck(None), settings.tolerance)
    except NothingInCommon:
        return False
    rate = comparison.pass_rate
    is_open = rate.outcome != "worse" and not settings.tolerance.accepts(rate.change)
    return is_open and (comparison.broken > 0 or comparison.inconclusive)


def _with_round(recheck: Recheck, positions: Sequence[int], played: FullRun) -> Recheck:
    plays = defaultdict(Plays, recheck.plays)
    for position, result in zip(positions, played.cases, strict=True):
        plays[position] += Plays.of([result.status])
    spent = [usd for usd in (recheck.spend_usd, played.summary.spend_usd) if usd is not None]
    user = played.simulated_user
    return Recheck(
        base_id=recheck.base_id,
        plays=plays,
        spend_usd=sum(spent) if spent else None,
        model_calls=recheck.model_calls + played.summary.model_calls,
        unpriced_calls=recheck.unpriced_calls + played.summary.unpriced_calls,
        judge=played.judge.after(recheck.judge) if played.judge else recheck.judge,
        simulated_user=user.after(recheck.simulated_user) if user else recheck.simulated_user,
        stopped=None if played.status == "done" else played.message or played.status,
    )


class _Unsaved(Archive):
    """The extra plays belong to the run that they check, so they are not stored as a run."""

    def save(self, run: Run) -> None:
        pass

    def save_results(self, run_id: str, results: Sequence[CaseResult]) -> None:
        pass
