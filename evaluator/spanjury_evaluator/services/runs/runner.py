"""Working through a run's pending results, and saving them as they finish."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from spanjury_collector.errors import UserError
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.diagnosis.masking import masked
from spanjury_evaluator.diagnosis.scoring import Scorer
from spanjury_evaluator.domain.run import (
    CaseResult,
    FullRun,
    JudgeRecord,
    Playback,
    Run,
    RunStatus,
    now,
)
from spanjury_evaluator.llm.model import Model
from spanjury_evaluator.metrics.judges.judge import Judge, open_judge
from spanjury_evaluator.replay.models.boundary import Boundary, open_boundary
from spanjury_evaluator.replay.models.scoring import CassetteRecorder, score
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.storage.archive import Archive

if TYPE_CHECKING:
    from spanjury_evaluator.replay.connect import ReachedAgent
    from spanjury_evaluator.replay.observer import Observer

Function = Callable[..., Any]
Progress = Callable[[Run], None]

SAVE_SECONDS = 1.0
# Cases that the agent has answered may wait for their spans and their judge, up to this many.
BACKLOG = 500


class Runner:
    """`results` are by position. `function` is the agent, where it was given live."""

    def __init__(
        self,
        archive: Archive,
        plan: Plan,
        run: Run,
        results: list[CaseResult],
        function: Function | None,
        progress: Progress | None,
    ) -> None:
        self.archive, self.plan, self.run, self.results = archive, plan, run, results
        self.function, self.progress = function, progress
        self.stop = threading.Event()
        self._judge: Judge | None = None
        self._earlier_judge = run.judge  # what a resumed run has spent so far
        self._earlier_playback, self._earlier_user = run.playback, run.simulated_user
        self._users: Model | None = None
        self._boundary = Boundary(None)
        self._observer: Observer | None = None
        self._unsaved: dict[int, CaseResult] = {}
        self._next_summary = 0.0
        self._is_stored = self._is_set_up = False

    async def work(self) -> FullRun:
        """Faults in the set-up raise. Later ones stop the run, which can then be resumed."""
        settings = self.plan.settings
        async with AsyncExitStack() as stack:
            self._boundary = stack.enter_context(open_boundary(self.plan))
            cassette = self._boundary.cassette
            agent = self._reach_agent(stack)  # first, so that it loads while the judge does
            judging = open_judge(
                settings.judge,
                settings.prices,
                model=self.plan.request.judge_model,
                recorder=CassetteRecorder(cassette, "judge") if cassette else None,
            )
            self._judge = await stack.enter_async_context(judging)
            scorer = self.plan.scorer(self._judge)
            self._check_unchanged(scorer)
            working = asyncio.create_task(self._set_up_and_score(stack, agent, scorer))
            status, error = await self._supervise(working, scorer)
        message = str(error) if error else None
        if error and not self._is_set_up:
            if self._is_stored:
                self._save({}, status=status, message=message, worker=None)
            raise UserError(error.phrase)
        self._begin(scorer)
        waiting = {r.position: r for r in self.results if r.status == "pending" and r.trace}
        ending = {"status": status, "message": message, "worker": None}
        origin = None if status == "done" else self.run.origin  # exports need not show our paths
        self._save(waiting | self._unsaved, origin=origin, **ending)
        return FullRun(**dict(self.run), cases=tuple(map(_as_stored, self.results)))

    def _reach_agent(self, stack: AsyncExitStack) -> "ReachedAgent | None":
        if all(result.trace for result in self.results):
            return None
        from spanjury_evaluator.replay.connect import reach_agent

        reaching = reach_agent(
            self.archive.store, self.plan, self.run.id, self.function, self._boundary
        )
        return stack.enter_context(reaching)

    async def _set_up_and_score(
        self, stack: AsyncExitStack, agent: "ReachedAgent | None", scorer: Scorer
    ) -> None:
        if agent:
            from spanjury_evaluator.replay.connect import open_player
            from spanjury_evaluator.replay.observer import Observer

            cases = [result.case for result in self.results if result.trace is None]
            player = await stack.enter_async_context(open_player(agent, self.plan, cases))
            self._observer = Observer(self.archive.store, self.plan, player)
            self._users = player.users
        self._begin(scorer)
        self._is_set_up = True
        await self._score_pending(scorer)
        await self._contrast_failures()

    def _check_unchanged(self, scorer: Scorer) -> None:
        same_judge = _model(self.run.judge) == _model(self._judge_record())
        is_resumed = _count_finished(self.results) > 0
        if is_resumed and not (same_judge and self.run.metrics == _versions(scorer)):
            raise UserError("run {run} began with another judge or other metrics", run=self.run.id)

    def _begin(self, scorer: Scorer) -> None:
        """Store the run. One whose set-up fails at once is never stored."""
        if self._is_stored:
            return
        unsaved = {} if _count_finished(self.results) else dict(enumerate(self.results))
        metrics = _versions(scorer)
        self._save(unsaved, basis=scorer.basis, metrics=metrics, status="running", message=None)
        self._is_stored = True

    async def _supervise(
        self, working: asyncio.Task[None], scorer: Scorer
    ) -> tuple[RunStatus, UserError | None]:
        """A run whose agent is still loading also saves itself, and can be cancelled."""
        next_save = time.monotonic() + SAVE_SECONDS
        try:
            while not working.done() and not self.stop.is_set():
                await asyncio.wait([working], timeout=0.1)
                if self.progress and self._is_set_up:
                    finished = _count_finished(self.results)
                    self.progress(self.run.model_copy(update={"finished": finished}))
                if time.monotonic() >= next_save and not working.done():
                    self._begin(scorer)
                    await self._checkpoint()
                    next_save = time.monotonic() + SAVE_SECONDS
        finally:
            working.cancel()
            await asyncio.wait([working])
        if working.cancelled():
            return "cancelled", None
        if (error := working.exception()) is None:
            return "done", None
        if isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, UserError):
            return "stopped", error
        raise error

    async def _checkpoint(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        if self._boundary.cassette:
            await asyncio.to_thread(self._boundary.cassette.save_now_and_then)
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
        if result.trace is None:
            assert self._observer
            # Kept before it is scored, so that a resumed run need not ask the agent again.
            result = self.results[result.position] = await self._observer.observe(result)
        prices, is_replay = self.plan.settings.prices, self.run.kind == "replay"
        self._keep(await score(self._boundary, result, scorer, prices, is_replay=is_replay))

    async def _contrast_failures(self) -> None:
        if not any(result.status == "fail" for result in self.results):
            return
        from spanjury_evaluator.services.runs.contrasting import contrast_failures

        gate = self.plan.settings.gate
        found = contrast_failures(
            self.archive.store, self.run, self.results, gate.baseline if gate else None
        )
        # In a thread, so that a long run keeps saving itself and can be cancelled.
        for result in await asyncio.to_thread(list, found):
            self._keep(result)

    def _keep(self, result: CaseResult) -> None:
        self.results[result.position] = self._unsaved[result.position] = result

    def _save(self, unsaved: dict[int, CaseResult], **changes: object) -> None:
        results = list(self.results)
        if "status" in changes or time.monotonic() >= self._next_summary:
            started = time.monotonic()
            changes["summary"] = summarize(list(map(_without_old_verdicts, results)))
            # A long run's summary is slow, so it may take only a small share of the time.
            self._next_summary = started + 50 * (time.monotonic() - started)
        progress = {"finished": _count_finished(results), "judge": self._judge_record()}
        changes["playback"] = self._playback()
        if self._users:
            changes["simulated_user"] = self._users.record().after(self._earlier_user)
        self.run = self.run.model_copy(update={**changes, **progress, "updated_at": now()})
        self.archive.save_results(self.run.id, list(map(_without_old_verdicts, unsaved.values())))
        self.archive.save(self.run)

    def _playback(self) -> Playback | None:
        earlier, counts = self._earlier_playback, self._boundary.totals
        if (cassette := self._boundary.cassette) is None:
            return earlier
        so_far = {
            name: counts[name] + getattr(earlier, name, 0)
            for name in ("replayed", "recorded", "missed")
        }
        return Playback(cassette=cassette.path.name, recording=cassette.recording, **so_far)

    def _judge_record(self) -> JudgeRecord | None:
        return self._judge.record().after(self._earlier_judge) if self._judge else None


def _as_stored(result: CaseResult) -> CaseResult:
    return masked(_without_old_verdicts(result)) if result.status == "pending" else result


def _without_old_verdicts(result: CaseResult) -> CaseResult:
    """A result that waits to be scored again brings its verdicts, which are not this run's."""
    is_waiting = result.status == "pending" and result.verdicts
    return result.model_copy(update={"verdicts": {}}) if is_waiting else result


def _versions(scorer: Scorer) -> dict[str, int]:
    return {metric.name: metric.version for metric in scorer.metrics}


def _model(judge: JudgeRecord | None) -> str | None:
    return judge.model if judge else None


def _count_finished(results: Sequence[CaseResult]) -> int:
    return sum(result.status != "pending" for result in results)
