"""Exports that need more than their tool's usual shape."""

from spanjury_collector.formats import langfuse, phoenix
from spanjury_collector.records import Telemetry
from spanjury_evaluator.traces.rebuild import rebuild

START, END = "2026-01-31T09:30:00Z", "2026-01-31T09:30:05Z"


def test_claude_codes_spans_after_langfuse():
    def observation(id, parent, kind, name, attributes):
        fields = {"id": id, "traceId": "1", "parentObservationId": parent, "type": kind}
        attributes = {"span.type": name.removeprefix("claude_code.")} | attributes
        times = {"startTime": START, "endTime": END}
        return fields | times | {"name": name, "metadata": {"attributes": attributes}}

    usage = {"input_tokens": 120, "output_tokens": 30, "cache_read_tokens": 900}
    bash = {"span.type": "tool", "tool_name": "Bash", "full_command": "ls"}
    records = [
        observation("a", None, "AGENT", "claude_code.interaction", {}) | {"input": "List"},
        observation("b", "a", "GENERATION", "claude_code.llm_request", usage),
        observation("c", "a", "TOOL", "Bash", bash),
        observation("d", "c", "TOOL", "claude_code.tool.execution", {"success": False}),
    ]
    trace = rebuild("s", Telemetry([span for each in records for span in langfuse.spans(each)]))
    (turn,) = trace.turns
    assert (turn.input, trace.input_tokens, trace.output_tokens) == ("List", 1020, 30)
    assert [(c.name, c.arguments, c.ok) for c in turn.tool_calls] == [
        ("Bash", {"command": "ls"}, False)
    ]


def test_a_trace_from_phoenixs_command_line():
    span = {"name": "agent", "context": {"span_id": "b"}, "start_time": START}
    record = {"traceId": "a" * 32, "spans": [span]}
    assert phoenix.recognises(record)
    assert [(each.trace_id, each.name) for each in phoenix.spans(record)] == [("a" * 32, "agent")]
