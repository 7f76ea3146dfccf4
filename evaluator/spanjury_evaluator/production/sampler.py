"""A sampling pass: score the chosen sessions that have gone quiet since the last one."""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.model import Record
from spanjury_evaluator.production.arrivals import Arrivals, Facts, draw
from spanjury_evaluator.production.grading import Chosen, Grader
from spanjury_evaluator.production.ledger import Sampled, Sampling, read_results, save_results
from spanjury_evaluator.production.scoring import updated
from spanjury_evaluator.production.sessions import liked, read_masked, started
from spanjury_evaluator.production.settings import Rule, SamplingSettings
from spanjury_evaluator.runs.shelf import Shelf
from spanjury_evaluator.traces.model import EvalTrace
from spanjury_evaluator.traces.rules import TraceRules

SESSIONS_A_BATCH = 500
COMMIT_SLACK_MS = 15_000  # a receive time is set a little before its commit shows
PATIENCE_MS = 3_600_000  # for a missing root; then the session is unscored, until it does come
# A remote agent's spans can arrive before the span that marks their turn as replayed.
_REPLAYED_ID = re.compile(r"eval-[0-9a-f]{20}")
# A model gateway that traces its calls would report the judge's as sessions.
_JUDGES_WORDS = "\n\nJudge the data above. Write your reasoning in "

log = logging.getLogger(__name__)


class Cursor(Record):
    """How far one set of rules has come. Other rules start again, and skip what has a result."""

    through_ms: int = 0
    active: dict[str, int] = {}  # sessions that were not yet quiet, with their last receive time
    unfinished: dict[str, int] = {}  # those that lack a span, with the records that they had


class Sampler:
    """Hold a `Claim` around each pass."""

    def __init__(
        self, store: Store, settings: SamplingSettings, rules: TraceRules, grader: Grader
    ) -> None:
        self._store, self._settings, self._rules, self._grader = store, settings, rules, grader
        self._arrivals = Arrivals(store, settings, rules.session_keys)
        self._cursors, self._key = Shelf(store, "cursor", Cursor), _fingerprint(settings, rules)
        self._cursor, self._now = Cursor(), 0
        self._redone: set[str] | None = None  # a set in a pass that scores again

    @property
    def waiting(self) -> int:
        """Chosen sessions that are still active, or still lack their root."""
        return len(self._cursor.active) + len(self._cursor.unfinished)

    @property
    def _quiet_since(self) -> int:
        return self._now - round(self._settings.quiet_seconds * 1000)

    async def sweep(self, scored: Callable[[list[Sampled]], None], again: bool = False) -> None:
        """One pass. `scored` gets each lot of new results once it is stored."""
        self._redone = set() if again else None
        stored = self._cursors.get(self._key) or Cursor()
        self._cursor, self._now = stored.model_copy(deep=True), self._arrivals.now()
        due = [id for id, last in stored.active.items() if last <= self._quiet_since]
        await self._visit([*due, *stored.unfinished], scored)
        start = 0 if again else stored.through_ms
        for after, until in self._arrivals.slices(start, self._quiet_since):
            await self._visit(self._arrivals.nominate(after, until), scored)
            through = max(stored.through_ms, min(until, self._now - COMMIT_SLACK_MS))
            self._cursor = self._cursor.model_copy(update={"through_ms": through})
            self._cursors.put({self._key: self._cursor})
            stored = self._cursor
        if self._cursor != stored:
            self._cursors.put({self._key: self._cursor})

    async def _visit(self, ids: Sequence[str], scored: Callable[[list[Sampled]], None]) -> None:
        for start in range(0, len(ids), SESSIONS_A_BATCH):
            batch = ids[start : start + SESSIONS_A_BATCH]
            try:
                await self._settle(batch, scored)
            except UserError:
                raise
            except Exception:  # one session that breaks our code must not stop all that follow
                if len(batch) == 1:
                    log.exception("session %r could not be scored", batch[0])
                    continue
                await self._visit(batch[: len(batch) // 2], scored)
                await self._visit(batch[len(batch) // 2 :], scored)

    async def _settle(self, ids: Sequence[str], scored: Callable[[list[Sampled]], None]) -> None:
        facts = self._quiet(ids)
        earlier = read_results(self._store, list(facts))
        redo = self._to_redo(earlier)
        facts = {
            id: each
            for id, each in facts.items()
            if id in redo or self._matters(id, each, earlier.get(id))
        }
        traces = read_masked(self._store, list(facts), self._rules)
        self._save_ratings(traces, facts)
        chosen: list[Chosen] = []
        amended = []
        for id, trace in traces.items():
            old = earlier.get(id)
            if not self._is_ready(trace, facts[id], old):
                continue
            sampling = self._sampling(trace, facts[id], old)
            if old and id not in redo and _covers(old, trace):
                amended.append(await self._amend(old, trace, sampling))
            elif old or sampling.drawn or sampling.taken_for:
                chosen.append((trace, sampling))
        save_results(self._store, amended, earlier)
        async for results in self._grader.grade(chosen):
            # A spent budget must not cost a session the result that it had.
            results = [new for new in results if not (new.sampling.skipped and new.id in redo)]
            save_results(self._store, results, earlier)
            if self._redone is not None:
                self._redone.update(result.id for result in results)
            scored(results)

    def _to_redo(self, earlier: dict[str, Sampled]) -> set[str]:
        """Rules alone never replace a judge's result."""
        if self._redone is None:
            return set()
        has_judge = self._grader.scorer.basis == "judge"
        open_ = {id for id, old in earlier.items() if has_judge or not old.sampling.judge}
        return open_ - self._redone

    def _quiet(self, ids: Sequence[str]) -> dict[str, Facts]:
        """The facts of those that have gone quiet. The others go back to waiting."""
        found = self._arrivals.examine(self._arrivals.sessions_of(ids))
        active, unfinished = self._cursor.active, self._cursor.unfinished
        had = {id: unfinished.pop(id) for id in (*ids, *found) if id in unfinished}
        for id in (*ids, *found):
            active.pop(id, None)
        quiet = {}
        for id, facts in found.items():
            if facts.replayed or _REPLAYED_ID.fullmatch(id):
                continue
            if facts.received_ms > self._quiet_since:
                active[id] = facts.received_ms
            elif had.get(id) == facts.records and self._may_yet_finish(facts):
                unfinished[id] = facts.records
            else:
                quiet[id] = facts
        return quiet

    def _may_yet_finish(self, facts: Facts) -> bool:
        return self._now - facts.received_ms < PATIENCE_MS

    def _matters(self, id: str, facts: Facts, old: Sampled | None) -> bool:
        rule = self._settings.rule(facts.agent)
        reasons = _reasons(rule, facts)
        if old is None:
            return bool(facts.rated or reasons or draw(id) < rule.rate)
        known = old.sampling
        is_likelier = rule.rate > known.rate or not set(reasons) <= set(known.taken_for)
        return is_likelier or facts.records != known.records

    def _is_ready(self, trace: EvalTrace, facts: Facts, old: Sampled | None) -> bool:
        is_whole = trace.complete and (bool(trace.turns) or not facts.rated)
        if not is_whole and self._may_yet_finish(facts):
            self._cursor.unfinished[trace.session_id] = facts.records
            return False
        if not trace.turns or _JUDGES_WORDS in (trace.turns[0].input or ""):
            return False
        return trace.complete or old is None

    def _sampling(self, trace: EvalTrace, facts: Facts, old: Sampled | None) -> Sampling:
        rule = self._settings.rule(facts.agent)
        reasons = _reasons(rule, facts)
        if "bad_feedback" in rule.always and liked(trace) is False:
            reasons.append("bad_feedback")
        rate = max(rule.rate, old.sampling.rate if old else 0)
        received = datetime.fromtimestamp(facts.received_ms / 1000, UTC)
        return Sampling(
            agent=facts.agent,
            at=min(started(trace.turns[-1]), received),  # a clock may run ahead
            records=facts.records,
            complete=trace.complete,
            rate=rate,
            drawn=draw(trace.session_id) < rate,
            taken_for=tuple(sorted({*reasons, *(old.sampling.taken_for if old else ())})),
        )

    async def _amend(self, old: Sampled, trace: EvalTrace, sampling: Sampling) -> Sampled:
        """No new turn, but a late rating or span, or a higher rate."""
        kept = old.sampling.model_dump(include={"at", "judge", "skipped"})
        sampling = sampling.model_copy(update=kept)
        if sampling.judge or sampling.records == old.sampling.records:
            return updated(old, trace, sampling)
        return await self._grader.by_rules(trace, sampling)

    def _save_ratings(self, traces: dict[str, EvalTrace], facts: dict[str, Facts]) -> None:
        rows = [
            {
                "At": started(trace.turns[0]),
                "SessionId": id,
                "Version": time.time_ns(),
                "Agent": facts[id].agent,
                "Liked": liked(trace),
            }
            for id, trace in traces.items()
            if trace.turns and liked(trace) is not None
        ]
        self._store.insert("rated_sessions", rows)


def _covers(old: Sampled, trace: EvalTrace) -> bool:
    return old.sampling.complete and len(trace.turns) <= len(old.case.messages)


def _reasons(rule: Rule, facts: Facts) -> list[str]:
    met = {"errors": facts.failed, "slow": facts.slowest_seconds >= rule.slow_seconds}
    return [reason for reason, is_met in met.items() if is_met and reason in rule.always]


def _fingerprint(settings: SamplingSettings, rules: TraceRules) -> str:
    """Of all that decides which sessions are chosen."""
    each = {agent: settings.rule(agent) for agent in ("", *sorted(settings.agents))}
    choices = [(agent, r.rate, sorted(r.always), r.slow_seconds) for agent, r in each.items()]
    return hashlib.sha256(repr((choices, rules.model_dump_json())).encode()).hexdigest()[:16]
