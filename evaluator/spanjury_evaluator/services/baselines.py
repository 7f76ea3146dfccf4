"""Names for the runs that others are measured against."""

from spanjury_collector.errors import UserError
from spanjury_evaluator.domain.run import Run
from spanjury_evaluator.services.comparing import is_file
from spanjury_evaluator.storage.archive import Archive, Pointer


def set_baseline(archive: Archive, name: str, reference: str) -> Run:
    """From now on `name` stands for this run wherever a run is asked for."""
    if not name.strip() or name == "latest" or is_file(name):
        raise UserError(
            "{name!r} cannot name a baseline: it would mean a file or another run", name=name
        )
    run = archive.find(reference)
    if run.status != "done":
        raise UserError(
            "run {run} is {status}; only a finished run can be a baseline",
            run=run.id,
            status=run.status,
        )
    archive.baselines.put({name: Pointer(run_id=run.id)})
    return run


def remove_baseline(archive: Archive, name: str) -> None:
    if archive.baselines.get(name) is None:
        raise UserError(
            "there is no baseline {name!r}; `spanjury baseline list` shows them", name=name
        )
    archive.baselines.remove(name)


def list_baselines(archive: Archive) -> dict[str, Run]:
    return {name: archive.find(name) for name in sorted(archive.baselines.all())}
