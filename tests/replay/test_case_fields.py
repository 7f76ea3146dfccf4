"""A case's history, arguments, attachments and approval reach the agent, or the run stops."""

import json
from pathlib import Path

import pytest

from spanjury._replay.agent import Message
from spanjury._replay.attachments import Attachment
from spanjury._replay.wire import SetupError
from spanjury_evaluator.domain.settings.agents import HttpSettings
from spanjury_evaluator.replay.http_agent import HttpAgent
from tests.scripted_model import scripted_model

EARLIER = [{"role": "user", "content": "我叫小林"}, {"role": "assistant", "content": "你好"}]
PHOTO = "data:image/png;base64,UE5H"


def test_a_function_is_given_each_field(replay, write):
    write("photo.png", "PNG")
    agent = write(
        "echo.py",
        "def chat(user, text, history, attachments, approve):\n"
        "    return {'user': user, 'said': [m['content'] for m in history][:3],\n"
        "            'files': [[a.name, a.url] for a in attachments], 'approve': approve}",
    )
    chain = [
        {"userInput": "a", "attachments": ["photo.png"]},
        {"approve": False, "arguments": {"user": 8}},
    ]
    case = {"history": EARLIER, "arguments": {"user": 7}, "conversationChain": chain}
    [result] = replay(f"{agent}:chat", case).cases
    assert [json.loads(turn.output) for turn in result.trace.turns] == [
        {"user": 7, "said": ["我叫小林", "你好"], "files": [["photo.png", PHOTO]], "approve": None},
        {"user": 8, "said": ["我叫小林", "你好", "a"], "files": [], "approve": False},
    ]


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ({"history": EARLIER}, "`history`"),
        ({"attachments": [PHOTO]}, "`attachments`"),
        ({"arguments": {"user": 7}}, "'user'"),
        ({"approve": False}, "`approve`"),
    ],
)
def test_a_field_that_a_function_cannot_take_stops_the_run(replay, write, field, named):
    agent = write("plain.py", "def chat(text): open('called', 'w').close()")
    run = replay(f"{agent}:chat", {"id": "c1", "userInput": "a", **field})
    assert (run.status, Path("called").exists()) == ("stopped", False)
    assert "case c1" in run.message
    assert named in run.message


def test_an_openai_compatible_agent_gets_history_and_images_as_messages(replay):
    with scripted_model(lambda request: "a cat") as server:
        http = {"traced": False, "body": {"user": "{{user}}"}}
        settings = {"agents": {"a": {"target": server.url, "http": http}}}
        case = {"history": EARLIER, "attachments": [PHOTO], "arguments": {"user": 7}}
        run = replay(
            "a", {"userInput": "?", "expectedContains": ["cat"], **case}, settings=settings
        )
    parts = [{"type": "text", "text": "?"}, {"type": "image_url", "image_url": {"url": PHOTO}}]
    [request] = server.requests
    assert request.messages == [*EARLIER, {"role": "user", "content": parts}]
    assert (request.body["user"], run.summary.passed) == (7, 1)


def test_the_plain_body_has_every_field_and_a_template_needs_a_place_for_each():
    given = {"arguments": {"user": 7}, "attachments": [Attachment(PHOTO)], "approve": False}
    message = Message("a", "s", EARLIER, **given)
    _, _, body = HttpAgent("http://127.0.0.1/chat", HttpSettings(), {}, {})._request(message)
    file = {"name": "attachment.png", "mime_type": "image/png", "url": PHOTO}
    assert body == {
        "input": "a",
        "session_id": "s",
        "history": EARLIER,
        **given,
        "attachments": [file],
    }
    places = {name: f"{{{{{name}}}}}" for name in ("history", "attachments", "approve", "user")}
    for name in places:
        settings = HttpSettings(body={**places, name: "{{input}}"})
        with pytest.raises(SetupError, match=f"no place for `{name}`"):
            HttpAgent("http://127.0.0.1/chat", settings, {}, {}, ["user"]).check(message)


def test_an_answer_beside_the_question_is_kept_whole_where_json_is_expected(replay):
    cases = [{"userInput": "q", **labels} for labels in ({"expectedJson": {"answer": "a"}}, {})]
    run = replay(lambda text: {"question": text, "answer": "a"}, *cases)
    outputs = [case.trace.turns[0].output for case in run.cases]
    assert outputs == ['{"question": "q", "answer": "a"}', "a"]
