"""One case of a run: what was said and done, and each verdict."""

from rich.table import Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import COLOURS, status_word
from spanjury_cli.render.trace import print_trace
from spanjury_evaluator.present.case import CaseView, FaultView


def print_case(view: CaseView) -> None:
    out, result = console(), view.result
    status = _status(view.status)
    out.print(Text("  ").join([Text(one_line(result.id), "bold"), status, _text(view.reason)]))
    if fault := view.fault:
        print_fault(fault)
    verdicts = Table.grid(padding=(0, 2))
    for name, code, verdict in view.verdicts:
        verdicts.add_row(one_line(name), _status(code), _text(verdict.reason))
    out.print("", verdicts, "")
    if result.trace:
        print_trace(result.trace)


def print_fault(fault: FaultView) -> None:
    out = console()
    said = f"{fault.label}: {fault.module}{_span(fault.cause.span_id)}. {fault.cause.evidence}"
    out.print(_text(f"{said} {fault.note}", "red"))
    out.print(_text(fault.basis))
    for line in filter(None, (fault.contrast, *fault.proof)):
        out.print(_text(line))
    for number, (span_id, evidence) in enumerate(fault.chain, 1):
        out.print(f"  {number}.", _text(f"{evidence}{_span(span_id)}"))
    out.print(_text(fault.look_at, "dim"))
    if fault.others:
        out.print("Other possible causes:")
    for other in fault.others:
        said = f"{other.module}{_span(other.cause.span_id)}. {other.cause.evidence}"
        out.print("  -", _text(said), _text(other.basis, "dim"))


def _span(span_id: str | None) -> str:
    return f" (span {span_id})" if span_id else ""


def _status(code: str) -> Text:
    return Text(status_word(code), COLOURS.get(code, "dim"))


def _text(words: object, style: str = "") -> Text:
    return Text(one_line(str(words), None), style)
