"""Loading runs to compare, and gating one against its baseline."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import at
from spanjury_collector.store import open_store
from spanjury_evaluator.analysis.folding import CASE_PRECEDENCE
from spanjury_evaluator.analysis.gate import GateResult, gate
from spanjury_evaluator.analysis.outcomes import Outcome, RunOutcomes, outcomes_of
from spanjury_evaluator.domain.record import describe
from spanjury_evaluator.domain.run import FORMAT_VERSION, FullRun, Run
from spanjury_evaluator.domain.settings.gate import GateSettings
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.services.runs.exchange import parse_run
from spanjury_evaluator.storage.archive import Archive


def gate_run(
    archive: Archive | None, run: FullRun | RunOutcomes, settings: GateSettings, folder: Path
) -> GateResult:
    """Gate a run against the baseline in the settings. A file's path starts from `folder`."""
    new = outcomes_of(run)
    return gate(new, settings, load_baseline(archive, new.run, settings, folder))


def load_baseline(
    archive: Archive | None, run: Run, settings: GateSettings, folder: Path
) -> RunOutcomes | None:
    if (reference := baseline_of(settings, folder)) is None:
        return None
    base = load_outcomes(archive, reference)
    # `latest` and a run's name follow the newest run, which would always be compared with itself.
    follows = base.run.id == run.id and reference in ("latest", run.name)
    if follows and archive and not archive.baselines.get(reference):
        raise UserError(
            "the baseline {reference!r} is this very run; pin one with `spanjury baseline set`",
            reference=reference,
        )
    return base


def gate_settings(section: GateSettings | None, changes: Mapping[str, object]) -> GateSettings:
    """The `gate:` section, if there is one, with some of its keys replaced."""
    given = {
        key: str(value) if isinstance(value, Path) else value for key, value in changes.items()
    }
    try:
        return GateSettings.model_validate(dict(section or ()) | given)
    except ValidationError as error:
        raise UserError(at("gate", describe(error))) from None


def baseline_of(settings: GateSettings, folder: Path) -> str | None:
    if settings.baseline and is_file(path := str(folder / settings.baseline)):
        return path
    return settings.baseline


def is_file(reference: str) -> bool:
    return reference.endswith(".json") or Path(reference).is_file()


@contextmanager
def archive_for(*references: str | None) -> Iterator[Archive | None]:
    """The archive, unless every run is in a file: CI then needs no store."""
    if all(reference is None or is_file(reference) for reference in references):
        yield None
    else:
        with open_store() as store:
            yield Archive(store)


def read_outcomes(path: Path) -> RunOutcomes:
    """The outcomes in an exported run."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(at(path, error.strerror)) from None
    with suppress(msgspec.DecodeError, KeyError, ValueError):
        fields = msgspec.json.decode(data, type=dict[str, Raw])
        results = msgspec.json.decode(cases := fields.pop("cases"), type=list[Outcome])
        run = Run.model_validate_json(msgspec.json.encode(fields))
        known = all(result.status in CASE_PRECEDENCE for result in results)
        whole = len({result.position for result in results}) == len(results) == run.planned
        is_current = {"id", "format_version"} <= set(
            fields
        ) and run.format_version <= FORMAT_VERSION
        if known and whole and is_current and run.status != "running":
            return RunOutcomes(run, results, partial(_traces_in, cases))
    # The full reader takes what the quick one does not, or says what is wrong with it.
    return outcomes_of(parse_run(data, str(path)))


def load_outcomes(archive: Archive | None, reference: str) -> RunOutcomes:
    """The outcomes in an exported file, or of the stored run that `Archive.find` knows by this."""
    if archive is None or is_file(reference):
        return read_outcomes(Path(reference))
    run = archive.find(reference)
    lines = archive.results_as_json_lines(run.id)

    def traces(positions: Sequence[int]) -> dict[int, EvalTrace | None]:
        return {at: result.trace for at, result in archive.at(run.id, positions).items()}

    return RunOutcomes(run, msgspec.json.Decoder(Outcome).decode_lines(lines), traces)


class _Traced(msgspec.Struct):
    position: int
    trace: Raw = Raw(b"null")


def _traces_in(cases: Raw, positions: Sequence[int]) -> dict[int, EvalTrace | None]:
    """A trace that is missing or damaged costs only its contrast."""
    wanted, traces = set(positions), dict[int, EvalTrace | None]()
    for result in msgspec.json.decode(cases, type=list[_Traced]):
        if result.position in wanted:
            with suppress(ValidationError):
                traces[result.position] = EvalTrace.model_validate_json(bytes(result.trace))
    return traces


def load_pair(archive: Archive | None, base: str, new: str) -> list[RunOutcomes]:
    """Both at once: the store reads one while Python decodes the other."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(load_outcomes, (archive, archive), (base, new)))
