"""Which runs may be compared, and which of their cases are the same."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Literal

import msgspec
from pydantic import ValidationError

from spanjury_collector.errors import UserError
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.analysis.basis import chosen_metrics
from spanjury_evaluator.analysis.outcomes import CaseOutcome, RunOutcomes
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult, Run


class _Grouped(msgspec.Struct):
    group: str | None = None


@dataclass(frozen=True)
class Pairing:
    pairs: list[tuple[CaseOutcome, CaseOutcome]]  # base, new
    groups: list[str]  # of each pair
    added: list[CaseOutcome]
    removed: list[CaseOutcome]


def difference(base: Run, new: Run) -> Phrase | None:
    """Why the figures of two runs do not mean the same, if they do not."""
    for (what, before), (_, after) in zip(
        _yardstick(base, new), _yardstick(new, base), strict=True
    ):
        if before != after:
            before, after = before or Phrase("none"), after or Phrase("none")
            return Phrase(
                "their {what} differs ({before} and {after})", what=what, before=before, after=after
            )
    return None


def unlike_amounts(*runs: Run) -> set[Literal["cost", "latency"]]:
    """What cannot be set side by side. A replay waits for no model, and its cost is a past one."""
    replayed = {run.is_replayed for run in runs}
    if True not in replayed:
        return set()
    return {"latency", "cost"} if False in replayed else {"latency"}


def _yardstick(run: Run, other: Run) -> list[tuple[Phrase, object]]:
    prompts = run.judge.prompts if run.judge else {}
    shared = sorted(prompts.keys() & (other.judge.prompts if other.judge else {}))
    user = run.simulated_user if other.simulated_user else None  # or no such case is shared
    return [
        (Phrase("basis"), run.basis),
        (Phrase("scope"), run.scope),
        (Phrase("profile"), run.profile),
        (Phrase("choice of metrics"), ", ".join(chosen_metrics(run))),
        (Phrase("judge"), run.judge.model if run.judge else None),
        (Phrase("simulated user"), user.model if user else None),
        *((Phrase("judge's prompt for {name}", name=name), prompts[name]) for name in shared),
        *(
            (Phrase("version of {name}", name=name), run.metrics[name])
            for name in sorted(run.metrics.keys() & other.metrics)
        ),
    ]


def pair(base: RunOutcomes, new: RunOutcomes) -> Pairing:
    """Pair cases by content, whatever their ids and order."""
    if reason := difference(base.run, new.run):
        raise UserError(
            "runs {first} and {second} cannot be compared: {reason}; score both the same way",
            first=base.run.id,
            second=new.run.id,
            reason=reason,
        )
    try:
        return _pair(dict(base.cases), new.cases)
    except (ValidationError, msgspec.ValidationError):
        raise UserError("an exported run holds a damaged case; export it again") from None


def _pair(before: dict[bytes, CaseOutcome], after: dict[bytes, CaseOutcome]) -> Pairing:
    partners = {case: before.pop(case) for case in after if case in before}
    for key in (_without_id, _content):  # the second finds all that the first does, but slowly
        if before and (left := {case: o for case, o in after.items() if case not in partners}):
            partners |= _take_alike(before, left, key)
    pairs = [(partners[case], outcome) for case, outcome in after.items() if case in partners]
    read = msgspec.json.Decoder(_Grouped).decode
    groups = [read(current.shown.case).group or current.shown.id for _, current in pairs]
    added = [outcome for case, outcome in after.items() if case not in partners]
    return Pairing(pairs, groups, added, list(before.values()))


def _take_alike(
    before: dict[bytes, CaseOutcome],
    after: dict[bytes, CaseOutcome],
    key: Callable[[CaseOutcome], Hashable],
) -> dict[bytes, CaseOutcome]:
    """Take out of `before` the cases that share a key with one of `after`."""
    waiting: dict[Hashable, deque[bytes]] = defaultdict(deque)
    for case, outcome in before.items():
        waiting[key(outcome)].append(case)
    found = ((case, waiting[key(outcome)]) for case, outcome in after.items())
    return {case: before.pop(same.popleft()) for case, same in found if same}


def _without_id(outcome: CaseOutcome) -> bytes:
    fields = msgspec.json.decode(outcome.shown.case, type=dict[str, msgspec.Raw])
    fields.pop("id", None)
    return msgspec.json.encode(fields)


def _content(outcome: CaseOutcome) -> str:
    from spanjury_evaluator.diagnosis.masking import case_hash

    shown = outcome.shown
    case = Case.model_validate_json(bytes(shown.case))
    return case_hash(CaseResult(id=shown.id, position=0, case=case, case_hash=shown.case_hash))
