"""Small traces of kinds that were once misread, each with the right result."""

import json
from pathlib import Path

import pytest

from spanjury_collector.records import Span
from spanjury_evaluator.domain.prices import Prices
from spanjury_evaluator.metrics.measures import measure
from tests.traces.spans import read

REPORTED = Path(__file__).with_name("reported")
ASKED, ANSWERED = "Is my bike ready?", "Yes, it is ready."


def reported(name):
    (resource,) = json.loads((REPORTED / name / "trace.json").read_text("utf-8"))["resourceSpans"]
    return read(
        *(_span(s, part["scope"]) for part in resource["scopeSpans"] for s in part["spans"])
    )


def _span(fields, scope):
    start = int(fields["startTimeUnixNano"])
    return Span(
        trace_id=fields["traceId"],
        span_id=fields["spanId"],
        parent_id=fields.get("parentSpanId", ""),
        name=fields["name"],
        start_ns=start,
        duration_ns=int(fields["endTimeUnixNano"]) - start,
        attributes={a["key"]: str(*a["value"].values()) for a in fields.get("attributes", ())},
        kind="Server" if fields["kind"] == 2 else "Internal",
        scope=scope["name"],
    )


@pytest.mark.parametrize(
    ("name", "calls", "tokens"),
    [
        ("adk-native-content", 2, (180, 18, None)),
        ("cache-outside-input", 1, (9712, 40, 9000)),
        ("cached-token-keys", 1, (1000, 30, 600)),
        ("claude-agent-sdk-spans", 1, (9104, 80, 9000)),
        ("langfuse-usage-buckets", 1, (1000, 320, 600)),
        ("litellm-async-call", 1, (210, 12, None)),
        ("model-call-without-operation", 1, (31, 6, None)),
        ("reasoning-outside-output", 1, (100, 912, None)),
        ("spring-alibaba-react-agent", 2, (250, 20, None)),
        ("spring-running-totals", 3, (3300, 60, None)),
        ("usage-only-on-agent-span", None, (130, 800, None)),
    ],
)
def test_calls_and_tokens(name, calls, tokens):
    trace = reported(name)
    assert trace.model_calls == calls
    assert (trace.input_tokens, trace.output_tokens, trace.cached_input_tokens) == tokens


@pytest.mark.parametrize(
    ("name", "said", "tools"),
    [
        ("adk-native-content", (ASKED, ANSWERED), [("repair_status", {"ticket": "t7"})]),
        ("adk-openinference-empty-answer", (ASKED, ANSWERED), []),
        ("claude-agent-sdk-spans", (ASKED, None), [("Bash", None)]),
        ("gateway-makes-empty-turn", (ASKED, ANSWERED), []),
        ("notice-taken-for-question", (ASKED, ANSWERED), []),
        (
            "spring-alibaba-react-agent",
            ("Where is order A1?", "It has shipped."),
            [("get_order", {"id": "A1"})],
        ),
    ],
)
def test_the_one_turn(name, said, tools):
    trace = reported(name)
    assert trace.complete
    assert [(turn.input, turn.output) for turn in trace.turns] == [said]
    assert [(call.name, call.arguments) for call in trace.tool_calls if call.ok] == tools


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("bedrock-model-price", 0.45, 0.5),
        ("cache-outside-input", 0.005, 0.007),
        ("local-cache-hit-billed", 0, 0),
        ("usage-only-on-agent-span", 0.012, 0.013),
    ],
)
def test_price(name, least, most):
    measures = measure(reported(name), Prices())
    assert least <= measures.cost[0]["usd"] <= most
    assert measures.unpriced_calls == 0
