"""The jobs behind `spanjury judge check` and `spanjury calibrate`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import count
from pathlib import Path
from typing import TypeVar

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_evaluator.diagnosis.suggestion import suggest
from spanjury_evaluator.domain.run import JudgeRecord
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.domain.verdict import Cause, Verdict
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.custom import load_metrics
from spanjury_evaluator.metrics.judges.judge import Judge, all_of, need_judge
from spanjury_evaluator.metrics.judges.prompts import FAILING_STEP, builtin_prompts
from spanjury_evaluator.metrics.judges.question import Question
from spanjury_evaluator.services.calibration.calibrate import Calibration, calibrate
from spanjury_evaluator.services.calibration.failing_steps import (
    LabelledRun,
    StepCalibration,
    calibrate_steps,
    labelled_run,
)
from spanjury_evaluator.services.calibration.labels import (
    LabelFile,
    Labelled,
    read_labels,
    stored_labels,
)
from spanjury_evaluator.storage.archive import Archive

Progress = Callable[[int, int], None]  # done, of how many
Row = TypeVar("Row")
Answer = TypeVar("Answer")


def check_judge(settings: Settings) -> tuple[dict[str, Verdict], JudgeRecord]:
    """The verdicts on a right and a wrong answer, never from the cache."""

    def asking(answer: str) -> Question:
        data = {"user": "What is the capital of France?", "answer": answer, "reference": "Paris"}
        return Question(builtin_prompts()["task_completion"], lambda: data)

    uncached = settings.model_copy(
        update={"judge": settings.judge.model_copy(update={"cache": False})}
    )
    questions = [asking("It is Paris."), asking("It is Rome.")]
    verdicts, record = asyncio.run(_ask(uncached, _verdict, questions))
    return dict(zip(("right", "wrong"), verdicts, strict=True)), record


def calibrate_judge(
    settings: Settings,
    file: Path | None,
    metric: str | None = None,
    run: str | None = None,
    *,
    rejudge: bool = False,
    limit: int | None = None,
    progress: Progress | None = None,
) -> tuple[Sequence[Calibration | StepCalibration], JudgeRecord | None]:
    """One calibration for each metric and judge, and what any new verdicts cost."""
    if file and run:
        raise UserError("--run picks stored reviews, so it does not go with a file")
    given = LabelFile(file) if file else None
    if given and (metric == FAILING_STEP or (not metric and given.has(FAILING_STEP))):
        return _calibrate_suggestions(settings, given.read(labelled_run, limit), progress)
    labels = {name: rows[:limit] for name, rows in _labels(settings, given, metric, run).items()}
    if rejudge or (file and settings.judge.model):
        questions = [row.question for rows in labels.values() for row in rows]
        verdicts, record = asyncio.run(_ask(settings, _verdict, questions, progress))
        each = iter(verdicts)
        found = [
            calibrate(name, rows, [next(each) for _ in rows], record.model)
            for name, rows in labels.items()
        ]
        return found, record
    if file:
        found = [calibrate(name, rows, None, None) for name, rows in labels.items()]
        if not found[0].baseline:
            raise UserError("set SPANJURY_JUDGE_MODEL: these rows have no baseline to show alone")
        return found, None
    by_judge: dict[tuple[str, str | None], list[Labelled]] = {}
    for name, rows in labels.items():
        for row in rows:
            by_judge.setdefault((name, row.judge), []).append(row)
    return [
        calibrate(name, rows, [row.recorded for row in rows if row.recorded], model)
        for (name, model), rows in by_judge.items()
    ], None


def _calibrate_suggestions(
    settings: Settings, rows: list[LabelledRun], progress: Progress | None
) -> tuple[list[StepCalibration], JudgeRecord | None]:
    if not settings.judge.model:
        return [calibrate_steps(rows, None, None)], None

    async def one(judge: Judge, row: LabelledRun) -> Cause | None:
        return await suggest(judge, row.case, row.trace, row.findings)

    suggested, record = asyncio.run(_ask(settings, one, rows, progress))
    return [calibrate_steps(rows, suggested, record.model)], record


def _labels(
    settings: Settings, file: LabelFile | None, name: str | None, run: str | None
) -> dict[str, list[Labelled]]:
    judged = {name: metric for name, metric in METRICS.items() if "judge" in metric.by}
    metrics = judged | {own.name: own for own in load_metrics(settings.metrics, settings.folder)}
    if name is not None and name not in metrics:
        raise UserError(
            "no judge scores a metric {name!r}; choose from {metrics}",
            name=name,
            metrics=", ".join(metrics),
        )
    if file:
        return read_labels(file, metrics, name)
    with open_store() as store:
        archive = Archive(store)
        return stored_labels(archive, metrics, name, archive.find(run).id if run else None)


async def _verdict(judge: Judge, asked: Question | Verdict) -> Verdict:
    return await judge.answer(asked) if isinstance(asked, Question) else asked


async def _ask(
    settings: Settings,
    ask: Callable[[Judge, Row], Awaitable[Answer]],
    rows: Sequence[Row],
    progress: Progress | None = None,
) -> tuple[list[Answer], JudgeRecord]:
    done = count(1)
    async with need_judge(settings.judge, settings.prices) as judge:

        async def one(row: Row) -> Answer:
            answer = await ask(judge, row)
            if progress:
                progress(next(done), len(rows))
            return answer

        return await all_of(map(one, rows)), judge.record()
