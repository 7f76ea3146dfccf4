"""The SQL views agree with the EvalTrace."""

from collections import Counter, defaultdict

import pytest

from spanjury_evaluator.services.index import Index
from spanjury_evaluator.traces.rebuild import read_traces
from tests.traces.conftest import RECORDINGS

VIEWS = ("sessions", "turns", "steps", "model_calls", "tool_calls", "module_latency")


@pytest.fixture(params=["recordings", "captures"])
def sessions(request):
    if request.param == "captures":
        return [each["session_id"] for each in request.getfixturevalue("captures").values()]
    return list({file.name.partition(".")[0] for file in RECORDINGS.iterdir()})


def test_views_agree_with_the_trace(recorded, sessions):
    rows = defaultdict(list)
    for view in VIEWS:
        for row in Index(recorded).run_sql(f"SELECT * FROM {view} ORDER BY Timestamp").records():
            rows[view, row["SessionId"]].append(row)
    traces = read_traces(recorded, sessions)
    assert len(traces) == len(sessions)
    for session, trace in traces.items():
        check_session(*rows["sessions", session], trace)
        check_turns(rows["turns", session], rows["steps", session], trace)
        check_model_calls(rows["model_calls", session], trace)
        check_tool_calls(rows["tool_calls", session], trace)
        check_latency(rows["module_latency", session], trace)


def check_session(row, trace):
    outcomes = [call.ok for call in trace.tool_calls]
    assert row == row | {
        "Turns": len(trace.turns),
        "FailedTurns": sum(turn.error is not None for turn in trace.turns),
        "ModelCalls": trace.model_calls,
        "CallsWithUsage": trace.calls_with_usage,
        "InputTokens": trace.input_tokens,
        "OutputTokens": trace.output_tokens,
        "CachedTokens": trace.cached_input_tokens,
        "ToolCalls": len(outcomes),
        "FailedToolCalls": None if None in outcomes else outcomes.count(False),
    }


def check_turns(turns, steps, trace):
    assert [(r["Input"], r["Output"], r["Agent"], r["DurationMs"]) for r in turns] == [
        (turn.input, turn.output, turn.agent, turn.duration_ms) for turn in trace.turns
    ]
    assert Counter((r["Turn"], r["Kind"], r["Agent"], r["ExclusiveMs"]) for r in steps) == Counter(
        (number, step.kind, step.agent, step.exclusive_ms)
        for number, turn in enumerate(trace.turns, 1)
        for step in turn.steps
    )


def check_model_calls(rows, trace):
    by_span = {row["SpanId"]: row for row in rows}
    assert len(rows) == len(trace.calls)
    for call in trace.calls:
        row = by_span[call.span_id]
        for field, value in call.model_dump(exclude={"prompt", "reply", "summed"}).items():
            assert row[field.title().replace("_", "")] == value, (trace.session_id, field)
        asked = call.reply.tool_calls if call.reply else ()
        assert [each["Tool"] for each in row["Requests"]] == [each.name for each in asked]


def check_tool_calls(rows, trace):
    assert Counter((r["Tool"], r["SpanId"], r["Ok"], r["DurationMs"]) for r in rows) == Counter(
        (call.name, call.span_id, call.ok, call.duration_ms) for call in trace.tool_calls
    ), trace.session_id


def check_latency(rows, trace):
    in_sql, in_trace = Counter(), Counter()
    for row in rows:
        in_sql[row["Module"]] += row["Ms"]
    for turn in trace.turns:
        in_trace.update(turn.module_ms)
    assert dict(in_sql) == pytest.approx(dict(in_trace)), trace.session_id
