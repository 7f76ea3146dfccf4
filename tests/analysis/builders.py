"""Results and runs made by hand."""

from spanjury_evaluator.analysis.aggregate import summarize
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.run import CaseResult, FullRun, Measures
from spanjury_evaluator.domain.verdict import Cause, Verdict

HOSTILE = (
    "from $5 to $9, **x**, ![a](p.png), <b> | `` \x1b[31m\x00\n\n# <script>alert(1)</script>]]>"
)


def result(number, status="pass", *, case=None, verdicts=None, ms=None, cost=None, **fields):
    """Case `number`. A verdict is a status or the fields of one; a failure blames the tool."""
    if status == "fail":
        fields.setdefault("cause", Cause(module="tool", evidence="bad id", kind="wrong_argument"))
    fields.setdefault(
        "measures",
        Measures(latency=({"end_to_end": ms},) if ms else (), cost=(cost,) if cost else ()),
    )
    fields.setdefault("id", f"c{number}")
    return CaseResult(
        position=number * 100 + fields.get("repeat", 0),
        status=status,
        case=Case(**{"id": fields["id"], "user_input": f"question {number}", **(case or {})}),
        verdicts={name: verdict(given) for name, given in (verdicts or {}).items()},
        **fields,
    )


def verdict(given):
    return Verdict(**{"reason": "", **({"status": given} if isinstance(given, str) else given)})


def run(results, **fields):
    results = tuple(results)
    counts = {"planned": len(results), "finished": len(results)}
    fields = {"status": "done", "agent": "shop", **counts, **fields}
    return FullRun(cases=results, summary=summarize(results), **fields)


def failing(count, failed=(), **fields):
    """A run of `count` cases, of which those numbered in `failed` fail."""
    statuses = ("fail" if number in failed else "pass" for number in range(count))
    return run((result(number, status) for number, status in enumerate(statuses)), **fields)
