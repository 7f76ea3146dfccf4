"""Calibrations and generated drafts, for a terminal."""

from collections.abc import Iterator

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import new_table
from spanjury_evaluator.domain.run import JudgeRecord
from spanjury_evaluator.domain.units import show
from spanjury_evaluator.services.calibration.agreement import Agreement, Estimate
from spanjury_evaluator.services.calibration.calibrate import Calibration
from spanjury_evaluator.services.calibration.failing_steps import StepCalibration
from spanjury_evaluator.services.generation.tasks import Generated

MOST_SHOWN = 10
NO_JUDGE = "No judge is set (SPANJURY_JUDGE_MODEL), so only the baseline is shown."


def spend_line(record: JudgeRecord) -> str:
    parts = [f"{record.calls} calls to {record.model}", f"{record.cache_hits} from the cache"]
    if record.input_tokens is not None and record.output_tokens is not None:
        parts.append(f"{record.input_tokens:,} tokens in and {record.output_tokens:,} out")
    parts.append("cost unknown" if record.usd is None else show(record.usd, "usd"))
    return ", ".join(parts) + "."


def print_calibration(found: Calibration | StepCalibration) -> None:
    if isinstance(found, StepCalibration):
        _print_steps(found)
        return
    out = console()
    out.print(
        f"{found.metric}: {found.rows} rows in {found.groups} groups,"
        f" {found.labelled_fail} labelled as failures",
        style="bold",
    )
    named = {found.model or "": found.judge, "word overlap": found.baseline}
    columns = {name: _figures(column) for name, column in named.items() if column}
    table = new_table("", *columns)
    for row in next(iter(columns.values())):
        table.add_row(row, *(figures[row] for figures in columns.values()))
    out.print(table)
    for note in _notes(found):
        out.print(note)
    for each in found.disagreements[:MOST_SHOWN]:
        out.print(
            f"\n{one_line(each.id)}: labelled {each.label}, judged {each.verdict}", style="bold"
        )
        out.print(f"  answer: {one_line(each.answer, 200)}\n  judge:  {one_line(each.reason, 300)}")
    if (more := len(found.disagreements) - MOST_SHOWN) > 0:
        out.print(f"\n{more} more disagreements are in --json.")
    out.print()


def _print_steps(found: StepCalibration) -> None:
    out = console()
    out.print(f"{found.metric}: {found.rows} failed runs in {found.groups} groups", style="bold")
    table = new_table("", "named a step", "the labelled one", "of all runs (95% interval)")
    for name, hits in ((found.model, found.judge), ("rules alone", found.baseline)):
        if hits:
            table.add_row(name, str(hits.named), str(hits.right), _interval(hits.accuracy, ".1%"))
    out.print(table)
    if found.lead:
        out.print(
            f"\nThe judge {_standing(found.lead)} the rules: {_interval(found.lead, '+.1%')}."
        )
    else:
        out.print(f"\n{NO_JUDGE}")
    for each in found.disagreements[:MOST_SHOWN]:
        said = "none" if each.suggested is None else f"{each.suggested}. {each.reason}"
        out.print(one_line(f"{each.id}: labelled {each.labelled}, suggested {said}", 300))
    if (more := len(found.disagreements) - MOST_SHOWN) > 0:
        out.print(f"{more} more disagreements are in --json.")


def print_generated(done: Generated) -> None:
    out = console()
    table = new_table("draft", "type", "user", "from")
    for draft in done.drafts:
        case = draft.case
        kind = case.category or case.type
        table.add_row(
            draft.id, kind, one_line(" / ".join(case.outline), 80), one_line(case.source or "")
        )
    if done.drafts:
        out.print(table)
    for why, number in done.dropped.items():
        out.print(f"Dropped {number} that {why}.")
    for why, number in done.faults.items():
        out.print(f"Failed requests ({number}): {one_line(why, None)}")
    out.print(spend_line(done.spend))
    advice = " Review them with `spanjury drafts list` or in the dashboard." if done.drafts else ""
    out.print(f"{len(done.drafts)} model-written drafts were added.{advice}")


def _figures(found: Agreement) -> dict[str, str]:
    return {
        "accuracy": _interval(found.accuracy, ".1%"),
        "precision": _interval(found.precision, ".1%"),
        "recall": _interval(found.recall, ".1%"),
        "kappa": _interval(found.kappa, ".2f"),
        "failures caught": str(found.caught),
        "failures missed": str(found.missed),
        "false alarms": str(found.false_alarms),
        "unscored": str(found.unscored),
    }


def _notes(found: Calibration) -> Iterator[str]:
    yield "\nPrecision and recall are of failures. Intervals are 95%. Unscored rows count as wrong."
    if found.threshold is not None:
        yield f"Word overlap passes from {found.threshold:.3f}, a threshold fitted on these rows."
    if found.judge is None:
        yield NO_JUDGE
    if lead := found.lead:
        yield f"The judge {_standing(lead)} word overlap: accuracy {_interval(lead, '+.1%')}."
    if lead and (wrong := found.baseline_wrong):
        yield f"It is right on {found.judge_right_there} of the {wrong} that overlap gets wrong."


def _standing(lead: Estimate) -> str:
    ahead, behind = (lead.low or 0) > 0, (lead.high or 0) < 0
    return "beats" if ahead else "is worse than" if behind else "is not shown to beat"


def _interval(estimate: Estimate, form: str) -> str:
    if estimate.value is None:
        return "n/a"
    ends = "" if estimate.low is None else f" ({estimate.low:{form}} to {estimate.high:{form}})"
    return f"{estimate.value:{form}}{ends}"
