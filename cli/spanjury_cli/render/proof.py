"""What `spanjury prove` found, and what `spanjury ask` was told."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.padding import Padding
from rich.text import Text

from spanjury_cli.output import console, one_line
from spanjury_evaluator.domain.run import CaseResult, Run
from spanjury_evaluator.domain.values import as_text
from spanjury_evaluator.present.case import CaseView

if TYPE_CHECKING:
    from spanjury_evaluator.services.asking import Asked

_COLOURS = {"confirmed": "green", "refuted": "red", "flaky": "yellow"}


def print_proofs(run: Run, results: Sequence[CaseResult]) -> None:
    out = console()
    if not results:
        out.print(f"Run {run.id} has no failure to prove.")
        return
    for result in results:
        fault, proof = CaseView(result).fault, result.proof
        assert fault and proof
        outcome = Text(proof.result, _COLOURS.get(proof.result, "dim"))
        out.print(Text("  ").join([Text(one_line(result.id), "bold"), outcome]))
        lines = [f"{fault.label}: {fault.title}. {fault.cause.evidence}", *fault.proof]
        for line in lines:
            out.print(Padding.indent(Text(one_line(str(line), None)), 2))
        out.print()
    calls = sum(result.proof.model_calls for result in results if result.proof)
    confirmed = sum(result.proof.result == "confirmed" for result in results if result.proof)
    out.print(f"Confirmed {confirmed} of {len(results)}, in {calls} model calls.")


def print_replies(asked: "Asked") -> None:
    out = console()
    replies = {f"Reply {n} of {asked.model}": each for n, each in enumerate(asked.replies, 1)}
    for title, reply in {f"Recorded (span {asked.span_id})": asked.recorded, **replies}.items():
        out.print(Text(one_line(title), "bold"))
        lines = (reply.content or "").splitlines() if reply else []
        lines += [f"{c.name}({as_text(c.arguments)})" for c in (reply.tool_calls if reply else ())]
        for line in lines or ["(nothing)"]:
            out.print(Padding.indent(Text(one_line(line, None)), 2))
