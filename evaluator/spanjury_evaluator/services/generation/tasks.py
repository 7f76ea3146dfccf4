"""The jobs behind `spanjury generate`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from spanjury_collector.errors import UserError
from spanjury_collector.store import open_store
from spanjury_evaluator.datasets.files import load_cases, locate_cases
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.run import JudgeRecord
from spanjury_evaluator.domain.settings.file import Settings
from spanjury_evaluator.metrics.judges.judge import need_judge
from spanjury_evaluator.services.drafts import Draft, Drafts
from spanjury_evaluator.services.generation.kinds import (
    USERS,
    VARIANTS,
    dataset_type,
    rubric_categories,
)
from spanjury_evaluator.services.generation.sources import read_passages
from spanjury_evaluator.services.generation.writer import Writer

MOST_VARIANTS = 10  # of one kind, for one case


class Generated(Record):
    drafts: tuple[Draft, ...]
    dropped: dict[str, int]  # cases, by why
    faults: dict[str, int]  # calls, by why
    spend: JudgeRecord


def generate_cases(
    settings: Settings,
    sources: Sequence[str] = (),
    scenario: str | None = None,
    *,
    types: Sequence[str] = (),
    categories: Sequence[str] = (),
    users: bool = False,
    count: int = 20,
    language: str | None = None,
    dataset: Path | None = None,
) -> Generated:
    if not sources and not (scenario or "").strip():
        raise UserError("name documents or URLs, or give --scenario or --variants-of")
    kinds = [*map(dataset_type, types), *(k for c in categories for k in rubric_categories(c))]
    kinds += [USERS] if users else []
    kinds = kinds or [dataset_type("KNOWLEDGE_QA" if sources else "BASIC_FUNCTION")]
    passages = read_passages(sources)
    return _generate(
        settings, dataset, (), lambda w: w.write_cases(kinds, count, passages, scenario, language)
    )


def generate_variants(
    settings: Settings,
    parents: Sequence[Path],
    kinds: Sequence[str] = (),
    each: int = 1,
    dataset: Path | None = None,
) -> Generated:
    if unknown := [kind for kind in kinds if kind not in VARIANTS]:
        raise UserError(
            "--variant: unknown value {typed!r}; use {variants}",
            typed=unknown[0],
            variants=", ".join(VARIANTS),
        )
    if each > MOST_VARIANTS:
        raise UserError(
            "--count is for each case and kind here, and is {limit} at most", limit=MOST_VARIANTS
        )
    cases, chosen = load_cases(parents), list(dict.fromkeys(kinds or VARIANTS))
    return _generate(settings, dataset, cases, lambda w: w.write_variants(cases, chosen, each))


def _generate(
    settings: Settings,
    dataset: Path | None,
    parents: Sequence[Case],
    write: Callable[[Writer], Awaitable[None]],
) -> Generated:
    if dataset and dataset.is_dir():
        raise UserError(
            "--dataset names the file that drafts go into; {dataset} is a folder", dataset=dataset
        )
    there = locate_cases([dataset], allow_empty=True) if dataset and dataset.exists() else []
    known = [*parents, *(located.case for located in there)]
    meant_for = str(dataset.absolute()) if dataset else None

    async def job() -> Generated:
        async with need_judge(settings.judge, settings.prices) as judge:
            with open_store() as store:
                writer = Writer(judge, Drafts(store), known, meant_for)
                await write(writer)
            return Generated(
                drafts=tuple(writer.added),
                dropped=writer.dropped,
                faults=writer.faults,
                spend=judge.record(),
            )

    return asyncio.run(job())
