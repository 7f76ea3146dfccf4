"""People's labels, from a file or from stored reviews, each with the session that it is about."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from spanjury_collector.errors import BadValue, UserError, phrase_of
from spanjury_collector.phrases import Phrase, at
from spanjury_evaluator.datasets import values
from spanjury_evaluator.datasets.files import EXCEL, JSON, JSON_LINES, TABLES
from spanjury_evaluator.datasets.formats.json_text import parse_json
from spanjury_evaluator.datasets.formats.source import Document, Unreadable, read_bytes, read_text
from spanjury_evaluator.datasets.formats.tables import Row, split_csv
from spanjury_evaluator.datasets.names import field_named, fold
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.domain.case import Case, DatasetType
from spanjury_evaluator.domain.trace import Chunk, EvalTrace, Retrieval, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.judges.question import Question
from spanjury_evaluator.metrics.verdict import Metric
from spanjury_evaluator.services.reviews import Reviews
from spanjury_evaluator.storage.archive import Archive

T = TypeVar("T")

_COLUMNS = {
    name: column
    for column, names in {
        "answer": "answer output response actualoutput 回答 答案 实际输出",
        "context": "context contexts retrieved 上下文 检索内容",
        "label": "label passed faithful 标注 人工标注 是否通过",
    }.items()
    for name in names.split()
}
_LABELS = {
    **dict.fromkeys(("true", "yes", "1", "1.0", "pass", "passed", "是", "通过"), True),
    **dict.fromkeys(("false", "no", "0", "0.0", "fail", "failed", "否", "不通过", "未通过"), False),
}
# A file of labels for one of these metrics need not repeat its dataset type on every row.
_IMPLIED_TYPES = {
    "abnormal_input_handling": DatasetType.ABNORMAL_INPUT,
    "clarification_rate": DatasetType.AMBIGUOUS_INTENT,
    "multi_intent_recognition": DatasetType.MULTI_INTENT,
}


@dataclass(frozen=True, slots=True)
class Labelled:
    id: str
    group: str  # rows that share one are not independent
    should_pass: bool
    answer: str
    question: Question | Verdict  # as the metric puts it in a run
    recorded: Verdict | None = None  # the verdict that was reviewed
    judge: str | None = None  # the model that gave it


class LabelFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading(None):
            self._rows = list(_rows(path))
        if not self._rows:
            raise UserError("{path} has no rows with a question, an answer and a label", path=path)

    def has(self, field: str) -> bool:
        first = self._rows[0].value
        return isinstance(first, dict) and fold(field) in map(fold, first)

    def read(self, parse: Callable[[Any, int], T], limit: int | None = None) -> list[T]:
        """What `parse` makes of each row and its number."""
        parsed = []
        for number, row in enumerate(self._rows[:limit], 1):
            with self._reading(row):
                parsed.append(parse(row.value, number))
        return parsed

    @contextmanager
    def _reading(self, row: Document | None) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            line = row.line_of(()) if row else getattr(error, "line", None)
            place = Phrase("{path}, line {line}", path=self.path, line=line) if line else self.path
            raise UserError(at(place, phrase_of(error))) from None


def read_labels(
    file: LabelFile, metrics: Mapping[str, Metric], name: str | None
) -> dict[str, list[Labelled]]:
    """The rows of a file, under their metric: `name`, or what the label's column implies."""
    metric = metrics[name or ("faithfulness" if file.has("faithful") else "task_completion")]
    labelled = file.read(partial(_labelled, metric=metric))
    if not any(isinstance(each.question, Question) for each in labelled):
        reason = getattr(labelled[0].question, "phrase", "")
        raise UserError(
            "{path}: no row can be judged for {name}. {reason}",
            path=file.path,
            name=metric.name,
            reason=reason,
        )
    return {metric.name: labelled}


def stored_labels(
    archive: Archive, metrics: Mapping[str, Metric], name: str | None, run_id: str | None
) -> dict[str, list[Labelled]]:
    """By metric. Reviews of a verdict that code gave say nothing of a judge, and are left out."""
    found: dict[str, list[Labelled]] = {}
    reviews = [r for r in Reviews(archive.store).all(run_id) if name in (None, r.metric)]
    judges = {run: archive.find(run).judge for run in {review.run_id for review in reviews}}
    for review in reviews:
        results = archive.page(review.run_id, case_id=review.case_id, limit=1000, traces=True)
        result = next((r for r in results.items if r.position == review.position), None)
        metric, judge = metrics.get(review.metric), judges[review.run_id]
        if not (result and result.trace and metric and judge and review.metric in result.verdicts):
            continue
        if isinstance(question := metric.score(result.case, result.trace), Question):
            labelled = Labelled(
                f"{review.run_id}/{result.id}",
                result.case.group or result.id,
                review.should_pass,
                "\n".join(turn.output or "" for turn in result.trace.turns),
                question,
                result.verdicts[review.metric],
                judge.model,
            )
            found.setdefault(review.metric, []).append(labelled)
    if not found:
        raise UserError(
            "no judge's verdict has been reviewed: agree or disagree with some in the dashboard,"
            " or name a file of labels"
        )
    return found


def _rows(path: Path) -> Iterator[Document]:
    suffix = path.suffix.lower()
    if suffix in EXCEL:
        from spanjury_evaluator.datasets.formats.excel import sheet_rows

        for rows in sheet_rows(read_bytes(path)).values():
            yield from _table(rows)
        return
    if suffix not in (*JSON, *JSON_LINES, *TABLES):
        raise Unreadable("labels are read from .jsonl, .json, .csv, .tsv and .xlsx files")
    text = read_text(path)
    if suffix in TABLES:
        yield from _table(split_csv(text)[0])
        return
    document = parse_json(text)
    for part in map(document.part, range(len(document.value))):
        listed = isinstance(part.value, list)
        yield from map(part.part, range(len(part.value))) if listed else [part]


def _table(rows: list[Row]) -> Iterator[Document]:
    """Rows above the header are titles. An empty cell is not given, but an answer may be empty."""
    header: list[str] = []
    for row in rows:
        cells = [str(cell).strip() for cell in row.cells]
        if {"answer", "label"} <= {_COLUMNS.get(fold(cell)) for cell in cells}:
            header = cells
        elif header and any(cells):
            for heading, cell in zip(header, row.cells, strict=False):
                if isinstance(cell, Unreadable) and _is_read(heading):
                    raise cell
            if any(cells[len(header) :]):
                raise Unreadable("more cells than headings; quote a cell with a comma", row.line)
            pairs = zip(header, cells, strict=False)
            given = [(k, cell) for k, cell in pairs if cell or _COLUMNS.get(fold(k)) == "answer"]
            if len(dict(given)) < len(given):
                raise Unreadable("two columns have the same heading", row.line)
            yield Document(dict(given), lambda _, line=row.line: line)  # type: ignore[misc]


def _is_read(heading: str) -> bool:
    return fold(heading) in _COLUMNS or field_named(Case, heading) is not None


def _labelled(row: Any, number: int, metric: Metric) -> Labelled:
    if not isinstance(row, dict):
        raise BadValue("expected an object with question, answer and label")
    ours = [(_COLUMNS[fold(key)], value) for key, value in row.items() if fold(key) in _COLUMNS]
    if len(given := dict(ours)) < len(ours):
        raise BadValue("two fields both give the answer, the context or the label; keep one")
    if missing := {"answer", "label"} - given.keys():
        raise BadValue("there is no {field}", field=min(missing))
    if (label := _LABELS.get(values.name(given["label"]).lower())) is None:
        raise BadValue("label: expected true or false, pass or fail, 1 or 0")
    try:
        case = parse_case({key: value for key, value in row.items() if field_named(Case, key)})
    except UserError as error:
        raise BadValue(error.phrase) from None
    if implied := _IMPLIED_TYPES.get(metric.name):
        case = case.model_copy(update={"dataset_type": implied})
    answer, context = values.text(given["answer"]), given.get("context")
    texts = context if isinstance(context, list) else [context] if context else []
    searches = (Retrieval(chunks=tuple(Chunk(text=values.text(text)) for text in texts)),)
    turn = Turn(input=case.user_input, output=answer, retrievals=searches if texts else ())
    question = metric.score(case, EvalTrace(session_id="", complete=True, turns=(turn,)))
    name = case.id or f"row {number}"
    return Labelled(name, case.group or name, label, answer, question)
