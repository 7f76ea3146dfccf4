"""Whatever the spans hold, the EvalTrace is built and can be stored."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanjury_collector.records import Event, Span
from spanjury_collector.sql.keys import ROLES
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.traces import keys
from tests.traces.spans import agent, chat, read, span, tool, turn_of


def stored(trace):
    return EvalTrace.model_validate_json(trace.model_dump_json())


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ('{"order": 9007199254740993123456789}', {"order": 9007199254740993123456789}),
        (r'{"a": "ok\ud83d", "b": "\ud83d\ude00", "c": "\\ud83d"}',
         {"a": "ok\ufffd", "b": "😀", "c": r"\ud83d"}),
        ('{"cut": "sho', '{"cut": "sho'),
        ("[" * 190 + "]" * 190, "[" * 190 + "]" * 190),
        ("[" * 5000, "[" * 5000),
    ],
    ids=["long integer", "half an emoji", "cut", "deep", "deeper"],
)  # fmt: skip
def test_arguments_survive(sent, expected):
    assert stored(read(tool("t", 0, 1, None, sent))).tool_calls[0].arguments == expected


@pytest.mark.parametrize("make", [lambda *a: span("s", *a), chat, lambda *a: tool("t", *a)])
def test_a_tree_5000_deep(make):
    spans = [agent(0, 20_000)]
    for depth in range(1, 5000):
        spans.append(make(depth, 20_000 - depth, spans[-1]))
    assert turn_of(*spans).steps[-1].depth == 4999


def test_a_parent_cycle_loses_no_span():
    root = agent(0, 9)
    child = chat(1, 2, root, tokens=3)
    assert read(replace(root, parent_id=child.span_id), child).input_tokens == 3


def test_a_turn_that_ends_before_it_starts_has_no_duration():
    turn = turn_of(agent(9, 0))
    assert (turn.duration_ms, turn.module_ms) == (None, {})


VOCABULARY = """role user assistant tool type text content parts tool_call tool_calls function name
arguments id messages choices message output input inputs input_str args kwargs data toolUse prompt
toolResult tool_call_response tool-result documents metadata score usage blocks tool_name
image image_url file source url modality parameters resume tools system"""
WORDS = st.sampled_from(VOCABULARY.split())
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from([1e308, -1, "\ud83d", "", True]) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
).map(json.dumps)
CONTENT_KEYS = [
    keys.USAGE_OBJECT, keys.LITELLM_USAGE, "gen_ai.usage.input_tokens", "gen_ai.usage.total_tokens",
    "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response", "span.type", "tool_input",
    *keys.TOOL_ARGUMENTS, *keys.TOOL_RESULT, *keys.FIRST_TOKEN_WAITS, *keys.MODEL_CALL_SIGNS,
    *keys.TOOL_DEFINITIONS, *keys.FINISH_REASON, *keys.AGENT_NAME, keys.HANDOFF_TARGET,
    keys.STATUS_MESSAGE, "llm.tools.0.tool.json_schema", "gen_ai.request.stop",
    keys.INPUT_MESSAGES, keys.OUTPUT_MESSAGES, keys.FIRST_TOKEN_TIME, keys.REQUEST_PARAMETERS,
    "gen_ai.retrieval.documents", "gen_ai.memory.records", "gen_ai.system_instructions",
    "ai.prompt", "ai.response.toolCalls", "langfuse.observation.usage_details", "metadata",
    "gen_ai.prompt.0.content", "llm.input_messages.0.message.content", "spanjury.intents",
    "spanjury.skill", "spanjury.route", "spanjury.memory.turns", "body", "content", "message",
]  # fmt: skip
KINDS = [{key: value} for key, values in ROLES.items() for value in values]
KINDS += [
    {},
    {"spanjury.run.id": "r"},
    {"spanjury.module": "perception"},
    {"spanjury.module": "tool"},
]


@st.composite
def sessions(draw):
    spans = []
    for number in range(draw(st.integers(1, 7))):
        content = dict.fromkeys(CONTENT_KEYS, draw(VALUES))
        event = draw(st.sampled_from(["gen_ai.choice", "gen_ai.user.message"]))
        spans.append(
            Span(
                trace_id=draw(st.sampled_from("ttu")),
                span_id=str(number),
                parent_id=draw(st.sampled_from(["", "0", "0", "1", "2", "3"])),
                name="span",
                start_ns=draw(st.integers(0, 9)) * 10**7,
                duration_ns=draw(st.sampled_from([None, 0, 10**7, 3 * 10**7, 10**8])),
                attributes=draw(st.sampled_from(KINDS)) | draw(st.sampled_from([content, {}])),
                status=draw(st.sampled_from(["Ok", "Ok", "Error"])),
                events=(Event(0, event, content),),
                scope=draw(st.sampled_from(["a", "strands", "spanjury"])),
            )
        )
    return spans


@settings(max_examples=300)
@given(sessions(), st.randoms())
def test_any_spans_in_any_order(spans, random):
    trace = read(*spans)
    assert stored(trace) == trace == read(*random.sample(spans * 2, len(spans) * 2))
    steps = [step.span_id for turn in trace.turns for step in turn.steps]
    assert len(steps) == len(set(steps))
    for turn in trace.turns:
        assert sum(turn.module_ms.values()) == pytest.approx(turn.duration_ms or 0)
        assert all(ms >= 0 for ms in turn.module_ms.values())
