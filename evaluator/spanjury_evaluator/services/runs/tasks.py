"""Starting, resuming and re-scoring runs in this process."""

import asyncio
import hashlib
import logging
import signal
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanjury.masking import mask
from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.datasets.files import fingerprint
from spanjury_evaluator.diagnosis.masking import with_secrets
from spanjury_evaluator.domain.request import RunRequest, parse_request
from spanjury_evaluator.domain.run import CaseResult, FullRun, Origin, Run, Worker
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.replay.models.scoring import BOUNDARY, USER_FAILED
from spanjury_evaluator.replay.plan import Plan
from spanjury_evaluator.services.runs.lock import StillRunning, locked
from spanjury_evaluator.services.runs.planning import plan_run, resolve
from spanjury_evaluator.services.runs.runner import Function, Progress, Runner
from spanjury_evaluator.services.settings import load_settings
from spanjury_evaluator.storage.archive import Archive
from spanjury_evaluator.traces.rebuild import read_traces


def execute(
    store: Store, request: RunRequest, settings: Settings, progress: Progress | None = None
) -> FullRun:
    return execute_plan(store, plan_run(request, settings), progress)


def execute_plan(
    store: Store,
    plan: Plan,
    progress: Progress | None = None,
    function: Function | None = None,
    *,
    archive: Archive | None = None,
) -> FullRun:
    return _work(archive or Archive(store), plan, *draft_run(store, plan), progress, function)


def resume(store: Store, reference: str, progress: Progress | None = None) -> FullRun:
    """Carry on with the cases that a run has not finished, in the folder where it began."""
    archive = Archive(store)
    run_id = _unattended(archive, reference).id
    with locked(run_id):
        run = _unattended(archive, run_id)  # as whoever last held the lock left it
        if run.status == "done":
            logging.getLogger(__name__).warning("Run %s is already done.", run.id)
            return archive.full(run)
        if run.status != "running":
            archive.cancellations.remove(run.id)
        plan = plan_of(run, settings_of(run))
        datasets = [plan.find(path) for path in plan.datasets]
        results = with_secrets(archive.results(run.id, traces=True), datasets)
        return _work(archive, plan, run, results, progress)


def _unattended(archive: Archive, reference: str) -> Run:
    run = archive.find(reference)
    if run.status == "running" and run.worker not in (None, Worker.here()):
        raise StillRunning(run.id)
    return run


def settings_of(run: Run) -> Settings:
    origin = _origin(run)
    return load_settings(origin.settings_file) if origin.settings_file else Settings()


def _origin(run: Run) -> Origin:
    """Here, for a run that is done or whose folder has moved."""
    if run.origin and run.origin.folder.is_dir():
        return run.origin
    return Origin(folder=Path.cwd(), settings_file=load_settings().file)


def rescore(
    store: Store,
    reference: str,
    changes: dict[str, Any],
    settings: Settings,
    progress: Progress | None = None,
) -> FullRun:
    """A new run that scores a stored run's traces again. `changes` are fields of `RunRequest`."""
    archive = Archive(store)
    old = archive.find(reference)
    if old.kind == "sample" or old.finished < old.planned:
        raise UserError(
            "only a finished replay can be scored again, and {run} is not one", run=old.id
        )
    afresh = {"judge_model": None, "name": None, "cassette": None, "record": False}
    plan = plan_of(old, settings, afresh | changes)
    kept = {"id", "position", "repeat", "retries", "retried_usd", "session_id", "trace"}
    kept |= {"case", "case_hash", "verdicts"}  # a verdict stands where a mask now hides the answer
    results = [
        result  # its trace is of an agent that was refused its model, or lost its user
        if result.primary in (BOUNDARY, USER_FAILED)
        else CaseResult(**{name: value for name, value in result if name in kept})
        for result in archive.results(old.id, traces=True)
    ]
    origin = {"dataset_hash": old.dataset_hash, "git_revision": old.git_revision}
    run = _new_run(plan, len(results)).model_copy(update={**origin, "playback": old.playback})
    return _work(archive, plan, run, results, progress)


def draft_run(store: Store, plan: Plan) -> tuple[Run, list[CaseResult]]:
    """A run that is yet to begin, with a pending result for each repeat of each case."""
    traces = {}
    if plan.request.recorded:
        ids = [case.session_id or "" for case in plan.cases]
        traces = {id: EvalTrace(session_id=id, complete=False) for id in ids}
        traces |= read_traces(store, ids, plan.settings.traces)
    planned = [(repeat, case) for repeat in range(plan.request.repeats) for case in plan.cases]
    results = [
        CaseResult(
            id=case.id,
            position=position,
            repeat=repeat,
            case=case,
            session_id=case.session_id if traces else None,
            trace=traces.get(case.session_id or ""),
        )
        for position, (repeat, case) in enumerate(planned)
    ]
    return _new_run(plan, len(results)), results


def _new_run(plan: Plan, planned: int) -> Run:
    request = plan.request
    agent = request.agent and mask(request.agent)  # a URL may hold a password
    content = "".join(sorted(map(fingerprint, plan.cases)))
    return Run(
        name=request.name,
        kind="recorded" if request.recorded else "replay",
        agent=agent or "recorded",
        graph=request.graph,
        variant=request.variant,
        scope=request.scope or "FULL",
        profile=request.profile,
        dataset_hash=hashlib.sha256(content.encode()).hexdigest()[:16],
        git_revision=_git_revision(plan.folder),
        repeats=request.repeats,
        settings={
            "request": request.model_dump(mode="json", exclude_defaults=True) | {"agent": agent},
            "replay": plan.limits.model_dump(),
        },
        origin=Origin(folder=plan.cwd, settings_file=plan.settings.file),
        planned=planned,
    )


def plan_of(run: Run, settings: Settings, changes: dict[str, Any] | None = None) -> Plan:
    request = parse_request(run.settings.get("request", {}) | (changes or {}))
    if changes:  # no agent is called, so it need not be in this folder's settings
        unnamed = {"agent": None, "graph": None, "variant": None, "recorded": True, "repeats": 1}
        return replace(resolve(request.model_copy(update=unnamed), settings), request=request)
    return resolve(request, settings, cwd=_origin(run).folder)


def _work(
    archive: Archive,
    plan: Plan,
    run: Run,
    results: list[CaseResult],
    progress: Progress | None,
    function: Function | None = None,
) -> FullRun:
    """The event loop has a thread of its own: the caller may have one running, or press Ctrl-C."""
    run = run.model_copy(update={"worker": Worker.here()})
    runner = Runner(archive, plan, run, results, function, progress)
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, runner.work())
        try:
            with _terminating_like_ctrl_c():
                wait([outcome])
        except KeyboardInterrupt:
            runner.stop.set()
        return outcome.result()


@contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    """CI and `docker stop` send SIGTERM. An application's own handler is left as it is."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _git_revision(folder: Path) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5)
        return done.stdout.strip() or None
    return None
