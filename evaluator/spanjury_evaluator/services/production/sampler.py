"""A sampling pass: score the chosen sessions that have gone quiet since the last one."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from spanjury_collector.errors import UserError
from spanjury_evaluator.domain.settings.sampling import SamplingSettings
from spanjury_evaluator.domain.settings.traces import TraceRules
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.services.index import Index
from spanjury_evaluator.services.production.choosing import Candidate, Pass, candidates, draw
from spanjury_evaluator.services.production.grading import Chosen, Grader
from spanjury_evaluator.services.production.ledger import (
    Sampled,
    Sampling,
    read_results,
    save_results,
    withdraw_results,
)
from spanjury_evaluator.services.production.scoring import updated
from spanjury_evaluator.storage.records import RecordStore

SESSIONS_A_BATCH = 500
PATIENCE_MS = 3_600_000  # for a missing root; then the session is unscored, until it does come

Scored = Callable[[list[Sampled]], None]

log = logging.getLogger(__name__)


class Sampler:
    """Hold a `Claim` around each pass."""

    def __init__(self, index: Index, settings: SamplingSettings, grader: Grader) -> None:
        self._index, self._store = index, index.store
        self._settings, self._grader = settings, grader
        self._passes = RecordStore(self._store, "cursor", Pass)
        self._key = _fingerprint(settings, index.settings.traces)
        self._redone: set[str] | None = None  # a set in a pass that scores again
        self.waiting = 0  # chosen sessions that are still active, or still lack their root

    async def sweep(self, scored: Scored, again: bool = False) -> None:
        """One pass. `scored` gets each lot of new results once it is stored."""
        self._redone, self.waiting = set() if again else None, 0
        began = self._index.now_ms()
        fingerprint = self._index.catch_up()
        quiet = began - round(self._settings.quiet_seconds * 1000)
        this = Pass(began=began, quiet=quiet, overdue=min(quiet, began - PATIENCE_MS))
        last = (not again and self._passes.get(self._key)) or Pass()
        has_news = False
        for found in candidates(self._store, fingerprint, self._settings, last):
            due = [
                each
                for each in found
                if each.withdrawn
                or each.received_ms <= (this.quiet if each.complete else this.overdue)
            ]
            self.waiting += len(found) - len(due)
            has_news |= bool(found)
            for start in range(0, len(due), SESSIONS_A_BATCH):
                await self._visit(due[start : start + SESSIONS_A_BATCH], scored)
        if has_news or began - last.began > PATIENCE_MS:
            self._passes.put({self._key: this})

    async def _visit(self, batch: Sequence[Candidate], scored: Scored) -> None:
        try:
            await self._settle(batch, scored)
        except UserError:
            raise
        except Exception:  # one session that breaks our code must not stop all that follow
            if len(batch) == 1:
                log.exception("session %r could not be scored", batch[0].id)
                return
            await self._visit(batch[: len(batch) // 2], scored)
            await self._visit(batch[len(batch) // 2 :], scored)

    async def _settle(self, batch: Sequence[Candidate], scored: Scored) -> None:
        earlier = read_results(self._store, [each.id for each in batch])
        withdraw_results(
            self._store, [earlier[c.id] for c in batch if c.withdrawn and c.id in earlier]
        )
        redo = self._to_redo(earlier)
        wanted = {
            each.id: each
            for each in batch
            if not each.withdrawn and (each.id in redo or self._matters(each, earlier.get(each.id)))
        }
        for traces in self._index.read(list(wanted)):
            chosen: list[Chosen] = []
            amended = []
            for trace in traces:
                old = earlier.get(id := trace.session_id)
                if not trace.turns or (old and not trace.complete):
                    continue
                sampling = self._sampling(trace, wanted[id], old)
                if old and id not in redo and _covers(old, trace):
                    amended.append(await self._amend(old, trace, sampling))
                else:
                    chosen.append((trace, sampling))
            save_results(self._store, amended, earlier)
            async for results in self._grader.grade(chosen):
                # A spent budget must not cost a session the result that it had.
                results = [new for new in results if not (new.sampling.skipped and new.id in redo)]
                save_results(self._store, results, earlier)
                if self._redone is not None:
                    self._redone.update(result.id for result in results)
                scored(results)

    def _to_redo(self, earlier: Mapping[str, Sampled]) -> set[str]:
        """Rules alone never replace a judge's result."""
        if self._redone is None:
            return set()
        has_judge = self._grader.scorer.basis == "judge"
        open_ = {id for id, old in earlier.items() if has_judge or not old.sampling.judge}
        return open_ - self._redone

    def _matters(self, session: Candidate, old: Sampled | None) -> bool:
        rule = self._settings.rule(session.agent)
        reasons = session.reasons(rule)
        if old is None:
            return bool(reasons or draw(session.id) < rule.rate)
        known = old.sampling
        is_likelier = rule.rate > known.rate or not set(reasons) <= set(known.taken_for)
        return is_likelier or session.records != known.records

    def _sampling(self, trace: EvalTrace, session: Candidate, old: Sampled | None) -> Sampling:
        rule = self._settings.rule(session.agent)
        rate = max(rule.rate, old.sampling.rate if old else 0)
        reasons = {*session.reasons(rule), *(old.sampling.taken_for if old else ())}
        at = min(trace.turns[-1].start_ns // 10**6, session.received_ms)  # a clock may run ahead
        return Sampling(
            agent=session.agent,
            at=datetime.fromtimestamp(at / 1000, UTC),
            records=session.records,
            complete=trace.complete,
            rate=rate,
            drawn=draw(session.id) < rate,
            taken_for=tuple(sorted(reasons)),
        )

    async def _amend(self, old: Sampled, trace: EvalTrace, sampling: Sampling) -> Sampled:
        """No new turn, but a late rating or span, or a higher rate."""
        kept = old.sampling.model_dump(include={"at", "judge", "skipped"})
        sampling = sampling.model_copy(update=kept)
        if sampling.judge or sampling.records == old.sampling.records:
            return updated(old, trace, sampling)
        return await self._grader.by_rules(trace, sampling)


def _covers(old: Sampled, trace: EvalTrace) -> bool:
    return old.sampling.complete and len(trace.turns) <= len(old.case.messages)


def _fingerprint(settings: SamplingSettings, rules: TraceRules) -> str:
    """Of all that decides which sessions are chosen."""
    each = {agent: settings.rule(agent) for agent in ("", *sorted(settings.agents))}
    choices = [(agent, r.rate, sorted(r.always), r.slow_seconds) for agent, r in each.items()]
    return hashlib.sha256(repr((choices, rules.model_dump_json())).encode()).hexdigest()[:16]
