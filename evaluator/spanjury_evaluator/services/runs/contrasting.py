"""Finding a passing play to lay each of a run's failures beside."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import starmap

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.diagnosis.contrast import with_contrast
from spanjury_evaluator.diagnosis.masking import case_hash
from spanjury_evaluator.domain.run import CaseResult, Run
from spanjury_evaluator.services.history import History
from spanjury_evaluator.storage.passes import first_passes

TRACES_AT_ONCE = 200


def contrast_failures(
    store: Store, run: Run, results: Sequence[CaseResult], baseline: str | None
) -> Iterator[CaseResult]:
    """Each failure whose case has passed: in another repeat, the baseline, or a recent run."""
    failed = [each for each in results if each.status == "fail" and not each.contrast]
    return starmap(with_contrast, passing_plays(store, run, results, failed, baseline))


def passing_plays(
    store: Store,
    run: Run,
    results: Sequence[CaseResult],
    failed: Sequence[CaseResult],
    baseline: str | None,
) -> Iterator[tuple[CaseResult, CaseResult, str]]:
    """Each of the failures that has one, with a play that passed and the id of that play's run."""
    passed = {result.id: result for result in reversed(results) if result.status == "pass"}
    history, others = History(store), []
    for result in failed:
        if found := passed.get(result.id):
            found = found if found.trace else history.at(run.id, [found.position])[found.position]
            yield result, found, run.id
        else:
            others.append(result)
    if not others or not (earlier := _earlier_runs(history, run, baseline)):
        return
    places = first_passes(store, earlier, list({result.id for result in others}))
    by_run = defaultdict(list)
    for result in others:
        if place := places.get(result.id):
            by_run[place[0]].append((result, place[1]))
    for run_id, pairs in by_run.items():
        for start in range(0, len(pairs), TRACES_AT_ONCE):
            some = pairs[start : start + TRACES_AT_ONCE]
            passing = history.at(run_id, [position for _, position in some])
            for result, position in some:
                if case_hash(passing[position]) == case_hash(result):
                    yield result, passing[position], run_id


def _earlier_runs(history: History, run: Run, baseline: str | None) -> list[str]:
    found = history.comparable(run)
    with suppress(UserError):  # a file, or a name that the gate will refuse
        found[:0] = [history.find(baseline)] if baseline else []
    return [each.id for each in found if each.id != run.id]
