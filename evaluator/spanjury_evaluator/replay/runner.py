"""Working through a run's pending results, and saving them as they finish."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from spanjury_collector.errors import UserError
from spanjury_evaluator.judges.judge import Judge, open_judge
from spanjury_evaluator.metrics.scoring import Scorer
from spanjury_evaluator.replay.agent import Agent
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.runs.aggregate import summarize
from spanjury_evaluator.runs.archive import Archive
from spanjury_evaluator.runs.model import CaseResult, FullRun, JudgeRecord, Run, RunStatus, now
from spanjury_evaluator.runs.results import finish

if TYPE_CHECKING:
    from spanjury_evaluator.replay.observer import Observer

Progress = Callable[[Run], None]

SAVE_SECONDS = 1.0
# Cases that the agent has answered may wait for their spans and their judge, up to this many.
BACKLOG = 500


class Runner:
    """`results` are by position. `agent` is None where every pending result has its trace."""

    def __init__(
        self,
        archive: Archive,
        plan: Plan,
        run: Run,
        results: list[CaseResult],
        agent: Agent | None,
        progress: Progress | None,
    ) -> None:
        self.archive, self.plan, self.run, self.results = archive, plan, run, results
        self.agent, self.progress = agent, progress
        self.stop = threading.Event()
        self._judge: Judge | None = None
        self._earlier_judge = run.judge  # what a resumed run has spent so far
        self._observer: Observer | None = None
        self._unsaved: dict[int, CaseResult] = {}
        self._next_summary = 0.0

    async def work(self) -> FullRun:
        """Faults in the set-up raise. Later ones stop the run, which can then be resumed."""
        settings = self.plan.settings
        async with AsyncExitStack() as stack:
            judging = open_judge(
                settings.judge, settings.prices, model=self.plan.request.judge_model
            )
            self._judge = await stack.enter_async_context(judging)
            scorer = self.plan.scorer(self._judge)
            self._observer = await self._open_observer(stack)
            self._begin(scorer)
            status, message = await self._supervise(scorer)
        waiting = {r.position: r for r in self.results if r.status == "pending" and r.trace}
        ending = {"status": status, "message": message, "worker": None}
        origin = None if status == "done" else self.run.origin  # exports need not show our paths
        self._save(waiting | self._unsaved, origin=origin, **ending)
        return FullRun(**dict(self.run), cases=tuple(self.results))

    async def _open_observer(self, stack: AsyncExitStack) -> "Observer | None":
        if self.agent is None:
            return None
        from spanjury_evaluator.replay.connect import open_player
        from spanjury_evaluator.replay.observer import Observer

        cases = [result.case for result in self.results if result.trace is None]
        opening = open_player(self.agent, self.plan, self.run.id, cases)
        return Observer(self.archive.store, self.plan, await stack.enter_async_context(opening))

    def _begin(self, scorer: Scorer) -> None:
        metrics = {metric.name: metric.version for metric in scorer.metrics}
        is_resumed = _count_finished(self.results) > 0
        same_judge = _model(self.run.judge) == _model(self._judge_record())
        if is_resumed and not (same_judge and self.run.metrics == metrics):
            raise UserError(f"run {self.run.id} began with another judge or other metrics")
        unsaved = {} if is_resumed else dict(enumerate(self.results))
        self._save(unsaved, basis=scorer.basis, metrics=metrics, status="running", message=None)

    async def _supervise(self, scorer: Scorer) -> tuple[RunStatus, str | None]:
        scoring = asyncio.create_task(self._score_pending(scorer))
        next_save = time.monotonic() + SAVE_SECONDS
        try:
            while not scoring.done() and not self.stop.is_set():
                await asyncio.wait([scoring], timeout=0.1)
                if self.progress:
                    finished = _count_finished(self.results)
                    self.progress(self.run.model_copy(update={"finished": finished}))
                if time.monotonic() >= next_save and not scoring.done():
                    await self._checkpoint()
                    next_save = time.monotonic() + SAVE_SECONDS
        finally:
            scoring.cancel()
            await asyncio.wait([scoring])
        if scoring.cancelled():
            return "cancelled", None
        if isinstance(faults := scoring.exception(), ExceptionGroup):
            if isinstance(faults.exceptions[0], UserError):
                return "stopped", str(faults.exceptions[0])
            raise faults.exceptions[0]
        return "done", None

    async def _checkpoint(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        await asyncio.to_thread(self._save, unsaved)
        if await asyncio.to_thread(self.archive.cancellations.get, self.run.id):
            self.stop.set()

    async def _score_pending(self, scorer: Scorer) -> None:
        room = asyncio.Semaphore(self.plan.limits.concurrency + BACKLOG)
        async with asyncio.TaskGroup() as group:
            for result in [result for result in self.results if result.status == "pending"]:
                await room.acquire()
                task = group.create_task(self._score(result, scorer))
                task.add_done_callback(lambda _: room.release())

    async def _score(self, result: CaseResult, scorer: Scorer) -> None:
        if (trace := result.trace) is None:
            assert self._observer
            result, trace = await self._observer.observe(result)
            if trace is result.trace:  # a resumed run then need not ask the agent again
                self.results[result.position] = result
        self._keep(await finish(result, trace, scorer, self.plan.settings.prices))

    def _keep(self, result: CaseResult) -> None:
        self.results[result.position] = self._unsaved[result.position] = result

    def _save(self, unsaved: dict[int, CaseResult], **changes: object) -> None:
        results = list(self.results)
        if "status" in changes or time.monotonic() >= self._next_summary:
            started = time.monotonic()
            changes["summary"] = summarize(results)
            # A long run's summary is slow, so it may take only a small share of the time.
            self._next_summary = started + 50 * (time.monotonic() - started)
        progress = {"finished": _count_finished(results), "judge": self._judge_record()}
        self.run = self.run.model_copy(update={**changes, **progress, "updated_at": now()})
        self.archive.save_results(self.run.id, list(unsaved.values()))
        self.archive.save(self.run)

    def _judge_record(self) -> JudgeRecord | None:
        return self._judge.record().after(self._earlier_judge) if self._judge else None


def _model(judge: JudgeRecord | None) -> str | None:
    return judge.model if judge else None


def _count_finished(results: Sequence[CaseResult]) -> int:
    return sum(result.status != "pending" for result in results)
