"""Runs as tasks in a process of their own: submit one, poll it, cancel it."""

import os
import subprocess
import sys
import threading
import time

from spanjury_collector.errors import UserError
from spanjury_collector.gc_tuning import collect_rarely
from spanjury_collector.home import private_folder
from spanjury_collector.store import Store, open_store
from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.domain.request import RunRequest
from spanjury_evaluator.domain.run import Run, Worker, now
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.services.runs.planning import plan_run
from spanjury_evaluator.services.runs.runner import Progress
from spanjury_evaluator.services.runs.tasks import draft_run, resume
from spanjury_evaluator.storage.archive import Archive, Pointer

POLL_SECONDS = 0.25


def submit(store: Store, request: RunRequest, settings: Settings) -> Run:
    """Start a run that outlives its caller. What it prints goes to `logs/` in the home."""
    archive = Archive(store)
    run, results = draft_run(store, plan_run(request, settings))
    archive.save_results(run.id, results)
    logs = private_folder("logs")
    with (logs / f"{run.id}.log").open("wb") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, run.id],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        started = {"worker": Worker.here(child.pid), "summary": summarize(results)}
        run = run.model_copy(update=started)
        archive.save(run)
    finally:
        threading.Thread(target=child.communicate, daemon=True).start()  # lets it go, and reaps it
    return run


def wait(store: Store, reference: str, progress: Progress | None = None) -> Run:
    """Poll a run until it is no longer running."""
    archive = Archive(store)
    run = archive.find(reference)
    while run.status == "running":
        if progress:
            progress(run)
        time.sleep(POLL_SECONDS)
        run = archive.find(run.id)
    return run


def cancel(store: Store, reference: str) -> Run:
    """Ask a run to stop. It keeps its finished cases, and can be resumed."""
    archive = Archive(store)
    run = archive.find(reference)
    if run.status == "running":
        archive.cancellations.put({run.id: Pointer(run_id=run.id)})
    return run


def _work(run_id: str) -> None:
    collect_rarely()
    sys.stdin.read()  # until the run is stored
    with open_store() as store:
        try:
            resume(store, run_id)
        except UserError as error:
            archive = Archive(store)
            stopped = {"status": "stopped", "message": str(error), "worker": None}
            archive.save(archive.find(run_id).model_copy(update={**stopped, "updated_at": now()}))
    os._exit(0)  # a metric's module may have left threads that will never end


if __name__ == "__main__":
    _work(*sys.argv[1:])
