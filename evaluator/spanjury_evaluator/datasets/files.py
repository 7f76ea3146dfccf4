"""Load cases from files and folders, with every fault reported at once."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from spanjury_collector.errors import BadValue, UserError
from spanjury_collector.phrases import Phrase, at, lines
from spanjury_evaluator.datasets import attachments
from spanjury_evaluator.datasets.foreign import adk, promptfoo_config
from spanjury_evaluator.datasets.foreign.record import Notices
from spanjury_evaluator.datasets.foreign.translate import translate
from spanjury_evaluator.datasets.formats.json_text import parse_json
from spanjury_evaluator.datasets.formats.source import (
    Document,
    Unreadable,
    plain,
    read_bytes,
    read_text,
)
from spanjury_evaluator.datasets.formats.tables import parse_csv, plain_rows
from spanjury_evaluator.datasets.names import field_named, fold
from spanjury_evaluator.datasets.objects import entries_of
from spanjury_evaluator.datasets.parsing import check_case
from spanjury_evaluator.domain.case import NULL_IS_A_LABEL, Case, Labels
from spanjury_evaluator.domain.text import closest

JSON = (".json", ".json5", ".jsonc")
JSON_LINES = (".jsonl", ".ndjson")
YAML = (".yaml", ".yml")
TABLES = (".csv", ".tsv")
EXCEL = (".xlsx", ".xlsm", ".xls")  # the last only to be refused, not passed over in a folder
MAX_FAULTS = 100

_IN_MEMORY = Path("<dataset>")
# What a list of cases may be called, in the object around it.
_LISTS = ("cases", "testcases", "evalcases", "examples", "goldens", "samples", "items", "data")
_NOT_CONTENT = {"id", "group", "source", "notes", "turn_number", "attachments_folder"}

Entries = Mapping[Any, Iterator[Document | Unreadable]]


@dataclass(frozen=True, slots=True)
class Located:
    """A case, and where it was written."""

    case: Case
    file: Path
    document: Document

    @property
    def place(self) -> Phrase:
        return _place(self.file, self.document.line_of(()), self.document.sheet)


def load_cases(paths: Sequence[Path], notices: list[Phrase] | None = None) -> list[Case]:
    """The cases in these files and folders. Mock files are passed over.

    What was not read just as it was written is added to `notices`.
    """
    return [located.case for located in locate_cases(paths, notices)]


def cases_from(rows: Any, notices: list[Phrase]) -> list[Case]:
    """The cases in a list of dicts or a DataFrame."""
    items = _read_cases(_IN_MEMORY, lambda _: {None: entries_of(rows)}, notices)
    return [located.case for located in _checked(items, str(_IN_MEMORY))]


def locate_cases(
    paths: Sequence[Path], notices: list[Phrase] | None = None, *, allow_empty: bool = False
) -> list[Located]:
    notices = [] if notices is None else notices
    items = (
        item
        for file in case_files(paths)
        for item in _read_cases(file, partial(_entries, file), notices)
    )
    where = ", ".join(map(str, paths)) or Phrase("the datasets")
    return _checked(items, None if allow_empty else where)


def _checked(items: Iterator[Located | Phrase], where: Phrase | str | None) -> list[Located]:
    """The cases with their ids, or else every fault. With `where`, there must be a case."""
    found: dict[str, Located] = {}
    faults: list[Phrase] = []
    copies: Counter[str] = Counter()
    for item in items:
        if isinstance(item, Phrase):
            faults.append(item)
        else:
            named = _with_id(item, copies)
            first = found.setdefault(named.case.id, named)
            if first is not named:
                faults.append(
                    Phrase(
                        "{place}: id: {case!r} is also used at {other}",
                        place=named.place,
                        case=named.case.id,
                        other=first.place,
                    )
                )
        if len(faults) >= MAX_FAULTS:
            break
    if len(faults) > 1:
        amount = (
            Phrase("the first {limit}", limit=MAX_FAULTS)
            if len(faults) >= MAX_FAULTS
            else len(faults)
        )
        raise UserError(
            lines([Phrase("{amount} faults in the case files:", amount=amount), *faults])
        )
    if faults:
        raise UserError(faults[0])
    if not found and where:
        raise UserError("no cases in {where}", where=where)
    return list(found.values())


def read_document(path: Path) -> Any:
    """The value in a JSON, JSON5 or YAML file; None if it is empty."""
    try:
        document = _parse(path, read_text(path))
        if len(document.value) > 1:
            raise Unreadable("expected one value, found more", document.line_of((1,)))
        return plain(document.value[0]) if document.value else None
    except Unreadable as error:
        raise UserError(at(_place(path, error.line), error.phrase)) from None


def fingerprint(case: Case) -> str:
    """A hash of what a case asks and expects, whatever its id, file format and spelling."""
    content = _content(case) | {"dataset_type": case.type}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def is_mock_file(path: Path) -> bool:
    return "mocks" in path.name.lower().split(".")[:-1]


def mock_files(datasets: Sequence[Path]) -> list[Path]:
    """Those that go with the datasets: beside a file, or anywhere under a folder."""
    near = (_files_under(p) if p.is_dir() else sorted(p.parent.glob("*")) for p in datasets)
    found = (file for files in near for file in files if not file.name.startswith("."))
    return [file for file in found if is_mock_file(file) and file.suffix.lower() in (*JSON, *YAML)]


def case_files(paths: Sequence[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise _no_dataset(path)
        for file in _files_under(path) if path.is_dir() else [path]:
            if not is_mock_file(file):
                files.setdefault(file.resolve(), file)
    return list(files.values())


def _files_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        known = path.suffix.lower() in (*JSON, *JSON_LINES, *YAML, *TABLES, *EXCEL)
        settings = path.stem in ("spanjury", "otel-config", "test_config")  # the last is ADK's
        attached = attachments.FOLDER in path.relative_to(folder).parts
        if known and not hidden and not attached and not settings and not path.is_dir():
            yield path


def _no_dataset(path: Path) -> UserError:
    close = closest(path.name, (each.name for each in path.parent.glob("*")), 0.8)
    if close:
        return UserError(
            "no dataset at {path}; did you mean {name}?", path=path, name=path.with_name(close)
        )
    return UserError("no dataset at {path}", path=path)


def _read_cases(
    file: Path, read: Callable[[Notices], Entries], told: list[Phrase]
) -> Iterator[Located | Phrase]:
    """Each case of a file, or the faults that spoil it."""
    sheet, notices = None, Notices()
    try:
        for sheet, entries in read(notices).items():
            for entry in entries:
                if isinstance(entry, Unreadable):
                    yield at(_place(file, entry.line, sheet), entry.phrase)
                else:
                    yield from _read_entry(entry, file, notices)
    except BadValue as error:
        yield at(_place(file, getattr(error, "line", None), sheet), error.phrase)
    told += [at(file, notice) for notice in notices.all()]


def _read_entry(entry: Document, named: Path, notices: Notices) -> Iterator[Located | Phrase]:
    file = entry.file or named
    try:
        records = translate(entry.value, named.parent, notices)
    except (BadValue, UserError) as error:
        yield at(_place(file, entry.line_of(()), entry.sheet), error.phrase)
        return
    for record in records:
        case, faults = check_case(record, named.parent)
        for each in faults:
            yield at(_place(file, entry.line_of(each.path), entry.sheet), each.phrase)
        if case is not None:
            yield Located(case, file, entry)


def _entries(file: Path, notices: Notices) -> Entries:
    """What should be cases, by sheet."""
    suffix = file.suffix.lower()
    if suffix in EXCEL:
        from spanjury_evaluator.datasets.formats.excel import parse_workbook

        return parse_workbook(read_bytes(file))
    if suffix not in (*JSON, *JSON_LINES, *YAML, *TABLES, ".txt"):
        raise Unreadable("cases are read from .json, .jsonl, .yaml, .csv, .tsv and .xlsx files")
    text = _unfenced(read_text(file))
    if not text.strip():
        return {}
    if suffix in (*TABLES, ".txt"):
        return {None: parse_csv(text)}
    if suffix in JSON_LINES and text.lstrip().partition("\n")[0].strip() not in ("[", "{"):
        return {None: _json_lines(text)}
    document = _parse(file, text)
    first = next(iter(document.value), None)
    if promptfoo_config.is_config(first) and len(document.value) == 1:
        return {None: promptfoo_config.tests_of(document.part(0), file.parent, _included, notices)}
    session = {"name": file.name.removesuffix(".test.json"), "data": first}
    if file.name.endswith(".test.json") and adk.is_old_session(session):
        return {None: iter([replace(document.part(0), value=session)])}  # ADK plays it as one
    return {None: _cases_in(document)}


def _included(file: Path) -> Iterator[Document]:
    """The records of a file that a promptfoo config names."""
    try:
        text = read_text(file)
        found = plain_rows(text) if file.suffix in TABLES else _cases_in(_parse(file, text))
        yield from (replace(record, file=file) for record in found)
    except Unreadable as error:
        raise BadValue(at(_place(file, error.line), error.phrase)) from None


def _unfenced(text: str) -> str:
    """Without the Markdown fence that a chat model puts around the cases that it writes."""
    body = text.rstrip()
    opening = re.match(r"(\s*)```\w*(?=\n)", body)
    return opening[1] + body[opening.end() : -3] if opening and body.endswith("```") else text


def _parse(file: Path, text: str) -> Document:
    if file.suffix.lower() in YAML:
        from spanjury_evaluator.datasets.formats.yaml_text import parse_yaml

        return parse_yaml(text)
    return parse_json(text)


def _json_lines(text: str) -> Iterator[Document | Unreadable]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield from _cases_in(parse_json(line.rstrip().removesuffix(","), number))
        except Unreadable as error:
            yield error


def _cases_in(document: Document) -> Iterator[Document]:
    """Each value is a case, a list of cases, or an object with such a list under `cases`."""
    for index, value in enumerate(document.value):
        part = document.part(index)
        if isinstance(value, dict) and (key := _cases_key(value)):
            part = part.part(key)
        if isinstance(part.value, list):
            yield from map(part.part, range(len(part.value)))
        elif part.value is not None:
            yield part


def _cases_key(value: dict[str, Any]) -> str | None:
    lists = (k for k in value if fold(k) in _LISTS)
    key = next((k for k in lists if isinstance(value[k], list) or fold(k).endswith("cases")), None)
    if key and (adk.is_old_session(value) or value.keys() & {"messages", "inputs", "vars"}):
        return None
    fields = {field_named(Case, name) for name in value} if key else set()
    # A field beside the list could be meant for every case, so it is not dropped in silence.
    return None if fields - {None, "id", "notes", "metadata", "source"} else key


def _with_id(located: Located, copies: Counter[str]) -> Located:
    if located.case.id:
        return located
    stem = f"case-{fingerprint(located.case)[:10]}"
    copies[stem] += 1
    named = located.case.model_copy(
        update={"id": stem if copies[stem] == 1 else f"{stem}-{copies[stem]}"}
    )
    return Located(named, located.file, located.document)


def _place(file: Path, line: int | None, sheet: str | None = None) -> Phrase:
    if file == _IN_MEMORY and line:
        return Phrase("row {line}", line=line)
    if sheet is not None and line:
        return Phrase("{file}, sheet {sheet}, row {line}", file=file, sheet=sheet, line=line)
    if sheet is not None:
        return Phrase("{file}, sheet {sheet}", file=file, sheet=sheet)
    return (
        Phrase("{path}, line {line}", path=file, line=line) if line else Phrase("{text}", text=file)
    )


def _content(value: Any) -> Any:
    if isinstance(value, Labels):
        return {
            field: _content(item)
            for field, info in type(value).model_fields.items()
            if field not in _NOT_CONTENT
            and value.labels(field)
            and ((item := getattr(value, field)) != info.default or field in NULL_IS_A_LABEL)
        }
    if isinstance(value, dict):
        return {key: _content(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
