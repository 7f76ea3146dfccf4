"""Replies as the vendors' own clients read them, and edits in each API."""

import json

import httpx2
import pytest
from openai import OpenAI

from spanjury._replay.models import endpoint_of
from spanjury_evaluator.domain.messages import Message, Request
from spanjury_evaluator.domain.steps import Usage
from spanjury_evaluator.replay.models.formats import FORMATS, read_reply, write_reply
from spanjury_evaluator.replay.models.intervention import Intervening, Intervention
from spanjury_evaluator.replay.models.request import ModelRequest

CALLS = tuple(Request(id=f"call_{n}", name="find", arguments={"id": f"订单{n}"}) for n in range(2))
SAID = Message(role="assistant", content="Let me look. 请稍等。" * 5, tool_calls=CALLS)
ASKED = [{"role": "user", "content": "Hi"}]


def client_of(kind, endpoint, reply):
    def answer(request):
        written = write_reply(endpoint, json.loads(request.content), reply)
        return httpx2.Response(200, headers=written.headers, content=written.body)

    return kind(api_key="none", http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))


def made_up(endpoint):
    reply = FORMATS[endpoint].reply(SAID, "x", Usage(input_tokens=7, output_tokens=3), False)
    return reply | {"model": "m"}


def test_chat_completions():
    chat = client_of(OpenAI, "/chat/completions", made_up("/chat/completions")).chat.completions
    with chat.stream(model="m", messages=ASKED, stream_options={"include_usage": True}) as stream:
        replies = [stream.get_final_completion(), chat.create(model="m", messages=ASKED)]
    for reply in replies:
        said = reply.choices[0].message
        assert (said.content, reply.usage.total_tokens) == (SAID.content, 10)
        assert [json.loads(c.function.arguments) for c in said.tool_calls] == [
            c.arguments for c in CALLS
        ]


def test_responses():
    responses = client_of(OpenAI, "/responses", made_up("/responses")).responses
    with responses.stream(model="m", input="Hi") as stream:
        text = "".join(event.delta for event in stream if event.type.endswith("text.delta"))
        replies = [stream.get_final_response(), responses.create(model="m", input="Hi")]
    for reply in replies:
        assert (reply.output_text, text, reply.usage.total_tokens) == (
            SAID.content,
            SAID.content,
            10,
        )
        assert [item.call_id for item in reply.output[1:]] == ["call_0", "call_1"]


def test_messages():
    anthropic = pytest.importorskip("anthropic")
    thought = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    whole = made_up("/messages")
    whole["content"].insert(0, thought)
    messages = client_of(anthropic.Anthropic, "/messages", whole).messages
    asked = {"model": "m", "messages": ASKED, "max_tokens": 9}
    with messages.stream(**asked) as stream:
        replies = [stream.get_final_message(), messages.create(**asked)]
    for reply in replies:
        thinking, text, *calls = reply.content
        assert (thinking.signature, text.text, reply.stop_reason) == (
            "c2ln",
            SAID.content,
            "tool_use",
        )
        assert [call.input for call in calls] == [call.arguments for call in CALLS]


@pytest.mark.parametrize("endpoint", FORMATS)
def test_a_stream_adds_up_to_its_reply_unless_it_is_cut_short(endpoint):
    text = write_reply(endpoint, {"stream": True}, made_up(endpoint)).text
    assert read_reply(endpoint, text.replace("\n", "\r\n")) == made_up(endpoint)
    assert read_reply(endpoint, text[: text.rindex("\n\n", 0, len(text) // 2)]) is None


@pytest.mark.parametrize(
    ("endpoint", "body"),
    [
        ("/embeddings", '{"data": [{"embedding": [0.5, -1e-07]}]}'),
        ("/models/gemini:streamGenerateContent", 'data: {"text": "a"}\n\ndata: {"text": "b"}\n\n'),
        ("/api/chat", '{"done": false}\n{"done": true}\n'),
    ],
)
def test_another_api_gets_back_what_it_sent(endpoint, body):
    assert endpoint_of("POST", f"http://localhost/v1{endpoint}?key=k", b'{"model": 1}') == endpoint
    assert write_reply(endpoint, {}, read_reply(endpoint, body)).text == body


def test_a_tools_request_is_not_taken_for_a_model_call():
    for path in ("/surveys/7/responses", "/channels/7/messages", "/api/chat", "/v1/chat-messages"):
        assert endpoint_of("POST", f"http://localhost{path}", b'{"text": "Hi"}') is None


def test_a_chat_stream_keeps_reasoning_and_arguments_that_come_in_pieces():
    def call(**function):
        return {"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": function}]}

    deltas = [{"role": "assistant", "reasoning_content": "Hm"}, {"reasoning_content": "m."}]
    deltas += [call(name="find", arguments='{"id"'), call(name="", arguments=": 7}")]
    choices = [{"index": 0, "delta": each, "finish_reason": None} for each in deltas]
    choices.append({"index": 0, "delta": {"content": None}, "finish_reason": "tool_calls"})
    text = ": ping\n\n" + "".join(f"data:{json.dumps({'choices': [each]})}\n\n" for each in choices)
    said = read_reply("/chat/completions", text)["choices"][0]["message"]
    assert said["reasoning_content"] == "Hmm."
    assert said["tool_calls"][0]["function"] == {"name": "find", "arguments": '{"id": 7}'}


@pytest.mark.parametrize("endpoint", FORMATS)
def test_edits_read_the_same_in_each_api(endpoint):
    wire, first = FORMATS[endpoint], Message(role="user", content="I am Ann")
    request = ModelRequest(endpoint, {wire.conversation: []})
    result = Message(role="tool", content="lost", tool_call_id="call_1")
    request.set_messages([Message(role="user", content="Where is it?"), SAID, result])
    request.set_system("Be brief.")
    request.add_text("Ships in 3 days.")
    request.insert_messages([first])
    assert request.replace_text("brief", "kind") and not request.replace_text("absent", "x")
    assert request.set_tool_result("call_1", "shipped") and not request.set_tool_result("no", "x")
    system, opening, *_, last = request.messages
    assert (system.content, opening) == ("Be kind.\n\nShips in 3 days.", first)
    assert (last.content, last.tool_call_id) == ("shipped", "call_1")


def test_a_live_call_does_not_refer_to_a_reply_that_we_made_up():
    playing = Intervening(Intervention("forced", forced=SAID))
    reply = playing.reply(ModelRequest("/responses", {"input": "Hi"}))
    output = {"type": "function_call_output", "call_id": "call_0", "output": "ok"}
    body = {"previous_response_id": reply["id"], "input": [output]}
    assert playing.reply(ModelRequest("/responses", body)) is None
    assert list(body) == ["input"] and "spanjury" not in json.dumps(body)
    assert [item.get("role") or item["call_id"] for item in body["input"]] == [
        *("user", "assistant", "call_0", "call_1", "call_0")
    ]
