"""Conversations in a few lines, read from their spans as an imported transcript is."""

from benchmarks.diagnosis.planting import exchange, says
from benchmarks.diagnosis.runs import as_run, score
from tests.metrics.builders import case


def user(text):
    return [{"role": "user", "content": text}]


def agent(text):
    return [says(text)]


def tool(name, result, **arguments):
    return exchange(name, arguments, result)


def diagnose(*parts, edit=None, tools=None, **labels):
    """Each cause as (kind, origin, its message), and the score. The system prompt is message 0."""
    messages = [{"role": "system", "content": "Be brief."}, *(m for part in parts for m in part)]
    row = {"id": "s", "messages": messages, "expected_actions": [], "expected_outputs": []}
    run = as_run(row | {"tools": tools}, edit)
    scored = score(run.trace, case(run.case.user_input, **labels) if labels else None)
    causes = [cause for cause in (scored.cause, *scored.other_causes) if cause]
    return [(cause.kind, cause.origin, run.message_of(cause)) for cause in causes], scored
