"""One case of a run: what was said and done, and each verdict."""

from rich.table import Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.trace import print_trace
from spanjury_evaluator.diagnosis.advice import advice
from spanjury_evaluator.domain.run import CaseResult

COLOURS = {"pass": "green", "fail": "red", "unscored": "yellow"}


def print_case(result: CaseResult) -> None:
    out = console()
    status = Text(result.status, f"bold {COLOURS.get(result.status, 'dim')}")
    out.print(
        Text.assemble((one_line(result.id), "bold"), "  ", status, "  ", one_line(result.reason))
    )
    if fault := result.cause or result.lucky:
        label = "Cause" if result.cause else "Passed in spite of"
        span = f" (span {fault.span_id})" if fault.span_id else ""
        out.print(one_line(f"{label}: {fault.module}{span}. {fault.evidence}", None), style="red")
        out.print(advice(fault.module, fault.kind).look_at, style="dim")
    verdicts = Table.grid(padding=(0, 2))
    for name, verdict in result.verdicts.items():
        if verdict.status != "not_applicable":
            status = Text(verdict.status, COLOURS.get(verdict.status, "dim"))
            verdicts.add_row(one_line(name), status, one_line(verdict.reason, None))
    out.print("", verdicts, "")
    if result.trace:
        print_trace(result.trace)
