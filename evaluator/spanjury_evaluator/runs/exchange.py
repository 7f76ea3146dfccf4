"""Runs as JSON files, for another machine or a CI baseline."""

from pathlib import Path

from pydantic import ValidationError

from spanjury_collector.errors import UserError
from spanjury_evaluator.cases.formats.source import Unreadable, decode
from spanjury_evaluator.model import Record, describe
from spanjury_evaluator.runs.archive import Archive
from spanjury_evaluator.runs.model import FORMAT_VERSION, FullRun


class _Header(Record):
    format_version: int


def parse_run(data: bytes, name: str) -> FullRun:
    try:
        text = decode(data)[0]
        if (version := _Header.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise UserError(f"{name} has run format {version}; upgrade Spanjury to read it")
        return FullRun.model_validate_json(text)
    except Unreadable as error:
        raise UserError(f"{name}: {error}") from None
    except ValidationError as error:
        raise UserError(f"{name} is not an exported run: {describe(error)}") from None


def export_run(archive: Archive, reference: str) -> str:
    return archive.full(archive.find(reference)).model_dump_json()


def import_run(archive: Archive, run: FullRun) -> None:
    archive.save_results(run.id, run.cases)
    archive.save(run)


def load_run(archive: Archive, reference: str, *, traces: bool = False) -> FullRun:
    """The run in an exported file, or the stored run that `Archive.find` knows by this text."""
    path = Path(reference)
    if path.is_file():
        return parse_run(path.read_bytes(), reference)
    if path.suffix == ".json":
        raise UserError(f"{reference}: no such file")
    return archive.full(archive.find(reference), traces=traces)
