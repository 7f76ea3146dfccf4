import json
import sys
from pathlib import Path

import openai
import pytest

import spanjury
from tests.scripted_model import Reply, scripted_model

CALL = """
    import openai
    message = {"role": "user", "content": "hello sk-a1B2a1B2a1B2a1B2a1B2"}
    openai.OpenAI().chat.completions.create(model="m", messages=[message])
"""


@pytest.fixture
def model():
    reply = Reply("hi there", tool_calls=[("find", {"id": "A1"})], input_tokens=90, cached_tokens=8)
    with scripted_model(lambda _: reply) as server:
        server.env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
        yield server


def test_a_streamed_call_with_90_messages(traced, model):
    messages = [{"role": "user", "content": f"message {n}"} for n in range(90)]
    with spanjury.session("s"):
        list(
            openai.OpenAI(base_url=model.url, api_key="none").chat.completions.create(
                model="m", messages=messages, stream=True, stream_options={"include_usage": True}
            )
        )
    found = traced.one("chat m").attributes
    assert (found["gen_ai.request.model"], found["session.id"]) == ("m", "s")
    assert found["gen_ai.usage.input_tokens"] == 90
    assert found["gen_ai.usage.cache_read.input_tokens"] == 8
    assert found["gen_ai.response.time_to_first_chunk"] > 0
    assert len(json.loads(found["gen_ai.input.messages"])) == 90
    assert "A1" in found["gen_ai.output.messages"]


def test_the_responses_api(traced):
    import httpx2

    text = {"type": "output_text", "text": "hi there", "annotations": []}
    message = {"type": "message", "role": "assistant", "status": "completed", "content": [text]}
    body = {
        "id": "r1",
        "object": "response",
        "model": "m",
        "status": "completed",
        "output": [message],
        "usage": {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9},
    }
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=body)))
    client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)
    client.responses.create(model="m", input="hello")
    (span,) = traced.spans
    assert span.attributes["gen_ai.usage.input_tokens"] == 7
    assert "hi there" in span.attributes["gen_ai.output.messages"]


def test_content_in_logs_is_masked_and_exported(program, sink, model):
    mode = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "event_only"}
    program("\n    import spanjury; spanjury.init()" + CALL, **model.env, **mode)
    assert "hello [masked]" in sink.logs
    assert [span.name for span in sink.spans] == ["chat m"]


def test_the_zero_code_route(program, sink, model):
    launcher = Path(sys.executable).with_name("opentelemetry-instrument")
    only_openai = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "langchain"}
    done = program(CALL, under=[launcher], **model.env, **only_openai)
    (span,) = sink.spans
    assert "hello [masked]" in str(span)
    assert not done.stderr
