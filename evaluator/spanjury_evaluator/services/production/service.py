"""The sampler at work: once, until it is stopped, or as a child of `spanjury serve`."""

import asyncio
import logging
import secrets
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store, open_store
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.domain.run import FullRun, now
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.settings.sampling import SamplingSettings
from spanjury_evaluator.metrics.judges.judge import Judge, open_judge
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.alerts import check_alerts, check_watched
from spanjury_evaluator.services.production.claim import Claim
from spanjury_evaluator.services.production.grading import Grader
from spanjury_evaluator.services.production.ledger import Sampled
from spanjury_evaluator.services.production.sampler import Sampler
from spanjury_evaluator.services.production.webhook import headline, post_alerts, resolved
from spanjury_evaluator.services.settings import load_settings
from spanjury_evaluator.system.children import child_process, serve_parent

RETRY_SECONDS = 60
MOST_PAUSE_SECONDS = 15

log = logging.getLogger(__name__)


class SampleRun(FullRun):
    """One pass, in the shape of a run. Its results are stored by session, and the pass is not."""

    cases: tuple[Sampled, ...] = ()
    skipped: int = 0  # of the unscored, those that the judge's budget left out
    waiting: int = 0  # chosen, but still active or still without their root


class Watch:
    """A sampler with its judge, alerts and webhook."""

    def __init__(self, store: Store, settings: Settings, judge: Judge | None) -> None:
        self._store, self._claim, self.judge = store, Claim(store), judge
        self.settings = sampling = settings.sampling or SamplingSettings()
        self._webhook = resolved(sampling.webhook) if sampling.webhook else None
        self.grader = Grader(store, settings, sampling, judge)
        check_watched(sampling, [metric.name for metric in self.grader.scorer.metrics])
        self._index = Index(store, settings)
        self.sampler = Sampler(self._index, sampling, self.grader)

    async def one_pass(self, scored: Callable[[list[Sampled]], None], again: bool = False) -> None:
        with self._claim.held():
            await self.sampler.sweep(scored, again)
            has_judge = self.judge is not None
            for alert in check_alerts(self._index, self.settings, now(), has_judge=has_judge):
                if alert.firing or alert.recovered_rate is not None:
                    log.info("%s", headline(alert, "fired" if alert.firing else "recovered"))
            if self._webhook:
                post_alerts(self._store, self._webhook, self.settings.dashboard_url)


@asynccontextmanager
async def _watch(store: Store, settings: Settings) -> AsyncIterator[Watch]:
    async with open_judge(settings.judge, settings.prices) as judge:
        yield Watch(store, settings, judge)


async def sample_once(store: Store, settings: Settings, *, again: bool = False) -> SampleRun:
    """With `again`, sessions that have a result are scored too."""
    began, results = now(), list[Sampled]()

    def keep(lot: list[Sampled]) -> None:
        for result in lot:
            results.append(result.model_copy(update={"position": len(results), "trace": None}))

    async with _watch(store, settings) as watch:
        await watch.one_pass(keep, again)
    return SampleRun(
        id=f"unsaved-{secrets.token_hex(3)}",
        kind="sample",
        status="done",
        created_at=began,
        agent=", ".join(sorted({result.sampling.agent for result in results})[:5]),
        scope="PRODUCTION",
        basis=watch.grader.scorer.basis,
        metrics={metric.name: metric.version for metric in watch.grader.scorer.metrics},
        judge=watch.judge.record() if watch.judge else None,
        planned=len(results),
        finished=len(results),
        summary=summarize(results, unlabelled=True),
        cases=tuple(results),
        skipped=sum(result.sampling.skipped for result in results),
        waiting=watch.sampler.waiting,
    )


async def keep_sampling(
    store: Store, settings: Settings, scored: Callable[[list[Sampled]], None] = lambda _: None
) -> None:
    """Bad settings raise at once. An outage of the store or the judge is waited out."""
    while True:
        async with _watch(store, settings) as watch:  # afresh: a judge that has stopped stays so
            pause = min(max(watch.settings.quiet_seconds / 2, 1), MOST_PAUSE_SECONDS)
            try:
                while True:
                    await watch.one_pass(scored)
                    await asyncio.sleep(pause)
            except UserError as error:
                log.warning("%s; trying again in %d s", error, RETRY_SECONDS)
        await asyncio.sleep(RETRY_SECONDS)


@contextmanager
def sampling(store: Store, settings: Settings) -> Iterator[str]:
    """Check the settings, and sample by them in a child process. Yields a description."""

    async def check() -> str:
        async with _watch(store, settings) as watch:
            scorer = f"judged by {watch.judge.record().model}" if watch.judge else "rules only"
            return f"{watch.settings.rate * 100:g}% of sessions, {scorer}"

    description = asyncio.run(check())
    with child_process("sampler", __name__, str(settings.file)):
        yield description


if __name__ == "__main__":
    with open_store() as opened:
        serve_parent("sampler")
        log.setLevel(logging.INFO)
        asyncio.run(keep_sampling(opened, load_settings(Path(sys.argv[1]))))
