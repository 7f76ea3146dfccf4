"""Cases that a model wrote or that came from production, kept until someone reviews them."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import Field

from spanjury_collector.errors import UserError
from spanjury_collector.store import Store
from spanjury_evaluator.datasets.appending import append_cases
from spanjury_evaluator.datasets.attachments import abridged, with_each
from spanjury_evaluator.datasets.names import fold
from spanjury_evaluator.datasets.parsing import parse_case
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.storage.records import RecordStore


class Origin(StrEnum):
    MODEL = "model-written"
    PRODUCTION = "production"


class Review(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"


class Draft(Record):
    case: Case
    origin: Origin
    id: str = ""  # given when it is added
    note: str | None = None  # for the reviewer: the source passage, or what went wrong
    session_id: str | None = None  # deleting this session deletes the draft
    dataset: str | None = None  # the file that it is meant for, or was approved into
    review: Review = Review.PENDING
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Drafts:
    def __init__(self, store: Store) -> None:
        self._records = RecordStore(store, "draft", Draft)

    def add(self, drafts: Iterable[Draft], known: Iterable[Case] = ()) -> list[Draft]:
        """Keep and return those that repeat neither a `known` case nor any earlier draft."""
        earlier = self._records.all()
        seen = set(earlier)
        for case in (*known, *(draft.case for draft in earlier.values())):
            seen |= {_situation(case, case.mocks), _situation(case, None)}
        added = {}
        for draft in drafts:
            if (key := _situation(draft.case, draft.case.mocks)) not in seen:
                seen |= {key, _situation(draft.case, None)}
                added[key] = draft.model_copy(update={"id": key})
        if added:
            self._records.put(added)
        return list(added.values())

    def all(self, review: Review | None = Review.PENDING) -> list[Draft]:
        """Oldest first. With None, reviewed drafts too."""
        drafts = (draft for draft in self._records.all().values() if review in (None, draft.review))
        return sorted(drafts, key=lambda draft: (draft.created_at, draft.id))

    def find(self, ids: Sequence[str]) -> list[Draft]:
        """Each by its id, or by a start of it that no other has."""
        drafts = self._records.all()
        found = {}
        for start in ids:
            keys = [start] if start in drafts else [k for k in drafts if k.startswith(start)]
            if not start or len(keys) != 1:
                raise UserError(
                    "more than one draft has the id {id!r}; see `spanjury drafts list`"
                    if keys
                    else "no draft has the id {id!r}; see `spanjury drafts list`",
                    id=start,
                )
            found[keys[0]] = drafts[keys[0]]
        return list(found.values())

    def edit(self, draft_id: str, case: Case | dict[str, Any]) -> Draft:
        """Replace the case, given as a Case or in any spelling that a case file may use."""
        [draft] = self.unapproved([draft_id])
        case = case if isinstance(case, Case) else parse_case(case)
        # A reviewer is shown the short names of `data:` URLs.
        whole = {abridged(file): file for t in draft.case.user_turns for file in t.attachments}
        case = with_each(case, lambda file: whole.get(file, file))
        return self._update([draft], case=case, review=Review.PENDING)[0]

    def reject(self, ids: Sequence[str]) -> list[Draft]:
        """A rejected draft is remembered, so that it is not proposed again."""
        return self._update(self.unapproved(ids), review=Review.REJECTED)

    def approve(self, ids: Sequence[str], dataset: Path | None = None) -> list[Draft]:
        """Add each to `dataset`, or else to the file that it is meant for."""
        by_file: dict[str, list[Draft]] = {}
        for draft in self.unapproved(ids):
            if not (file := dataset or draft.dataset):
                raise UserError(
                    "name the dataset file for draft {draft}, with --to FILE", draft=draft.id
                )
            by_file.setdefault(str(file), []).append(draft)
        approved = []
        for file, drafts in by_file.items():
            cases = append_cases(Path(file), [_marked(draft) for draft in drafts])
            placed = [d.model_copy(update={"case": c}) for d, c in zip(drafts, cases, strict=True)]
            approved += self._update(placed, review=Review.APPROVED, dataset=file)
        return approved

    def unapproved(self, ids: Sequence[str]) -> list[Draft]:
        drafts = self.find(ids)
        for draft in drafts:
            if draft.review is Review.APPROVED:
                raise UserError(
                    "draft {draft} is already approved, into {dataset}",
                    draft=draft.id,
                    dataset=draft.dataset,
                )
        return drafts

    def _update(self, drafts: list[Draft], **changes: object) -> list[Draft]:
        updated = [draft.model_copy(update=changes) for draft in drafts]
        if updated:
            self._records.put({draft.id: draft for draft in updated})
        return updated


def _situation(case: Case, mocks: dict[str, Any] | None) -> str:
    """What the user says, whatever its case and punctuation, and what the tools reply."""
    said = [fold(message) or message for message in case.outline]
    said += [fold(case.user.persona or "")] if case.user else []
    said += [abridged(file) for turn in case.user_turns for file in turn.attachments]
    return hashlib.sha256(json.dumps([said, mocks], sort_keys=True).encode()).hexdigest()[:12]


def _marked(draft: Draft) -> Case:
    """The case, with a `source` that says where it came from."""
    source = draft.case.source or ""
    if not source.startswith(draft.origin):
        source = f"{draft.origin}: {source}" if source else draft.origin.value
    return draft.case.model_copy(update={"source": source})
