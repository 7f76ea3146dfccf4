"""One case of a run: what was said and done, and each verdict."""

from rich.table import Table
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import COLOURS, status_word
from spanjury_cli.render.trace import print_trace
from spanjury_evaluator.present.case import CaseView


def print_case(view: CaseView) -> None:
    out, result = console(), view.result
    status = _status(view.status)
    out.print(Text("  ").join([Text(one_line(result.id), "bold"), status, _text(view.reason)]))
    if fault := view.fault:
        cause = fault.cause
        places = [cause.agent and f"agent {cause.agent}", cause.span_id and f"span {cause.span_id}"]
        where = f" ({', '.join(filter(None, places))})" if any(places) else ""
        label = "Fault" if fault.note else "Cause"
        out.print(_text(f"{label}: {cause.module}{where}. {cause.evidence} {fault.note}", "red"))
        out.print(_text(fault.look_at, "dim"))
    verdicts = Table.grid(padding=(0, 2))
    for name, code, verdict in view.verdicts:
        verdicts.add_row(one_line(name), _status(code), _text(verdict.reason))
    out.print("", verdicts, "")
    if result.trace:
        print_trace(result.trace)


def _status(code: str) -> Text:
    return Text(status_word(code), COLOURS.get(code, "dim"))


def _text(words: object, style: str = "") -> Text:
    return Text(one_line(str(words), None), style)
