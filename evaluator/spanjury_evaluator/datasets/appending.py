"""Add cases to a dataset file, leaving every byte that is already there as it is."""

import codecs
import csv
import fcntl
import io
import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from spanjury_collector.errors import UserError
from spanjury_collector.files import replacing, reporting_write_errors
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets import files
from spanjury_evaluator.datasets.attachments import moved_to
from spanjury_evaluator.datasets.formats.json_text import tidy
from spanjury_evaluator.datasets.formats.source import decode, read_bytes
from spanjury_evaluator.datasets.formats.tables import find_header, split_csv
from spanjury_evaluator.datasets.names import field_named
from spanjury_evaluator.domain.case import Case

_ELSEWHERE = Phrase("name a .jsonl file beside it, and run the folder as the dataset")


def append_cases(path: Path, cases: Sequence[Case]) -> list[Case]:
    """Create or extend the file. Returns the cases under the ids that they have in it."""
    if path.is_dir() or files.is_mock_file(path):
        raise UserError("{path} is not a case file; name one, such as regressions.jsonl", path=path)
    if path.suffix.lower() not in (*files.JSON, *files.JSON_LINES, *files.YAML, *files.TABLES):
        raise UserError(
            "cases are added only to JSON, JSONL, YAML and CSV files; {advice}", advice=_ELSEWHERE
        )
    with reporting_write_errors(path), _locked(path.resolve().parent):
        before = _cases(path) if path.exists() else []
        moved = [moved_to(path.resolve().parent, case) for case in cases]
        placed, new = _place_among(before, moved)
        if new:
            _replace(path, _extended(path, new), [*before, *new])
    return placed


def as_data(case: Case) -> dict[str, Any]:
    """A case as it is written to a file, with its id first."""
    return ({"id": case.id} if case.id else {}) | case.model_dump(mode="json")


def as_yaml(value: object) -> str:
    import yaml

    return yaml.safe_dump(value, allow_unicode=True, sort_keys=False, width=100)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _cases(path: Path) -> list[Case]:
    return [located.case for located in files.locate_cases([path], allow_empty=True)]


def _place_among(before: list[Case], cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """A case that is already in the file is not added again, so a retry does no harm."""
    known = {files.fingerprint(case): case for case in before}
    ids = {case.id for case in before}
    placed, new = [], []
    for case in cases:
        if (key := files.fingerprint(case)) not in known:
            if not case.id or case.id in ids:
                case = case.model_copy(update={"id": f"{case.id or 'case'}-{key[:10]}"})
            known[key] = case
            ids.add(case.id)
            new.append(case)
        placed.append(known[key])
    return placed, new


def _extended(path: Path, cases: list[Case]) -> bytes:
    data = read_bytes(path) if path.exists() else b""
    text, encoding = decode(data)
    if encoding == "utf-16":
        encoding += "-be" if data.startswith(codecs.BOM_UTF16_BE) else "-le"
    newline = "\r\n" if "\r\n" in text else "\n"
    mark = data[: len(data) - len(text.encode(encoding))]  # of byte order, if there is one
    records = [as_data(case) for case in cases]
    suffix = path.suffix.lower()
    if suffix in files.JSON:
        text = _into_json(text, records, newline)
    else:
        if suffix in files.TABLES:
            mark = mark if data else codecs.BOM_UTF8  # or Excel garbles Chinese
            addition = _csv_rows(path, text, records)
        else:
            addition = _yaml_items(text, records) if suffix in files.YAML else _json_lines(records)
        gap = newline if text and not text.endswith("\n") else ""
        text += gap + addition.replace("\n", newline)
    try:
        return mark + text.encode(encoding)
    except UnicodeEncodeError:
        raise UserError(
            "{path} is in {encoding}, which cannot hold this case", path=path, encoding=encoding
        ) from None


def _json_lines(records: list[dict[str, Any]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def _into_json(text: str, records: list[dict[str, Any]], newline: str) -> str:
    text = text if text.strip() else f"[]{newline}"
    first_item = re.search(r"^([ \t]+)\{", text, re.MULTILINE)
    items = ",\n".join(json.dumps(record, ensure_ascii=False, indent=2) for record in records)
    items = f"\n{items}".replace("\n", newline + (first_item[1] if first_item else "  "))
    # Tidying keeps distances from the end, and shows where the list ends among any comments.
    bare = tidy(text)
    shift = len(text) - len(bare)
    close = max(bare.rfind("]"), 0)
    last = len(bare[:close].rstrip())
    head, gap, tail = (
        text[: last + shift],
        text[last + shift : close + shift],
        text[close + shift :],
    )
    has_comma = tidy(gap + "0").lstrip().startswith(",")
    comma = "" if has_comma or head.endswith("[") else ","
    ending = gap[len(gap.rstrip()) :] or newline
    return head + comma + gap.rstrip() + items + ending + tail


def _yaml_items(text: str, records: list[dict[str, Any]]) -> str:
    first_item = re.search(r"^( *)-(\s|$)", text, re.MULTILINE)
    return textwrap.indent(as_yaml(records), first_item[1] if first_item else "")


def _csv_rows(path: Path, text: str, records: list[dict[str, Any]]) -> str:
    rows, delimiter = split_csv(text)
    keys = list(dict.fromkeys(key for record in records for key in record))
    lines: list[list[str]] = []
    if (header := find_header(rows)) is None:
        delimiter, columns = "\t" if path.suffix.lower() == ".tsv" else ",", keys
        lines.append(keys)
    else:
        columns = [to_camel(field_named(Case, str(cell)) or "") for cell in rows[header].cells]
    if missing := [key for key in keys if key not in (*columns, "id", "source")]:
        raise UserError(
            "{path} has no column for {missing}; add it, or {advice}",
            path=path,
            missing=", ".join(missing),
            advice=_ELSEWHERE,
        )
    lines += [[_cell(record.get(column, ""), column) for column in columns] for record in records]
    output = io.StringIO()
    csv.writer(output, delimiter=delimiter, lineterminator="\n").writerows(lines)
    return output.getvalue()


def _cell(value: Any, column: str) -> str:
    if value is None:
        return "null" if column in ("expectedSkill", "expectedIntent", "expectedRoute") else ""
    cell = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run it as a formula. The reader drops the space again.
    return f" {cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def _replace(path: Path, data: bytes, expected: list[Case]) -> None:
    """Swap the file in one step, and only once the new one is known to read back right."""
    with replacing(path) as draft:
        draft.write(data)
        draft.flush()
        if not _reads_as(Path(draft.name), expected):
            raise UserError(
                "{path} cannot take the case without rewriting it; {advice}",
                path=path,
                advice=_ELSEWHERE,
            )


def _reads_as(path: Path, expected: list[Case]) -> bool:
    try:
        return list(map(files.fingerprint, _cases(path))) == list(map(files.fingerprint, expected))
    except UserError:
        return False
