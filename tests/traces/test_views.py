"""The SQL views agree with the EvalTrace."""

from collections import Counter, defaultdict

import pytest

from spanjury_collector.sql import run_sql
from spanjury_evaluator.traces.rebuild import read_traces
from tests.traces.conftest import RECORDINGS

VIEWS = ("sessions", "model_calls", "tool_calls", "module_latency")


@pytest.fixture(params=["recordings", "captures"])
def sessions(request):
    if request.param == "captures":
        return [each["session_id"] for each in request.getfixturevalue("captures").values()]
    return [file.name.partition(".")[0] for file in RECORDINGS.iterdir()]


def test_views_agree_with_the_trace(recorded, sessions):
    rows = defaultdict(list)
    for view in VIEWS:
        for row in run_sql(recorded, f"SELECT * FROM {view} ORDER BY Timestamp").records():
            rows[view, row["SessionId"]].append(row)
    traces = read_traces(recorded, sessions)
    assert len(traces) == len(sessions)
    for session, trace in traces.items():
        check_session(*rows["sessions", session], trace)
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


def check_model_calls(rows, trace):
    for row, call in zip(rows, trace.calls, strict=True):
        for field, value in call.model_dump().items():
            expected = pytest.approx(value, abs=0.01) if isinstance(value, float) else value
            assert row[field.title().replace("_", "")] == expected, (trace.session_id, field)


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
    if trace.turns[0].span_id == trace.calls[0].span_id:  # time between traces is in none of them
        del in_trace["other"]
    assert dict(in_sql) == pytest.approx(dict(in_trace), abs=2), trace.session_id
